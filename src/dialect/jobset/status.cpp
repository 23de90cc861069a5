#include "dialect/jobset/status.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "dialect/core/fields.h"

namespace muster::dialect::jobset {
namespace {

using manifest::Value;

constexpr std::string_view kRestarting = "RestartingJobSet";
constexpr std::string_view kJobRestarts = "jobRestarts";
constexpr std::string_view kCountedJobRestarts = "jobRestartsCountTowardsMax";
constexpr std::string_view kTooManyRestarts = "jobset failed due to reaching max number of restarts";

bool holdsNow(const Value& condition) { return condition["status"].text() == "True"; }

}  // namespace

StatusDraft::StatusDraft(const Value& object, const JobSet& set, const Children& children, Time now)
    : object_(object),
      set_(set),
      children_(children),
      uid_(object["metadata"]["uid"].text()),
      now_(now),
      counts_(set.roles.size()),
      status_(object["status"]),
      attempt_(decodeCount(object["status"]["restarts"], "status.restarts", 0)) {
  const auto hasSome = [](const Value& counts) { return !counts["jobRestarts"].isNull(); };
  hasJobRestarts_ = std::ranges::any_of(status_["replicatedJobsStatus"].items(), hasSome);
  countJobs();
}

bool StatusDraft::isCurrent(const Child& child) const {
  return isOwn(child) && child.attempt.value_or(attempt_) >= attempt_ &&
         (!hasJobRestarts_ || child.jobAttempt >= jobAttemptOf(object_["status"], child.role, child.index));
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
        failures_.push_back({role, index, set_.jobName(role, index), child});
      }
    }
    Value& entry = statuses.push(Value::object({{"name", set_.roles[role].name},
                                                {"ready", counts.ready},
                                                {"succeeded", counts.succeeded},
                                                {"failed", counts.failed},
                                                {"active", counts.active},
                                                {"suspended", counts.suspended}}));
    for (const Value& stored : object_["status"]["replicatedJobsStatus"].items()) {
      for (const std::string_view field : {kJobRestarts, kCountedJobRestarts}) {
        if (stored["name"] == entry["name"] && !stored[field].isNull()) entry.at(field) = stored[field];
      }
    }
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

int64_t StatusDraft::countedRestarts() const {
  int64_t counted = decodeCount(status_["restartsCountTowardsMax"], "restartsCountTowardsMax", 0);
  for (const Value& counts : status_["replicatedJobsStatus"].items()) {
    for (const Value& count : counts[kCountedJobRestarts].items())
      counted += decodeCount(count, kCountedJobRestarts, 0);
  }
  return counted;
}

void StatusDraft::countJobRestart(const FailedJob& job, std::string_view field) {
  Value& counts = status_.at("replicatedJobsStatus").editItems()[job.role].at(field);
  while (std::ssize(counts.items()) < set_.roles[job.role].replicas) counts.push(0);
  Value& count = counts.editItems()[job.index];
  count = count.integer() + 1;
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
  if ((action == Restart || action == RestartJob) && countedRestarts() >= set_.failurePolicy->maxRestarts)
    return end("Failed", "ReachedMaxRestarts", naming(kTooManyRestarts));
  const std::string message = naming(fmt::format("applying {} failure policy action", nameOf(action)));
  const StatusEvent applied{
      .warning = true, .reason = fmt::format("{}FailurePolicyAction", nameOf(action)), .message = message};
  if (action == RestartJob || action == RestartJobUncounted) {
    countJobRestart(*cause, kJobRestarts);
    if (action == RestartJob) countJobRestart(*cause, kCountedJobRestarts);
    return events_.push_back(applied);
  }
  if (action == Restart) status_.at("restartsCountTowardsMax") = status_["restartsCountTowardsMax"].integer() + 1;
  status_.at("restarts") = int64_t{attempt_} + 1;
  // Every Job will run again, and its queue must learn that before any does.
  for (Value& counts : status_.at("replicatedJobsStatus").editItems()) counts.at("succeeded") = 0;
  setCondition(kRestarting, true, rule != nullptr ? "FailurePolicy_" + rule->name : "DefaultFailurePolicy", message,
               /*warning=*/true);
  events_.push_back(applied);
}

bool StatusDraft::followRanks(const RankStates& ranks) {
  int restarts = 0;
  int64_t announced = 0;
  int lowest = std::numeric_limits<int>::max();
  int highest = -1;
  for (const auto& [name, rank] : ranks) {
    restarts = std::max(restarts, rank.containerRestarts);
    if (!rank.attempt) continue;
    ++announced;
    lowest = std::min(lowest, *rank.attempt);
    highest = std::max(highest, *rank.attempt);
  }
  const int64_t allowed = int64_t{set_.failurePolicy->maxRestarts} + uncountedOf(object_).restarts;
  const int64_t ignored = attempt_ - status_["restartsCountTowardsMax"].integer();
  if (restarts > allowed || (lowest >= 0 && highest - ignored > allowed)) {
    end("Failed", "ReachedMaxRestarts", std::string(kTooManyRestarts));
    return true;
  }
  if (lowest < 0) return false;
  int64_t pods = 0;
  for (const ReplicatedJob& role : set_.roles) pods += int64_t{role.replicas} * role.parallelism;
  if (announced == pods && lowest == highest) {
    status_.at("currentInPlaceRestartAttempt") = highest;
  } else if (highest > 0 && highest - 1 > status_["previousInPlaceRestartAttempt"].integer(-1)) {
    status_.at("previousInPlaceRestartAttempt") = highest - 1;
  }
  return false;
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
