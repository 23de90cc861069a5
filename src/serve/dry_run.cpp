#include "serve/dry_run.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "control/brakes.h"
#include "report/table.h"
#include "serve/mirror.h"
#include "sim/takeover.h"

namespace muster::serve {
namespace {

// Says each thing once, for as long as it stays true.
class Bulletins {
 public:
  void say(log::Level level, const std::string& subject, std::string_view detail = {}) {
    if (current_.insert(subject).second && !earlier_.contains(subject))
      log::write(level, report::printable(fmt::format("{}{}", subject, detail)));
  }
  void endRound() { earlier_ = std::exchange(current_, {}); }

 private:
  std::set<std::string> earlier_;
  std::set<std::string> current_;
};

void rehearseOn(const Mirror& mirror, const control::Options& options, Bulletins& bulletins) {
  sim::Loader loader({}, true);
  mirror.forEach([&](manifest::Value object) {
    for (const sim::Finding& finding : sim::unsupportedIn(object))
      bulletins.say(log::Level::Warning, fmt::format("{}: {}", finding.title(), finding.message));
    loader.addLive(std::move(object));
  });
  loader.setLiveTime(wallClock());
  const auto simulation = sim::rehearseTakeover(loader.finish(), options);
  for (const auto* remarks : {&mirror.remarks(), &simulation->remarks()}) {
    for (const std::string& remark : *remarks) bulletins.say(log::Level::Warning, sim::withoutLevel(remark));
  }
  std::map<std::string_view, int> counts;
  for (const sim::Move& move : sim::movesOf(*simulation)) {
    ++counts[move.action];
    bulletins.say(log::Level::Info, fmt::format("would {} {}/{}", move.action, move.namespaceName, move.name),
                  (move.node.empty() ? "" : " on " + move.node) + (move.message.empty() ? "" : ": " + move.message));
  }
  bulletins.say(log::Level::Info, fmt::format("in all, it would admit {}, start {}, evict {} and leave {} waiting",
                                              counted(counts["admit"], "job"), counted(counts["start"], "pod"),
                                              counts["evict"], counts["leave waiting"]));
  bulletins.endRound();
}

}  // namespace

void runDry(kube::Client& client, control::Options options, Monitor* monitor) {
  // A large cluster is rehearsed less often, so that the watches keep up.
  constexpr int kPausesPerRehearsal = 4;
  options.maxEvicted = control::evictionLimitOf(options);
  bool ready = false;
  kube::EventLoop& loop = client.loop();
  const std::function<void()> showLife = [&] {
    monitor->setStatus({.ready = ready});
    loop.after(500, showLife);
  };
  if (monitor != nullptr) showLife();

  Mirror mirror(client);
  mirror.refreshKinds();
  ready = true;
  log::info("ready: a dry run, which writes nothing");
  Bulletins bulletins;
  for (std::string lastFailure;;) {
    const Time began = steadyClock();
    try {
      mirror.refreshKinds();
      if (mirror.takeChange()) rehearseOn(mirror, options, bulletins);
      lastFailure.clear();
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      if (std::exchange(lastFailure, error.what()) != error.what()) log::warn("{}", error.what());
    }
    loop.runFor(std::clamp(kPausesPerRehearsal * (steadyClock() - began), kSecond, kMinute));
  }
}

}  // namespace muster::serve
