#include "serve/server.h"

#include <algorithm>

#include "base/log.h"
#include "base/signals.h"
#include "base/strings.h"
#include "kube/transport.h"
#include "serve/stored_state.h"

namespace muster::serve {
namespace {

constexpr Duration kUsageInterval = kMinute;
constexpr Duration kMonitorInterval = 500;
// Together well within a pod's default grace period.
constexpr Duration kWriteDrainTime = 7 * kSecond;
constexpr Duration kReportDrainTime = kSecond;

control::Options forServing(control::Options options) {
  // More than the client has connections, so that none of them idles.
  options.mostBindsUnderWay = 2 * static_cast<size_t>(kube::kForBinding.parallelism);
  // Enough to keep the API server busy, and few enough that an admission never queues behind a backlog of them.
  options.mostCreatesUnderWay = 64;
  // A job that ends within the delay is spared the write altogether.
  options.choreDelay = 500;
  options.triesPods = true;
  options.readsPods = true;
  options.headStart = 5 * kSecond;
  return options;
}

}  // namespace

Server::Server(kube::Client& client, const control::Options& options, Election* election, Monitor* monitor,
               std::vector<Destination> noticeDestinations)
    : client_(client),
      options_(options),
      election_(election),
      monitor_(monitor),
      controller_(withRecording(forServing(options))),
      watches_(client, controller_, [this] { wake(); }),
      owners_(client, controller_, watches_, [this] { wake(); }),
      pods_(client, controller_, watches_, [this] { wake(); }),
      writer_(client, watches_),
      reports_(client, controller_, watches_, [this] { wake(); }),
      brakes_(client, controller_, [this] { wake(); }),
      history_(client, controller_, [this] { return hasDecided_ && mayWrite() && rival_.empty(); }),
      notifier_(client, std::move(noticeDestinations)) {
  controller_.keepReports();
  if (election != nullptr) client.transport().guardWrites([election] { return election->mayWrite(); });
  if (monitor != nullptr) keepMonitoring();
}

control::Controller* Server::leadingController() {
  return hasDecided_ && phase_ == Phase::Leading && mayWrite() && rival_.empty() ? &controller_ : nullptr;
}

control::Options Server::withRecording(control::Options options) {
  options.onAttempt = [](const dialect::Attempt& attempt) { log::info("{}", dialect::logMessage(attempt)); };
  options.keepsHistory = true;
  options.onNotice = [this](const dialect::Notice& notice) {
    notifier_.take(notice);
    history_.writeSoon();
  };
  return options;
}

void Server::setPeers(const control::Peers& peers) {
  controller_.setPeers(peers);
  wake();
}

// Exiting instead would take the webhook down, and with it the creation of every queued job.
void Server::standAsideFor(const std::string& rival) {
  if (std::exchange(rival_, rival) == rival) return;
  if (rival.empty()) {
    log::info("no other scheduler has one of its names any more");
  } else {
    log::error("{}. muster decides nothing until that scheduler has stopped", rival);
  }
  wake();
}

void Server::standBy() {
  if (election_ == nullptr) return;
  election_->campaign([this](Time since) { return watches_.catchUp(since); }, [this] { wake(); });
  client_.loop().runUntil([this] { return election_->mayWrite(); });
}

void Server::lead(const ReservationOptions& reservations) {
  handover_.emplace(client_, writer_, controller_, reservations);
  if (options_.settings.usageHalfLife > 0) {
    restoreUsage(client_, controller_);
    keepStoringUsage();
  }
  phase_ = Phase::Leading;
  brakes_.lead();
  history_.lead([this](Time lastWritten) { notifier_.lead(lastWritten); });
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
  if (phase_ == Phase::StandingBy) return carryOut(controller_.catchUp(now()));
  // The election wakes it when the lease is regained.
  if (!mayWrite() || !brakes_.ready()) return;
  carryOut(controller_.moreWrites());
  if (!rival_.empty()) return;
  const bool deciding = phase_ == Phase::Leading;
  if (deciding && (!hasDecided_ || controller_.nextStep() <= now())) decide();
  const Time nextReport = reports_.pump(now(), unfinishedWrites() > 0);
  const Time next = std::min(nextReport, deciding ? controller_.nextStep() : kNever);
  if (next >= alarmAt_) return;
  client_.loop().cancel(alarm_);
  alarmAt_ = next;
  alarm_ = client_.loop().after(std::max<Duration>(next - now(), 0), [this] {
    alarmAt_ = kNever;
    wake();
  });
}

void Server::decide() {
  if (!std::exchange(hasDecided_, true)) {
    log::info("ready: scheduling the pods whose schedulerName is {}", joined(options_.schedulerNames, ", "));
  }
  control::Step step = monitor_ != nullptr ? monitor_->step(controller_, now()) : controller_.step(now());
  brakes_.store();
  carryOut(std::move(step));
}

size_t Server::unfinishedWrites() const { return unsettled_ + controller_.unsentBinds(); }

void Server::carryOut(control::Step step) {
  if (monitor_ != nullptr) monitor_->noteWrites(step.writes, now_);
  for (control::Write& write : step.writes) send(std::move(write));
  for (const control::OwnerRequest& request : step.wantedOwners) owners_.read(request);
  for (const control::PodTrial& trial : step.trials) tryPod(trial);
  for (const control::ObjectRef& pod : step.wantedEvents) pods_.readEvents(pod);
  for (const control::LogRequest& request : step.wantedLogs) pods_.keepLog(request);
  for (const control::Problem& problem : step.problems) log::warn("{}: {}", describe(problem.object), problem.message);
}

void Server::tryPod(const control::PodTrial& trial) {
  const std::string path = kube::resources::pods().path(trial.namespaceName.view());
  kube::Request request = kube::Request::post(kube::withQuery(path, "dryRun", "All"), trial.pod);
  // Its job is out of line meanwhile.
  request.timeout = 15 * kSecond;
  const auto onResponse = [this, id = trial.id](const kube::Response& response) {
    manifest::Value pod;
    try {
      if (response.ok()) pod = response.value();
    } catch (const Error& error) {
      log::warn("cannot read the answer to a dry run: {}", error.what());
    }
    controller_.answerTrial(id, response.status, pod, response.message);
    wake();
  };
  client_.send(std::move(request), onResponse, kube::Priority::High);
}

void Server::send(control::Write write) {
  ++unsettled_;
  Writer::Done settle = [this, id = write.id](control::WriteOutcome outcome, const std::string& detail) {
    --unsettled_;
    if (monitor_ != nullptr) monitor_->noteOutcome(id, outcome);
    controller_.settle(id, outcome, detail);
    wake();
  };
  const auto hand = [&]<typename Action>(Action& action) {
    if constexpr (std::is_same_v<Action, control::Bind>) {
      writer_.send(std::move(action), *handover_, std::move(settle));
    } else {
      writer_.send(std::move(action), std::move(settle));
    }
  };
  std::visit(hand, write.action);
}

void Server::keepMonitoring() {
  const bool leading = leadingController() != nullptr;
  if (leading) monitor_->sample(controller_);
  monitor_->setStatus({.ready = watches_.synced() && phase_ != Phase::Stopping,
                       .leading = leading,
                       .unsettledWrites = unfinishedWrites()});
  client_.loop().after(kMonitorInterval, [this] { keepMonitoring(); });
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
    if (phase_ != Phase::Leading) return;
    if (hasDecided_ && mayWrite() && rival_.empty()) {
      // The engine brings its record up to date when it decides.
      decide();
      wake();
      store(storeUsage(controller_));
    }
    keepStoringUsage();
  });
}

// Binds that are under way complete their gangs. What is left after that, the next leader recovers.
void Server::drain() {
  log::info("stopping");
  phase_ = Phase::Stopping;
  clearStopRequest();
  if (hasDecided_ && options_.settings.usageHalfLife > 0) store(storeUsage(controller_));
  history_.stop();
  kube::EventLoop& loop = client_.loop();
  const auto allWritten = [this] {
    return unfinishedWrites() == 0 && unstored_ == 0 && brakes_.idle() && history_.idle();
  };
  if (!loop.runUntil(allWritten, kWriteDrainTime)) {
    // They may yet take effect, so the lease is left to expire.
    log::warn("{} writes are unfinished", unfinishedWrites());
    return;
  }
  loop.runUntil([this] { return reports_.inFlight() == 0 && !woken_ && notifier_.idle(); }, kReportDrainTime);
  if (election_ != nullptr) election_->release();
}

}  // namespace muster::serve
