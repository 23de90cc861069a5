#include "promises/checker.h"

#include <fmt/core.h>

namespace muster::promises {

void Audit::accuse(int promise, std::string rule, Time at, std::string facts) {
  verdict.breaches.push_back({promise, std::move(rule), at, std::move(facts)});
}

void Audit::watch(int promise, const std::string& rule, Duration patience,
                  const std::function<std::string(const Moment&, int job)>& suspect) {
  for (int job = 0; job < std::ssize(world.jobs); ++job) {
    Time since = kNever;
    for (const Moment& moment : moments) {
      const std::string facts = moment.waitsWhole(job) ? suspect(moment, job) : "";
      since = facts.empty() ? kNever : std::min(since, moment.at);
      if (moment.until - since <= patience) continue;
      const auto answer = moment.frame.answers.find(job);
      accuse(promise, rule, since,
             fmt::format("{} {}, and still waits at {}; muster says \"{}\"", describe(world, job), facts,
                         formatDuration(since + patience),
                         answer != moment.frame.answers.end() ? answer->second.message : ""));
      break;
    }
  }
}

Verdict judge(const World& world, const History& history) {
  Audit audit{world, history};
  audit.moments.reserve(history.frames.size());
  for (size_t frame = 0; frame < history.frames.size(); ++frame) audit.moments.emplace_back(world, history, frame);
  checkPlacements(audit);
  checkEvictions(audit);
  checkQuotas(audit);
  checkWaits(audit);
  checkAnswers(audit);
  checkResizing(audit);
  countCoverage(audit);
  return std::move(audit.verdict);
}

}  // namespace muster::promises
