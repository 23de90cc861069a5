#include "report/answers.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/strings.h"
#include "base/text.h"
#include "report/simulation.h"
#include "report/table.h"

namespace muster::report {
namespace {

using manifest::Value;
using State = sim::Answer::State;

std::string_view blockerWords(model::Blocker blocker) {
  using enum model::Blocker;
  switch (blocker) {
    case None:
      return "nothing";
    case MissingMembers:
      return "missing members";
    case Queue:
      return "its queue or group";
    case Quota:
      return "quota";
    case FairShare:
      return "fair share";
    case Constraint:
      return "a constraint";
    case Capacity:
      return "capacity";
    case Fragmentation:
      return "fragmentation";
    case SearchBudget:
      return "the search budget";
    case HeldRoom:
      return "pods that have yet to leave the room held for it";
    case Paused:
      return "a pause";
    case EvictionBrake:
      return "the eviction brake";
  }
  return "";
}

std::string headline(const sim::Answer& answer) {
  const std::string title = fmt::format("{} {}/{}", answer.kind, answer.namespaceName, answer.name);
  const std::string detail = answer.detail.empty() ? "" : ": " + answer.detail;
  switch (answer.state) {
    case State::Waiting:
      return fmt::format("{} is waiting{}.", title,
                         answer.waited >= kSecond ? ", and has been for " + roughDuration(answer.waited) : "");
    case State::Running:
      return fmt::format("{} is running{}.", title, detail);
    case State::Finished:
      return fmt::format("{} has ended{}.", title, detail);
    case State::Suspended:
      return fmt::format("{} is suspended{}.", title, detail);
    case State::NoPods:
      break;
  }
  return fmt::format("{} has no pods, so there is nothing to schedule yet.", title);
}

void addAdviceRows(Table& table, const sim::Answer& answer) {
  const model::Advice& advice = answer.advice;
  std::string ahead = advice.aheadCount == 0 ? "nobody in its queue" : joined(advice.ahead, ", ");
  if (advice.aheadCount > std::ssize(advice.ahead))
    ahead += fmt::format(" and {} more", advice.aheadCount - advice.ahead.size());
  table.add({"Ahead of it:", ahead});
  for (size_t index = 0; index < advice.suggestions.size(); ++index) {
    table.add({index == 0 ? "To start it:" : "", (index == 0 ? "" : "or ") + advice.suggestions[index]});
  }
}

std::string startWords(const sim::Answer& answer) {
  if (!answer.expectedStart) return "unknown: " + answer.forecast;
  if (*answer.expectedStart == 0) return "now";
  return fmt::format("in {}, if running work uses all of its declared time and nothing new arrives",
                     roughDuration(*answer.expectedStart));
}

// "rank 3 (pod train-3-x7k2p) on node-5, with exit code 137 (OOMKilled)"
std::string failureWords(const control::Attempt::Failure& failure) {
  std::string words = failure.rank ? fmt::format("rank {} (pod {})", *failure.rank, failure.pod) : "pod " + failure.pod;
  words += fmt::format(" on node {}", failure.node.view());
  if (failure.exitCode) words += fmt::format(", with exit code {}", *failure.exitCode);
  if (!failure.reason.empty() && failure.reason.view() != "Error") words += fmt::format(" ({})", failure.reason.view());
  return words;
}

std::string attemptsText(const sim::Answer& answer) {
  if (answer.attempts.empty()) return {};
  Table table({"STARTED", "RAN", "OUTCOME", "WHY"});
  for (const control::Attempt& attempt : answer.attempts) {
    const bool running = attempt.outcome == control::Attempt::Outcome::Running;
    std::vector<std::string> why;
    if (!attempt.message.empty()) why.push_back(attempt.message.str());
    if (attempt.firstFailure) why.push_back("first to fail was " + failureWords(*attempt.firstFailure));
    const auto span = [](Time from, Time to) {
      return roughDuration(std::max<Duration>(to - from, 0) / kSecond * kSecond);
    };
    table.add({span(attempt.started, answer.now) + " ago", span(attempt.started, running ? answer.now : attempt.ended),
               std::string(control::nameOf(attempt.outcome)), joined(why, "; ")});
  }
  return "\nRecent attempts:\n" + table.render("  ");
}

bool isGoverned(const model::QueueAmounts& amounts) {
  return std::isfinite(amounts.limit) || (amounts.quota > 0 && std::isfinite(amounts.quota));
}

// GPUs come first. Another resource gets a line where the queue sets a bound on it, or where there are no GPUs to show.
std::vector<model::QueueAmounts> amountsWorthShowing(const model::QueueState& queue) {
  std::vector<model::QueueAmounts> shown;
  const auto inDemand = [](const model::QueueAmounts& amounts) { return amounts.used + amounts.pending > 0; };
  for (const model::QueueAmounts& amounts : queue.amounts) {
    if (amounts.resource.view() == model::kGpu && (isGoverned(amounts) || inDemand(amounts))) shown.push_back(amounts);
  }
  const bool usesGpus = !shown.empty() && inDemand(shown[0]);
  for (const model::QueueAmounts& amounts : queue.amounts) {
    if (amounts.resource.view() == model::kGpu) continue;
    if (isGoverned(amounts) || (!usesGpus && inDemand(amounts) && amounts.resource.view() != model::kPods))
      shown.push_back(amounts);
  }
  return shown;
}

}  // namespace

std::string answerText(const sim::Answer& answer) {
  Table table;
  if (answer.pods > 1)
    table.add({"Pods:",
               fmt::format("{} waiting and {} running, of {}", answer.waitingPods, answer.runningPods, answer.pods)});
  if (!answer.secondHand && !answer.membership.queue.empty()) {
    if (answer.membership.group != answer.name) table.add({"Group:", answer.membership.group});
    table.add({"Queue:", answer.membership.queue});
  }
  if (answer.queueing && !answer.queueing->workload.empty() && answer.kind != "Workload")
    table.add({"Workload:", answer.queueing->workload});
  if (answer.queueing && !answer.queueing->flavors.empty())
    table.add({"Flavors:", joined(answer.queueing->flavors, ", ")});
  if (answer.state == State::Waiting) {
    if (!answer.secondHand) table.add({"Blocked by:", std::string(blockerWords(answer.advice.explanation.blocker))});
    table.add({answer.secondHand ? "Scheduler says:" : "Why:", answer.advice.explanation.message});
    if (!answer.secondHand) addAdviceRows(table, answer);
    table.add({"Expected start:", startWords(answer)});
  }
  const std::string rows = table.render("  ");
  return printable(headline(answer)) + (rows.empty() ? "\n" : "\n\n") + rows + attemptsText(answer);
}

Value answerValue(const sim::Answer& answer) {
  static constexpr std::array kStates{"Waiting", "Running", "Finished", "Suspended", "NoPods"};
  Value value =
      Value::object({{"kind", answer.kind},
                     {"namespace", answer.namespaceName},
                     {"name", answer.name},
                     {"state", kStates[static_cast<size_t>(answer.state)]},
                     {"pods", answer.pods},
                     {"waitingPods", answer.waitingPods},
                     {"runningPods", answer.runningPods},
                     {"message", answer.state == State::Waiting ? answer.advice.explanation.message : answer.detail}});
  if (!answer.secondHand) {
    value.add("group", answer.membership.group);
    value.add("queue", answer.membership.queue);
  }
  if (answer.queueing) {
    value.add("workload", answer.queueing->workload);
    value.add("localQueue", answer.queueing->localQueue);
    value.add("admitted", answer.queueing->stage == control::Queueing::Stage::Admitted);
  }
  Value& attempts = value.add("attempts", Value::array());
  for (const control::Attempt& attempt : answer.attempts) attempts.push(control::encodeEnding(attempt));
  if (answer.state != State::Waiting) return value;
  value.add("source", answer.secondHand ? "scheduler" : "simulation");
  value.add("waitedSeconds", toSeconds(answer.waited));
  value.add("expectedStartSeconds", answer.expectedStart ? Value(toSeconds(*answer.expectedStart)) : Value());
  if (answer.secondHand) return value;
  const model::Advice& advice = answer.advice;
  const auto texts = [](const std::vector<std::string>& list) {
    Value array = Value::array();
    for (const std::string& text : list) array.push(text);
    return array;
  };
  value.add("blocker", model::nameOf(advice.explanation.blocker));
  value.add("podsNeeded", advice.explanation.podsNeeded);
  value.add("podsThatFit", advice.explanation.podsThatFit);
  value.add("ahead", texts(advice.ahead));
  value.add("aheadCount", advice.aheadCount);
  value.add("suggestions", texts(advice.suggestions));
  return value;
}

std::string queueTable(const std::vector<model::QueueState>& queues) {
  Table table(
      {"QUEUE", "RESOURCE", "QUOTA", "LIMIT", "FAIR SHARE", "USED", "BACKLOG", "RUNNING", "WAITING", "LONGEST WAIT"});
  for (const model::QueueState& queue : queues) {
    const bool idleDefault = queue.id.empty() && queue.runningPods + queue.pendingPods == 0;
    if (idleDefault && queues.size() > 1) continue;
    const std::vector<model::QueueAmounts> shown = amountsWorthShowing(queue);
    for (size_t line = 0; line < std::max<size_t>(1, shown.size()); ++line) {
      std::vector<std::string> row{
          line > 0 ? "" : std::string(2 * queue.depth, ' ') + queue.name + (queue.open ? "" : " (closed)")};
      if (!shown.empty()) {
        const model::QueueAmounts& amounts = shown[line];
        const std::string_view resource = amounts.resource.view();
        row.emplace_back(resource == model::kGpu ? "gpu" : resource);
        for (const double amount : {amounts.quota, amounts.limit, amounts.fairShare, amounts.used, amounts.pending}) {
          row.push_back(std::isfinite(amount) ? model::formatAmount(resource, amount) : "unlimited");
        }
      }
      row.resize(7, "-");
      if (line == 0) {
        row.insert(row.end(), {counted(queue.runningPods, "pod"), counted(queue.pendingPods, "pod"),
                               queue.pendingPods > 0 ? roughDuration(queue.longestWait) : "-"});
      }
      table.add(std::move(row));
    }
  }
  return table.render();
}

Value queuesValue(const std::vector<model::QueueState>& queues) {
  HashMap<Symbol, std::string_view> names;
  Value list = Value::array();
  for (const model::QueueState& queue : queues) {
    names[queue.id] = queue.name;
    Value resources = Value::object();
    for (const model::QueueAmounts& amounts : queue.amounts) {
      const double unit = amounts.resource.view() == model::kCpu ? 1000 : 1;
      resources.add(amounts.resource.str(), Value::object({{"quota", amounts.quota / unit},
                                                           {"limit", amounts.limit / unit},
                                                           {"fairShare", amounts.fairShare / unit},
                                                           {"used", amounts.used / unit},
                                                           {"pending", amounts.pending / unit}}));
    }
    list.push(Value::object({{"name", queue.name},
                             {"parent", queue.parent.empty() ? "" : names[queue.parent]},
                             {"depth", queue.depth},
                             {"open", queue.open},
                             {"runningPods", queue.runningPods},
                             {"pendingPods", queue.pendingPods},
                             {"pendingGangs", queue.pendingGangs},
                             {"longestWaitSeconds", toSeconds(queue.longestWait)},
                             {"resources", std::move(resources)}}));
  }
  return Value::object({{"queues", std::move(list)}});
}

}  // namespace muster::report
