#include "control/jobset/lifecycle.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/core/fields.h"

namespace muster::control::jobset {
namespace {

using dialect::findCondition;
using dialect::jobset::Child;
using dialect::jobset::ChildState;
using dialect::jobset::FailureRule;
using dialect::jobset::JobSet;
using manifest::Value;

constexpr std::string_view kRestarting = "RestartingJobSet";

bool isTrue(const Value& condition) { return condition["status"].text() == "True"; }

// This is one look at a JobSet.
class JobSetPass {
 public:
  JobSetPass(const Value& object, const JobSet& set, const Children& children, Time now)
      : set_(set), children_(children), uid_(object["metadata"]["uid"].text()), now_(now), counts_(set.roles.size()) {
    moves_.status = object["status"];
    moves_.attempt = dialect::decodeCount(object["status"]["restarts"], "status.restarts", 0);
  }

  JobSetMoves run() && {
    countJobs();
    if (!hasEnded()) advance();
    return std::move(moves_);
  }

 private:
  struct JobCounts {
    int ready = 0;
    int succeeded = 0;
    int failed = 0;
    int active = 0;
    int suspended = 0;
  };
  struct FailedJob {
    int role = 0;
    std::string name;
    const Child* child = nullptr;
  };

  // A Job that an earlier JobSet of this name left behind is the garbage collector's.
  bool isOwn(const Child& child) const { return child.ownerUid.empty() || uid_.empty() || child.ownerUid == uid_; }
  bool isCurrent(const Child& child) const {
    return isOwn(child) && child.attempt.value_or(moves_.attempt) >= moves_.attempt;
  }
  const Child* currentChild(int role, int index) const {
    const auto found = children_.find(set_.jobName(role, index));
    return found != children_.end() && isCurrent(found->second) ? &found->second : nullptr;
  }
  bool hasStarted(int role) const {
    return counts_[role].ready + counts_[role].succeeded + counts_[role].failed == set_.roles[role].replicas;
  }

  void countJobs();
  void setCondition(std::string_view type, bool holds, std::string_view reason, const std::string& message,
                    bool warning = false);
  bool hasEnded();
  void advance();
  void end(std::string_view state, std::string_view reason, const std::string& message);
  void handleFailure();
  bool hasSucceeded() const;
  void startJobs(bool mayCreate);

  const JobSet& set_;
  const Children& children_;
  std::string_view uid_;
  Time now_;
  std::vector<JobCounts> counts_;
  // The earliest comes first.
  std::vector<FailedJob> failures_;
  JobSetMoves moves_;
};

void JobSetPass::countJobs() {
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
  moves_.status.at("restarts") = moves_.attempt;
  moves_.status.at("replicatedJobsStatus") = std::move(statuses);
}

// A condition first appears when it is true.
void JobSetPass::setCondition(std::string_view type, bool holds, std::string_view reason, const std::string& message,
                              bool warning) {
  const Value& known = findCondition(moves_.status["conditions"], type);
  if (isTrue(known) == holds && (!holds || (known["reason"].text() == reason && known["message"].text() == message)))
    return;
  Value condition = Value::object(
      {{"type", type},
       {"status", holds ? "True" : "False"},
       {"reason", reason},
       {"message", message},
       {"lastTransitionTime", isTrue(known) == holds ? known["lastTransitionTime"] : Value(formatTimestamp(now_))}});
  moves_.events.push_back({warning, std::string(reason), message});
  Value& conditions = moves_.status.at("conditions");
  const auto items = conditions.editItems();
  const auto place = std::ranges::find_if(items, [&](const Value& it) { return it["type"].text() == type; });
  if (place == items.end()) {
    conditions.push(std::move(condition));
  } else {
    *place = std::move(condition);
  }
}

bool JobSetPass::hasEnded() {
  const Value& completed = findCondition(moves_.status["conditions"], "Completed");
  const Value& last = isTrue(completed) ? completed : findCondition(moves_.status["conditions"], "Failed");
  if (!isTrue(last)) return false;
  for (const auto& [name, child] : children_) {
    if (isOwn(child) && child.state == ChildState::Unfinished && !child.deleting) moves_.remove.push_back(name);
  }
  moves_.expires = std::min(dialect::decodeTime(last["lastTransitionTime"], kNever) + set_.timeToLive, kNever);
  return true;
}

void JobSetPass::end(std::string_view state, std::string_view reason, const std::string& message) {
  const bool failed = state == "Failed";
  setCondition(state, true, reason, message, failed);
  setCondition(kRestarting, false, fmt::format("JobSet{}", state), failed ? "jobset failed" : message);
  moves_.status.at("terminalState") = state;
}

void JobSetPass::handleFailure() {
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
    const int counted = dialect::decodeCount(moves_.status["restartsCountTowardsMax"], "restartsCountTowardsMax", 0);
    if (counted >= set_.failurePolicy->maxRestarts)
      return end("Failed", "ReachedMaxRestarts", naming("jobset failed due to reaching max number of restarts"));
    moves_.status.at("restartsCountTowardsMax") = counted + 1;
  }
  moves_.status.at("restarts") = int64_t{moves_.attempt} + 1;
  // Every Job will run again, and its queue must learn that before any does.
  for (Value& counts : moves_.status.at("replicatedJobsStatus").editItems()) counts.at("succeeded") = 0;
  const std::string_view name = action == Restart ? "RestartJobSet" : "RestartJobSetAndIgnoreMaxRestarts";
  const std::string message = naming(fmt::format("applying {} failure policy action", name));
  setCondition(kRestarting, true, rule != nullptr ? "FailurePolicy_" + rule->name : "DefaultFailurePolicy", message,
               /*warning=*/true);
  moves_.events.push_back({.warning = true, .reason = fmt::format("{}FailurePolicyAction", name), .message = message});
}

bool JobSetPass::hasSucceeded() const {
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

// A suspended JobSet has its Jobs too, suspended, except for those that wait for others.
void JobSetPass::startJobs(bool mayCreate) {
  const auto isMet = [&](const dialect::jobset::Dependency& other) {
    return other.complete ? counts_[other.role].succeeded == set_.roles[other.role].replicas : hasStarted(other.role);
  };
  const bool inOrder = set_.startsInOrder && !set_.suspended;
  bool waits = false;
  for (int role = 0; role < std::ssize(set_.roles) && !waits; ++role) {
    if (!std::ranges::all_of(set_.roles[role].dependencies, isMet)) continue;
    for (int index = 0; index < set_.roles[role].replicas; ++index) {
      const Child* child = currentChild(role, index);
      if (child == nullptr) {
        if (mayCreate && !children_.contains(set_.jobName(role, index))) moves_.create.push_back({role, index});
      } else if (!set_.suspended && child->suspended && child->state == ChildState::Unfinished && !child->deleting) {
        if (!child->stopping) moves_.resume.push_back({role, index});
      }
    }
    waits = inOrder && !hasStarted(role);
  }
  if (!inOrder) return;
  setCondition("StartupPolicyInProgress", waits, "InOrderStartupPolicyInProgress",
               "in order startup policy is in progress");
  setCondition("StartupPolicyCompleted", !waits, "InOrderStartupPolicyCompleted",
               "in order startup policy has completed");
}

void JobSetPass::advance() {
  bool hasOldJobs = false;
  for (const auto& [name, child] : children_) {
    if (!isOwn(child) || isCurrent(child)) continue;
    hasOldJobs = true;
    if (!child.deleting) moves_.remove.push_back(name);
  }
  if (!failures_.empty()) return handleFailure();
  if (hasSucceeded()) return end("Completed", "AllJobsCompleted", "jobset completed successfully");

  moves_.goesOn = true;
  for (const auto& [name, child] : children_) {
    if (isCurrent(child) && child.state == ChildState::Stopped && !child.deleting) moves_.remove.push_back(name);
  }
  startJobs(!hasOldJobs || !set_.failurePolicy || !set_.failurePolicy->blocking);
  if (set_.suspended) {
    for (const auto& [name, child] : children_) {
      if (isCurrent(child) && child.state == ChildState::Unfinished && !child.suspended && !child.deleting)
        moves_.suspend.push_back(name);
    }
    setCondition("Suspended", true, "SuspendedJobs", "jobset is suspended");
    return setCondition(kRestarting, false, "JobSetSuspended", "jobset is suspended");
  }
  setCondition("Suspended", false, "ResumeJobs", "jobset is resumed");
  int ready = 0;
  for (const JobCounts& counts : counts_) ready += counts.ready + counts.succeeded;
  if (ready == set_.jobs) setCondition(kRestarting, false, "JobsReady", "all jobs are ready");
}

}  // namespace

JobSetMoves nextMoves(const Value& object, const JobSet& set, const Children& children, Time now) {
  return JobSetPass(object, set, children, now).run();
}

}  // namespace muster::control::jobset
