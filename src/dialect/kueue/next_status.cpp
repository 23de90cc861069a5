#include "dialect/kueue/next_status.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "dialect/group.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/ownership.h"
#include "dialect/kueue/workload.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

constexpr std::string_view kReclaimedPodsNeeded = "ReclaimedPodsNeeded";

// Each method that returns a bool says whether it has ended the Workload's hold on its quota, or begun to.
class StatusPass {
 public:
  StatusPass(const LifecycleInput& input, WorkloadAssessment& found)
      : in_(input), job_(input.job), facts_(input.facts), now_(input.now), found_(found), next_(input.workload) {}

  Value run() && {
    using enum WorkloadState;
    if (!isActive(next_)) deactivate();
    // A controller that gives quota back by server-side apply cannot remove the admission, which is muster's field.
    // Kueue's webhook refuses a new admission in the place of an old one, so that goes in a write of its own.
    if (!holdsQuota(next_) && !next_["status"]["admission"].isNull()) {
      next_.at("status").erase("admission");
      return std::move(next_);
    }
    switch (found_.state) {
      case Blocked:
      case Pending:
        requeue();
        reserve();
        break;
      case Reserved:
      case Admitted:
        syncWithPods();
        if (!isBeingDeactivated(next_)) supervise();
        break;
      case Evicting:
        syncWithPods();
        releaseOnceStopped();
        break;
      case Missing:
      case Inactive:
      case Finished:
        break;
    }
    if (isGroupWorkload(next_)) syncReplacements(next_, lacksPods(in_), now_);
    return std::move(next_);
  }

 private:
  void deactivate();
  void requeue();
  void reserve();
  void syncWithPods();
  void syncReclaimablePods();
  void syncLosses();
  void obeyEngine(const Cause& cause);
  void supervise();
  bool obeyQueues();
  bool obeyChecks();
  bool obeyPodsReady();
  void obeyTimeLimit();
  void releaseOnceStopped();
  void evict(const Cause& cause, std::string_view underlying = {});
  void markForDeactivation(const Cause& cause) { setCondition(next_, kDeactivationTarget, true, cause, now_); }
  void tell(const Cause& cause) { found_.events.push_back({.cause = cause}); }
  void warn(const Cause& cause) { found_.events.push_back({.cause = cause, .warning = true}); }
  void tellAdmitted(Duration waited);
  bool isAdmitted() const { return isTrue(next_, kAdmitted); }
  std::string_view clusterQueueName() const { return next_["status"]["admission"]["clusterQueue"].text(); }

  const LifecycleInput& in_;
  const QueuedJob* job_;
  const WorkloadFacts& facts_;
  Time now_;
  WorkloadAssessment& found_;
  Value next_;
};

void StatusPass::evict(const Cause& cause, std::string_view underlying) {
  kueue::evict(next_, cause, underlying, now_);
  if (!holdsQuota(next_)) return;
  found_.eviction = cause.reason;
  tell({"EvictedDueTo" + causeOf(next_, kEvicted).reason, cause.message});
}

void StatusPass::tellAdmitted(Duration waited) {
  tell({"Admitted", fmt::format("Admitted by ClusterQueue {}, wait time since reservation was {}s", clusterQueueName(),
                                waited / kSecond)});
}

void StatusPass::deactivate() {
  found_.dropsGrant = true;
  const Cause target = causeOf(next_, kDeactivationTarget);
  const bool evictedAlready =
      isTrue(next_, kEvicted) && (target.reason.empty() || causeOf(next_, kEvicted).reason.starts_with("Deactivated"));
  if (!evictedAlready) {
    evict({"Deactivated", "The workload is deactivated" + (target.reason.empty() ? "" : " due to " + target.message)},
          target.reason);
  }
  removeCondition(next_, kDeactivationTarget);
  next_.at("status").erase("requeueState");
}

void StatusPass::requeue() {
  if (conditionOf(next_, kRequeued)["status"].text() != "False" || jobLeaves(in_)) return;
  const bool wasStopped = causeOf(next_, kRequeued).reason.ends_with("QueueStopped");
  if (wasStopped && found_.obstacle.reason == "Suspended") return;
  if (found_.isDue(requeueTime(next_), now_)) markRequeued(next_, now_);
}

void StatusPass::reserve() {
  if (job_ != nullptr && needsPodsBack(in_) && found_.obstacle.reason.empty())
    found_.obstacle = {"PendingEvaluation", "its job has changed"};
  syncReclaimablePods();
  if (!facts_.grant) {
    // A queue that is missing for a moment must not cost the count of retries.
    if (found_.state == WorkloadState::Pending)
      syncChecks(next_, in_.catalog.checksWhileWaiting(facts_.namespaceName, next_), now_);
    return;
  }
  const Value& admission = facts_.grant->admission;
  const bool changed = facts_.grant->generation != next_["metadata"]["generation"].integer() || facts_.chargeGrew ||
                       admission["clusterQueue"].text() !=
                           in_.catalog.clusterQueueBehind(facts_.namespaceName, next_["spec"]["queueName"].text());
  // A Workload that was chosen as a victim before it ever ran just goes back in line.
  found_.dropsGrant = changed || facts_.preemption || !found_.obstacle.reason.empty();
  if (found_.dropsGrant) return;

  const Time since = isTrue(in_.workload, kRequeued) ? changedAt(in_.workload, kRequeued) : facts_.created;
  if (facts_.grant->secondsRun > 0)
    next_.at("status").at("accumulatedPastExecutionTimeSeconds") = facts_.grant->secondsRun;
  reserveQuota(next_, withoutReclaimablePods(admission, next_), in_.catalog.checksFor(admission), now_);
  tell({"QuotaReserved", fmt::format("Quota reserved in ClusterQueue {}, wait time since queued was {}s",
                                     clusterQueueName(), std::max<Duration>(0, now_ - since) / kSecond)});
  if (isAdmitted()) tellAdmitted(0);
  syncWithPods();
}

void StatusPass::syncReclaimablePods() {
  if (job_ == nullptr) return;
  Value reclaimable = job_->reclaimablePods(next_);
  if (reclaimable == next_["status"]["reclaimablePods"]) return;
  setOrErase(next_.at("status"), "reclaimablePods", std::move(reclaimable));
}

void StatusPass::syncWithPods() {
  if (job_ == nullptr) return;
  if (in_.catalog.config().waitForPodsReady && !isTrue(next_, kEvicted)) {
    syncPodsReady(next_, job_->started() && job_->podsReady(next_), now_);
  }
  // While a Workload holds quota, its charge may only fall.
  if (!needsPodsBack(in_)) syncReclaimablePods();
}

void StatusPass::syncLosses() {
  // Kueue's CRD takes no more.
  constexpr size_t kMostUnhealthy = 8;
  if (!facts_.losses) return;
  Value unhealthy;
  for (const std::string& node : facts_.losses->unhealthy | std::views::take(kMostUnhealthy))
    unhealthy.push(Value::object({{"name", node}}));
  setOrErase(next_.at("status"), "unhealthyNodes", std::move(unhealthy));
  if (facts_.losses->admission.isNull()) return;
  for (Value& assignment : next_.at("status").at("admission").at("podSetAssignments").editItems()) {
    const Value& mended = entryNamed(facts_.losses->admission["podSetAssignments"], assignment["name"].text());
    if (!assignment["topologyAssignment"].isNull() && !mended["topologyAssignment"].isNull())
      assignment.at("topologyAssignment") = mended["topologyAssignment"];
  }
}

void StatusPass::obeyEngine(const Cause& cause) {
  if (cause.reason == model::nameOf(model::EvictionCause::NodeFailures)) return evict(cause);
  if (cause.reason == model::nameOf(model::EvictionCause::StuckGang)) {
    const bool recovering = causeOf(next_, kPodsReady).reason == "WaitForRecovery";
    backOffAfterTimeout(next_, WaitForPodsReady(), now_);
    return evict({"PodsReadyTimeout", cause.message}, recovering ? "WaitForRecovery" : "WaitForStart");
  }
  setCondition(next_, kPreempted, true, cause, now_);
  tell({"Preempted", cause.message});
  evict({"Preempted", cause.message});
}

void StatusPass::supervise() {
  if (facts_.preemption) return obeyEngine(*facts_.preemption);
  syncLosses();
  if (needsPodsBack(in_)) {
    return evict(
        {std::string(kReclaimedPodsNeeded), "Requeued, since it runs pods again whose quota it had given back"});
  }
  if (obeyChecks() || obeyQueues() || !isAdmitted() || obeyPodsReady()) return;
  obeyTimeLimit();
}

bool StatusPass::obeyQueues() {
  const Cause cause = in_.catalog.whyQuotaMustGo(facts_.namespaceName, next_);
  if (cause.reason.empty()) return false;
  if (isAdmitted()) {
    evict(cause);
    return true;
  }
  // A Workload that has not started has no pods to stop, so it gives its quota back at once.
  releaseQuota(next_, cause, now_);
  // What the checks found held for that reservation only.
  next_.at("status").erase("admissionChecks");
  return true;
}

bool StatusPass::obeyChecks() {
  const bool wasAdmitted = isAdmitted();
  const ListedQueue* queue = findByName(in_.catalog.clusterQueues, clusterQueueName());
  if (!wasAdmitted && queue != nullptr && queue->problem.empty()) {
    syncChecks(next_, in_.catalog.checksFor(next_["status"]["admission"]), now_);
  }
  if (const std::string rejected = describeChecksIn(next_, "Rejected"); !rejected.empty()) {
    markForDeactivation({"AdmissionCheck", rejected});
    warn({"AdmissionCheckRejected", "Deactivated due to " + rejected});
    return true;
  }
  if (const std::string retried = describeChecksIn(next_, "Retry"); !retried.empty()) {
    const Time at = retryTimeOfChecks(next_);
    if (at > now_) next_.at("status").at("requeueState").at("requeueAt") = formatTimestamp(at);
    evict({"AdmissionCheck", "Evicted due to " + retried});
    return true;
  }
  if (wasAdmitted) return false;
  syncAdmitted(next_, now_);
  if (isAdmitted()) tellAdmitted(now_ - changedAt(next_, kQuotaReserved));
  return false;
}

bool StatusPass::obeyPodsReady() {
  const auto& policy = in_.catalog.config().waitForPodsReady;
  if (!policy || isTrue(next_, kPodsReady) || in_.paused) return false;
  // Nobody reports on its pods any more.
  if (job_ == nullptr && (needsKueue(next_, in_.catalog.config()) || !facts_.grows.empty())) return false;
  const bool recovering = causeOf(next_, kPodsReady).reason == "WaitForRecovery";
  // The time counts only from when somebody watched its readiness, and its pods could be bound.
  const Time since = std::max({changedAt(next_, kPodsReady), changedAt(next_, kAdmitted), in_.resumedAt});
  if (!found_.isDue(since + (recovering ? policy->recoveryTimeout : policy->timeout), now_)) return false;
  if (policy->backoffLimitCount && next_["status"]["requeueState"]["count"].integer() >= *policy->backoffLimitCount) {
    markForDeactivation({"RequeuingLimitExceeded", "exceeding the maximum number of re-queuing retries"});
    return true;
  }
  backOffAfterTimeout(next_, *policy, now_);
  evict({"PodsReadyTimeout",
         fmt::format("Exceeded the PodsReady timeout {}/{}", facts_.namespaceName.view(), facts_.name)},
        recovering ? "WaitForRecovery" : "WaitForStart");
  return true;
}

void StatusPass::obeyTimeLimit() {
  if (!found_.isDue(changedAt(next_, kAdmitted) + executionTimeLeft(next_), now_)) return;
  warn({"MaximumExecutionTimeExceeded", fmt::format("The maximum execution time ({}s) exceeded",
                                                    next_["spec"]["maximumExecutionTimeSeconds"].integer())});
  markForDeactivation({"MaximumExecutionTimeExceeded", "exceeding the maximum execution time"});
}

void StatusPass::releaseOnceStopped() {
  if (job_ != nullptr && (job_->hasActivePods() || !job_->stop(in_.workload).empty())) return;
  // Whoever made any other Workload gives its quota back, unless it is muster that stops its pods. Kueue does not
  // count one that is deactivated, so its maker may never do so.
  const bool ownerless = next_["metadata"]["ownerReferences"].items().empty();
  const bool leftToMuster = ownerless && (facts_.namedByPod || isGroupWorkload(next_) || !isActive(next_));
  if (job_ == nullptr && !leftToMuster && !isOfService(next_) && facts_.grows.empty()) return;
  const Cause cause = causeOf(next_, kEvicted);
  const bool atOnce =
      cause.reason == "Preempted" || cause.reason == "NodeFailures" || cause.reason == kReclaimedPodsNeeded;
  setCondition(next_, kRequeued, atOnce && !jobLeaves(in_), cause, now_);
  releaseQuota(next_, {"PendingEvaluation", cause.message}, now_);
  // The Workload asks for all that it needs in the write that frees its quota, so that no later Workload passes it.
  syncReclaimablePods();
  if (!conditionOf(next_, kPodsReady).isNull()) syncPodsReady(next_, /*ready=*/false, now_);
  if (cause.reason.ends_with("MaximumExecutionTimeExceeded")) {
    next_.at("status").erase("accumulatedPastExecutionTimeSeconds");
  }
}

}  // namespace

Value withNextStatus(const LifecycleInput& input, WorkloadAssessment& found) { return StatusPass(input, found).run(); }

}  // namespace muster::dialect::kueue
