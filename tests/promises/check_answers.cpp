// Promises 8 and 10: determinism and true answers.
#include <fmt/core.h>

#include <algorithm>

#include "promises/checker.h"

namespace muster::promises {
namespace {

void checkSameAgain(Audit& audit) {
  const History& history = audit.history;
  const auto [first, second] = std::ranges::mismatch(history.events, history.eventsAgain);
  if (first == history.events.end() && second == history.eventsAgain.end()) return;
  audit.accuse(
      8, "the same input gives other decisions", 0,
      fmt::format("\"{}\" became \"{}\" in a run that was asked no questions",
                  first != history.events.end() ? *first : "", second != history.eventsAgain.end() ? *second : ""));
}

std::string falseAnswer(const Moment& moment, int job) {
  const auto found = moment.frame.answers.find(job);
  if (found == moment.frame.answers.end() || found->second.message.empty()) return "is given no reason";
  const Answer& answer = found->second;
  const JobSpec& spec = moment.world.jobs[job];
  if (answer.kind == Answer::Kind::None) return "is told that nothing blocks it";
  if (spec.flaw == JobSpec::Flaw::Unsupported && !answer.message.contains("workloadRef"))
    return "is not told which field muster cannot honour";
  if (spec.flaw != JobSpec::Flaw::None)
    return answer.kind == Answer::Kind::HeldRoom ? "can never fit, but is told that room is held for it" : "";
  if (answer.kind != Answer::Kind::Quota || moment.mayHoldRoom(job) || !moment.mayReserve(job).empty()) return "";
  // Where the flavors differ, it is as true to blame the one whose quota is used up.
  Trial trial = moment.trialFor(job);
  for (int flavor = 0; flavor < std::ssize(moment.world.queueOf(job).flavors); ++flavor) {
    trial.flavors.assign(spec.roles.size(), flavor);
    if (!quotaAllows(moment.world, trial)) return "";
  }
  return "is told that it lacks quota, which it has";
}

std::string falseReport(const Moment& moment, int queue) {
  const QueueReport& report = moment.frame.queues[queue];
  const int least = moment.used[queue][0] + moment.used[queue][1];
  const int most = moment.charged[queue][0] + moment.charged[queue][1];
  int waiting = 0;
  int wanting = 0;
  for (int job = 0; job < std::ssize(moment.jobs); ++job) {
    const JobSpec& spec = moment.world.jobs[job];
    wanting += queue == kDefaultQueue && std::ranges::any_of(moment.jobs[job].pending, &PodLife::stray);
    if (spec.queue != queue) continue;
    waiting += moment.waitsWhole(job) && spec.couldEverStart;
    wanting += moment.wants(job);
  }
  // The default queue leaves out DaemonSets' pods.
  if (report.used < least && queue != kDefaultQueue)
    return fmt::format("is said to use {} GPUs, but runs {}", report.used, least);
  if (moment.mayHoldRoom(kAny)) return "";
  if (report.used > most && moment.mayReserve(kAny).empty())
    return fmt::format("is said to use {} GPUs, but has at most {}", report.used, most);
  if (report.pendingGangs < waiting || (report.pendingGangs > 0 && wanting == 0))
    return fmt::format("is said to have {} gangs waiting, but has {} to {}", report.pendingGangs, waiting, wanting);
  return "";
}

void checkQueueReports(Audit& audit) {
  for (int queue = 0; queue < std::ssize(audit.world.queues); ++queue) {
    for (const Moment& moment : audit.moments) {
      const std::string facts = falseReport(moment, queue);
      if (facts.empty()) continue;
      audit.accuse(10, "a queue's state is false", moment.at, audit.world.queues[queue].name + " " + facts);
      break;
    }
  }
}

}  // namespace

void checkAnswers(Audit& audit) {
  checkSameAgain(audit);
  audit.watch(10, "an explanation is false", kMinute, falseAnswer);
  checkQueueReports(audit);
}

}  // namespace muster::promises
