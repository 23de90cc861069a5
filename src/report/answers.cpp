#include "report/answers.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "base/text.h"
#include "report/faults.h"
#include "report/simulation.h"
#include "report/table.h"

namespace muster::report {
namespace {

using manifest::Value;
using Obstacle = sim::Answer::Obstacle;
using State = sim::Answer::State;

struct BlockerName {
  std::string_view json;
  std::string_view words;
};

BlockerName blockerOf(const sim::Answer& answer) {
  switch (answer.obstacle) {
    case Obstacle::Scheduler:
      return {"Scheduler", "the running scheduler"};
    case Obstacle::PodCreation:
      return {"PodCreation", "the API server"};
    case Obstacle::Container:
      return {"Container", "a container"};
    case Obstacle::Predecessor:
      return {"Predecessor", "another job"};
    case Obstacle::SilentNode:
      return {"SilentNode", "a node that does not answer"};
    case Obstacle::Advised:
      break;
  }
  const model::Blocker blocker = answer.advice.explanation.blocker;
  return {model::nameOf(blocker), blockerWords(blocker)};
}

// Whose word the reason is.
std::string_view sourceOf(const sim::Answer& answer) {
  if (answer.obstacle != Obstacle::Advised && answer.obstacle != Obstacle::Scheduler) return "cluster";
  return answer.secondHand || answer.fromScheduler || answer.obstacle == Obstacle::Scheduler ? "scheduler"
                                                                                             : "simulation";
}

std::string headline(const sim::Answer& answer) {
  const std::string title =
      fmt::format("{} {}/{}", answer.object.kind->name, answer.object.namespaceName.view(), answer.object.name);
  const std::string detail = answer.detail.empty() ? "" : ": " + answer.detail;
  switch (answer.state) {
    case State::Waiting:
      return fmt::format("{} is waiting{}.", title,
                         answer.waited >= kSecond ? ", and has been for " + roughDuration(answer.waited) : "");
    case State::Running:
      return fmt::format("{} is running{}.", title, detail);
    case State::Starting:
      return fmt::format("{} is starting{}.", title, detail);
    case State::Finished:
      return fmt::format("{} has ended{}.", title, detail);
    case State::Suspended:
      return fmt::format("{} is suspended{}.", title, detail);
    case State::NoPods:
      break;
  }
  if (!detail.empty()) return fmt::format("{} has no pods{}.", title, detail);
  return fmt::format("{} has no pods, so there is nothing to schedule yet.", title);
}

void addAdviceRows(Table& table, const sim::Answer& answer) {
  const model::Advice& advice = answer.advice;
  std::string ahead = advice.aheadCount == 0 ? "nobody in its queue" : joined(advice.ahead, ", ");
  if (advice.aheadCount > std::ssize(advice.ahead))
    ahead += fmt::format(" and {} more", advice.aheadCount - advice.ahead.size());
  table.add({"Ahead of it:", ahead});
  for (size_t index = 0; index < advice.holders.size(); ++index)
    table.add({index == 0 ? "Held by:" : "", advice.holders[index]});
  if (advice.holderCount > std::ssize(advice.holders))
    table.add({"", fmt::format("and {} more", advice.holderCount - advice.holders.size())});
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

void addWaitRows(Table& table, const sim::Answer& answer) {
  const std::string& why = answer.advice.explanation.message;
  if (answer.secondHand && answer.obstacle == Obstacle::Advised) {
    table.add({"Scheduler says:", why});
  } else {
    table.add({"Blocked by:", std::string(blockerOf(answer).words)});
    table.add({"Why:", why});
    if (!answer.schedulerMessage.empty() && answer.schedulerMessage != why)
      table.add({"Scheduler says:", answer.schedulerMessage});
    if (answer.obstacle == Obstacle::Advised) addAdviceRows(table, answer);
  }
  if (answer.obstacle == Obstacle::SilentNode) return table.add({"What next:", answer.advice.suggestions.front()});
  table.add({"Expected start:", startWords(answer)});
}

void addWaitFields(Value& value, const sim::Answer& answer) {
  value.add("source", sourceOf(answer));
  value.add("waitedSeconds", toSeconds(answer.waited));
  value.add("expectedStartSeconds", answer.expectedStart ? Value(toSeconds(*answer.expectedStart)) : Value());
  value.add("schedulerMessage", answer.schedulerMessage);
  if (answer.secondHand && answer.obstacle == Obstacle::Advised) return;
  const model::Advice& advice = answer.advice;
  const auto texts = [](const std::vector<std::string>& list) {
    Value array = Value::array();
    for (const std::string& text : list) array.push(text);
    return array;
  };
  value.add("blocker", blockerOf(answer).json);
  value.add("podsNeeded", advice.explanation.podsNeeded);
  value.add("podsThatFit", advice.explanation.podsThatFit);
  value.add("ahead", texts(advice.ahead));
  value.add("aheadCount", advice.aheadCount);
  value.add("holders", texts(advice.holders));
  value.add("holderCount", advice.holderCount);
  value.add("suggestions", texts(advice.suggestions));
}

// "rank 3 (pod train-3-x7k2p) on node-5, with exit code 137 (OOMKilled)"
std::string failureWords(const dialect::Attempt::FailedPod& failure) {
  std::string words = failure.rank ? fmt::format("rank {} (pod {})", *failure.rank, failure.pod) : "pod " + failure.pod;
  words += fmt::format(" on node {}", failure.node.view());
  if (failure.exitCode) words += fmt::format(", with exit code {}", *failure.exitCode);
  if (!failure.reason.empty() && failure.reason.view() != "Error") words += fmt::format(" ({})", failure.reason.view());
  return words;
}

std::string attemptsText(const sim::Answer& answer) {
  if (answer.attempts.empty()) return {};
  Table table({"STARTED", "RAN", "OUTCOME", "WHY"});
  for (const dialect::Attempt& attempt : answer.attempts) {
    const bool running = attempt.outcome == dialect::Attempt::Ending::Running;
    std::vector<std::string> why;
    if (!attempt.message.empty()) why.push_back(attempt.message.str());
    if (attempt.firstFailure) why.push_back("first to fail was " + failureWords(*attempt.firstFailure));
    const auto span = [](Time from, Time to) {
      return roughDuration(std::max<Duration>(to - from, 0) / kSecond * kSecond);
    };
    table.add({span(attempt.started, answer.now) + " ago", span(attempt.started, running ? answer.now : attempt.ended),
               std::string(dialect::nameOf(attempt.outcome)), joined(why, "; ")});
  }
  return "\nRecent attempts:\n" + table.render("  ");
}

}  // namespace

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

std::string answerText(const sim::Answer& answer) {
  Table table;
  if (answer.pods > 1)
    table.add({"Pods:",
               fmt::format("{} waiting and {} running, of {}", answer.waitingPods, answer.runningPods, answer.pods)});
  if (!answer.secondHand && !answer.membership.queue.empty()) {
    if (answer.membership.group != answer.object.name) table.add({"Group:", answer.membership.group});
    table.add({"Queue:", answer.membership.queue});
    if (answer.queueing && answer.queueing->localQueue != answer.membership.queue)
      table.add({"LocalQueue:", answer.queueing->localQueue});
  }
  if (answer.queueing && !answer.queueing->workload.empty() && answer.object.kind != &sim::workloadKind())
    table.add({"Workload:", answer.queueing->workload});
  if (answer.queueing && !answer.queueing->flavors.empty())
    table.add({"Flavors:", joined(answer.queueing->flavors, ", ")});
  if (!answer.spares.empty()) table.add({"Spares:", joined(answer.spares, ", ", &Symbol::view)});
  if (answer.state == State::Waiting) addWaitRows(table, answer);
  const std::string rows = table.render("  ");
  return printable(headline(answer)) + (rows.empty() ? "\n" : "\n\n") + rows + attemptsText(answer) +
         faultsText(answer);
}

Value answerValue(const sim::Answer& answer) {
  static constexpr std::array kStates{"Waiting", "Running", "Finished", "Suspended", "NoPods", "Starting"};
  Value value =
      Value::object({{"kind", answer.object.kind->name},
                     {"namespace", answer.object.namespaceName.view()},
                     {"name", answer.object.name},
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
  for (const dialect::Attempt& attempt : answer.attempts) attempts.push(dialect::encodeEnding(attempt));
  addFaultFields(value, answer);
  if (answer.end && answer.end->result != sim::Ending::Result::Other)
    value.add("outcome", answer.end->result == sim::Ending::Result::Failed ? "Failed" : "Succeeded");
  if (answer.state == State::Running && answer.runningPods > 0) value.add("waitedSeconds", toSeconds(answer.waited));
  if (answer.state == State::Waiting) addWaitFields(value, answer);
  return value;
}

}  // namespace muster::report
