#include "serve/server.h"

#include <algorithm>

#include "base/log.h"
#include "base/signals.h"
#include "serve/stored_state.h"

namespace muster::serve {
namespace {

constexpr Duration kUsageInterval = kMinute;
// Together well within a pod's default grace period.
constexpr Duration kWriteDrainTime = 7 * kSecond;
constexpr Duration kReportDrainTime = kSecond;

kube::Client& connected(kube::Client& client) {
  client.checkConnection();
  return client;
}

}  // namespace

Server::Server(kube::Client& client, const control::Options& options)
    : client_(connected(client)),
      options_(options),
      controller_(options),
      watches_(client, controller_, [this] { wake(); }),
      owners_(client, controller_, watches_, [this] { wake(); }),
      writer_(client, controller_, watches_, [this] { wake(); }),
      reports_(client, controller_, watches_, [this] { wake(); }) {}

void Server::run() {
  if (options_.settings.usageHalfLife > 0) {
    restoreUsage(client_, controller_);
    keepStoringUsage();
  }
  deciding_ = true;
  store(storeSettings(options_));
  wake();
  client_.loop().run();
  drain();
}

// The wall clock, held still while it steps back.
Time Server::now() { return now_ = std::max(now_, wallClock()); }

void Server::wake() {
  if (!std::exchange(woken_, true)) client_.loop().after(0, [this] { turn(); });
}

void Server::turn() {
  woken_ = false;
  if (!watches_.synced()) return;
  if (deciding_ && (!ready_ || controller_.nextStep() <= now())) decide();
  const Time nextReport = reports_.pump(now(), writer_.unsettled() > 0);
  const Time next = std::min(nextReport, deciding_ ? controller_.nextStep() : kNever);
  if (next >= alarmAt_) return;
  client_.loop().cancel(alarm_);
  alarmAt_ = next;
  alarm_ = client_.loop().after(std::max<Duration>(next - now(), 0), [this] {
    alarmAt_ = kNever;
    wake();
  });
}

void Server::decide() {
  if (!std::exchange(ready_, true)) {
    std::string names;
    for (const std::string& name : options_.schedulerNames) names += (names.empty() ? "" : ", ") + name;
    log::info("ready: scheduling the pods whose schedulerName is {}", names);
  }
  control::Step step = controller_.step(now());
  for (control::Write& write : step.writes) writer_.send(std::move(write));
  for (const control::OwnerRequest& request : step.wantedOwners) owners_.read(request);
  for (const control::Problem& problem : step.problems) log::warn("{}: {}", describe(problem.object), problem.message);
}

void Server::store(kube::Request request) {
  ++unstored_;
  const auto onResponse = [this](const kube::Response& response) {
    --unstored_;
    if (!response.ok()) log::warn("cannot store muster's state: {}", response.message);
  };
  client_.send(std::move(request), onResponse, kube::Priority::High);
}

void Server::keepStoringUsage() {
  client_.loop().after(kUsageInterval, [this] {
    if (!deciding_) return;
    if (ready_) {
      // The engine brings its record up to date when it decides.
      decide();
      wake();
      store(storeUsage(controller_));
    }
    keepStoringUsage();
  });
}

// Binds that are under way complete their gangs. What is left after that, the next start recovers.
void Server::drain() {
  log::info("stopping");
  deciding_ = false;
  clearStopRequest();
  if (ready_ && options_.settings.usageHalfLife > 0) store(storeUsage(controller_));
  kube::EventLoop& loop = client_.loop();
  if (!loop.runUntil([this] { return writer_.unsettled() == 0 && unstored_ == 0; }, kWriteDrainTime)) {
    log::warn("{} writes are unfinished", writer_.unsettled());
    return;
  }
  loop.runUntil([this] { return reports_.inFlight() == 0 && !woken_; }, kReportDrainTime);
}

}  // namespace muster::serve
