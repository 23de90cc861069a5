#include "dialect/jobset/status.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/core/fields.h"

namespace muster::dialect::jobset {
namespace {

using manifest::Value;

constexpr std::string_view kRestarting = "RestartingJobSet";

bool holdsNow(const Value& condition) { return condition["status"].text() == "True"; }

}  // namespace

StatusDraft::StatusDraft(const Value& object, const JobSet& set, const Children& children, Time now)
    : set_(set),
      children_(children),
      uid_(object["metadata"]["uid"].text()),
      now_(now),
      counts_(set.roles.size()),
      status_(object["status"]),
      attempt_(decodeCount(object["status"]["restarts"], "status.restarts", 0)) {
  countJobs();
}

const Child* StatusDraft::currentChild(int role, int index) const {
  const auto found = children_.find(set_.jobName(role, index));
  return found != children_.end() && isCurrent(found->second) ? &found->second : nullptr;
}

bool StatusDraft::hasStarted(int role) const {
  return counts_[role].ready + counts_[role].succeeded + counts_[role].failed == set_.roles[role].replicas;
}

bool StatusDraft::isMet(const Dependency& dependency) const {
  const int role = dependency.role;
  return dependency.complete ? counts_[role].succeeded == set_.roles[role].replicas : hasStarted(role);
}

std::optional<Time> StatusDraft::endedAt() const {
  const Value& completed = findCondition(status_["conditions"], "Completed");
  const Value& last = holdsNow(completed) ? completed : findCondition(status_["conditions"], "Failed");
  if (!holdsNow(last)) return std::nullopt;
  return decodeTime(last["lastTransitionTime"], kNever);
}

void StatusDraft::countJobs() {
  Value statuses = Value::array();
  for (int role = 0; role < std::ssize(set_.roles); ++role) {
    JobCounts& counts = counts_[role];
    for (int index = 0; index < set_.roles[role].replicas; ++index) {
      const Child* child = currentChild(role, index);
      if (child == nullptr || child->state == ChildState::Stopped) continue;
      if (child->state == ChildState::Unfinished) {
        counts.ready += child->ready ? 1 : 0;
        counts.active += child->active ? 1 : 0;
        counts.suspended += child->suspended ? 1 : 0;
      } else if (child->state == ChildState::Complete) {
        ++counts.succeeded;
      } else {
        ++counts.failed;
        failures_.push_back({role, set_.jobName(role, index), child});
      }
    }
    statuses.push(Value::object({{"name", set_.roles[role].name},
                                 {"ready", counts.ready},
                                 {"succeeded", counts.succeeded},
                                 {"failed", counts.failed},
                                 {"active", counts.active},
                                 {"suspended", counts.suspended}}));
  }
  std::ranges::stable_sort(failures_, {}, [](const FailedJob& failure) { return failure.child->failedAt; });
  status_.at("restarts") = attempt_;
  status_.at("replicatedJobsStatus") = std::move(statuses);
}

// A condition first appears when it is true.
void StatusDraft::setCondition(std::string_view type, bool holds, std::string_view reason, const std::string& message,
                               bool warning) {
  const Value& known = findCondition(status_["conditions"], type);
  if (holdsNow(known) == holds && (!holds || (known["reason"].text() == reason && known["message"].text() == message)))
    return;
  Value condition = Value::object(
      {{"type", type},
       {"status", holds ? "True" : "False"},
       {"reason", reason},
       {"message", message},
       {"lastTransitionTime", holdsNow(known) == holds ? known["lastTransitionTime"] : Value(formatTimestamp(now_))}});
  events_.push_back({warning, std::string(reason), message});
  Value& conditions = status_.at("conditions");
  const auto items = conditions.editItems();
  const auto place = std::ranges::find_if(items, [&](const Value& it) { return it["type"].text() == type; });
  if (place == items.end()) {
    conditions.push(std::move(condition));
  } else {
    *place = std::move(condition);
  }
}

void StatusDraft::end(std::string_view state, std::string_view reason, const std::string& message) {
  const bool failed = state == "Failed";
  setCondition(state, true, reason, message, failed);
  setCondition(kRestarting, false, fmt::format("JobSet{}", state), failed ? "jobset failed" : message);
  status_.at("terminalState") = state;
}

void StatusDraft::handleFailure() {
  const FailedJob* cause = &failures_.front();
  const auto naming = [&](std::string_view text) {
    return fmt::format("{} (first failed job: {})", text, cause->name);
  };
  if (!set_.failurePolicy) return end("Failed", "FailedJobs", naming("jobset failed due to one or more job failures"));

  const FailureRule* rule = nullptr;
  for (const FailureRule& candidate : set_.failurePolicy->rules) {
    const auto match = std::ranges::find_if(failures_, [&](const FailedJob& failure) {
      return candidate.matches(failure.role, failure.child->failureReason, failure.child->failureMessage);
    });
    if (match == failures_.end()) continue;
    rule = &candidate;
    cause = &*match;
    break;
  }
  using enum FailureRule::Action;
  const FailureRule::Action action = rule != nullptr ? rule->action : Restart;
  if (action == Fail)
    return end("Failed", "FailJobSetFailurePolicyAction", naming("applying FailJobSet failure policy action"));
  if (action == Restart) {
    const int counted = decodeCount(status_["restartsCountTowardsMax"], "restartsCountTowardsMax", 0);
    if (counted >= set_.failurePolicy->maxRestarts)
      return end("Failed", "ReachedMaxRestarts", naming("jobset failed due to reaching max number of restarts"));
    status_.at("restartsCountTowardsMax") = counted + 1;
  }
  status_.at("restarts") = int64_t{attempt_} + 1;
  // Every Job will run again, and its queue must learn that before any does.
  for (Value& counts : status_.at("replicatedJobsStatus").editItems()) counts.at("succeeded") = 0;
  const std::string_view name = action == Restart ? "RestartJobSet" : "RestartJobSetAndIgnoreMaxRestarts";
  const std::string message = naming(fmt::format("applying {} failure policy action", name));
  setCondition(kRestarting, true, rule != nullptr ? "FailurePolicy_" + rule->name : "DefaultFailurePolicy", message,
               /*warning=*/true);
  events_.push_back({.warning = true, .reason = fmt::format("{}FailurePolicyAction", name), .message = message});
}

bool StatusDraft::hasSucceeded() const {
  int anywhere = 0;
  int succeeded = 0;
  int targets = 0;
  for (int role = 0; role < std::ssize(counts_); ++role) {
    anywhere += counts_[role].succeeded;
    if (!set_.successRoles.empty() && std::ranges::count(set_.successRoles, role) == 0) continue;
    succeeded += counts_[role].succeeded;
    targets += set_.roles[role].replicas;
  }
  return anywhere > 0 && succeeded >= (set_.anySuccessSuffices ? 1 : targets);
}

bool StatusDraft::applyPolicies() {
  if (!failures_.empty()) {
    handleFailure();
    return true;
  }
  if (!hasSucceeded()) return false;
  end("Completed", "AllJobsCompleted", "jobset completed successfully");
  return true;
}

void StatusDraft::noteStartup(bool inProgress) {
  setCondition("StartupPolicyInProgress", inProgress, "InOrderStartupPolicyInProgress",
               "in order startup policy is in progress");
  setCondition("StartupPolicyCompleted", !inProgress, "InOrderStartupPolicyCompleted",
               "in order startup policy has completed");
}

void StatusDraft::noteProgress() {
  if (set_.suspended) {
    setCondition("Suspended", true, "SuspendedJobs", "jobset is suspended");
    return setCondition(kRestarting, false, "JobSetSuspended", "jobset is suspended");
  }
  setCondition("Suspended", false, "ResumeJobs", "jobset is resumed");
  int ready = 0;
  for (const JobCounts& counts : counts_) ready += counts.ready + counts.succeeded;
  if (ready == set_.jobs) setCondition(kRestarting, false, "JobsReady", "all jobs are ready");
}

}  // namespace muster::dialect::jobset
