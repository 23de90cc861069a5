#include "control/admission/next_status.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/group.h"

namespace muster::control::admission {
namespace {

using kueue::Cause;
using manifest::Value;

constexpr std::string_view kReclaimedPodsNeeded = "ReclaimedPodsNeeded";

// Each method that returns a bool says whether it has ended the Workload's hold on its quota, or begun to.
class StatusPass {
 public:
  StatusPass(const LifecycleInput& input, WorkloadMoves& moves)
      : in_(input), job_(input.job), facts_(input.facts), now_(input.now), moves_(moves), next_(input.workload) {}

  Value run() && {
    using enum WorkloadState;
    if (!kueue::isActive(next_)) deactivate();
    switch (moves_.state) {
      case Blocked:
      case Pending:
        requeue();
        reserve();
        break;
      case Reserved:
      case Admitted:
        syncWithPods();
        if (!kueue::isBeingDeactivated(next_)) supervise();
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
    return std::move(next_);
  }

 private:
  void deactivate();
  void requeue();
  void reserve();
  void syncWithPods();
  void syncReclaimablePods();
  void supervise();
  bool obeyQueues();
  bool obeyChecks();
  bool obeyPodsReady();
  void obeyTimeLimit();
  void releaseOnceStopped();
  void evict(const Cause& cause, std::string_view underlying = {});
  void markForDeactivation(const Cause& cause) {
    kueue::setCondition(next_, kueue::kDeactivationTarget, true, cause, now_);
  }
  void tell(const Cause& cause) { moves_.events.push_back({.cause = cause}); }
  void warn(const Cause& cause) { moves_.events.push_back({.cause = cause, .warning = true}); }
  void tellAdmitted(Duration waited);
  bool isAdmitted() const { return dialect::isTrue(next_, kueue::kAdmitted); }
  std::string_view clusterQueueName() const { return next_["status"]["admission"]["clusterQueue"].text(); }

  const LifecycleInput& in_;
  const kueue::QueuedJob* job_;
  const WorkloadFacts& facts_;
  Time now_;
  WorkloadMoves& moves_;
  Value next_;
};

void StatusPass::evict(const Cause& cause, std::string_view underlying) {
  kueue::evict(next_, cause, underlying, now_);
  if (!kueue::holdsQuota(next_)) return;
  moves_.eviction = cause.reason;
  tell({"EvictedDueTo" + kueue::causeOf(next_, kueue::kEvicted).reason, cause.message});
}

void StatusPass::tellAdmitted(Duration waited) {
  tell({"Admitted", fmt::format("Admitted by ClusterQueue {}, wait time since reservation was {}s", clusterQueueName(),
                                waited / kSecond)});
}

void StatusPass::deactivate() {
  moves_.dropsGrant = true;
  const Cause target = kueue::causeOf(next_, kueue::kDeactivationTarget);
  const bool evictedAlready =
      dialect::isTrue(next_, kueue::kEvicted) &&
      (target.reason.empty() || kueue::causeOf(next_, kueue::kEvicted).reason.starts_with("Deactivated"));
  if (!evictedAlready) {
    evict({"Deactivated", "The workload is deactivated" + (target.reason.empty() ? "" : " due to " + target.message)},
          target.reason);
  }
  kueue::removeCondition(next_, kueue::kDeactivationTarget);
  next_.at("status").erase("requeueState");
}

void StatusPass::requeue() {
  if (dialect::conditionOf(next_, kueue::kRequeued)["status"].text() != "False") return;
  const bool wasStopped = kueue::causeOf(next_, kueue::kRequeued).reason.ends_with("QueueStopped");
  if (wasStopped && moves_.obstacle.reason == "Suspended") return;
  if (moves_.isDue(kueue::requeueTime(next_), now_)) kueue::markRequeued(next_, now_);
}

void StatusPass::reserve() {
  if (job_ != nullptr && needsPodsBack(in_) && moves_.obstacle.reason.empty())
    moves_.obstacle = {"PendingEvaluation", "its job has changed"};
  syncReclaimablePods();
  if (!facts_.grant) return;
  const Value& admission = facts_.grant->admission;
  const bool changed = facts_.grant->generation != next_["metadata"]["generation"].integer() || facts_.chargeGrew ||
                       admission["clusterQueue"].text() !=
                           in_.catalog.clusterQueueBehind(facts_.namespaceName, next_["spec"]["queueName"].text());
  // A Workload that was chosen as a victim before it ever ran just goes back in line.
  moves_.dropsGrant = changed || facts_.preemption || !moves_.obstacle.reason.empty();
  if (moves_.dropsGrant) return;

  const Time since = dialect::isTrue(in_.workload, kueue::kRequeued) ? kueue::changedAt(in_.workload, kueue::kRequeued)
                                                                     : facts_.created;
  kueue::reserveQuota(next_, admission, in_.catalog.checksFor(admission), now_);
  tell({"QuotaReserved", fmt::format("Quota reserved in ClusterQueue {}, wait time since queued was {}s",
                                     clusterQueueName(), std::max<Duration>(0, now_ - since) / kSecond)});
  if (isAdmitted()) tellAdmitted(0);
  syncWithPods();
}

void StatusPass::syncReclaimablePods() {
  if (job_ == nullptr) return;
  Value reclaimable = job_->reclaimablePods(next_);
  if (reclaimable == next_["status"]["reclaimablePods"]) return;
  dialect::setOrErase(next_.at("status"), "reclaimablePods", std::move(reclaimable));
}

void StatusPass::syncWithPods() {
  if (job_ == nullptr) return;
  if (in_.catalog.config().waitForPodsReady && !dialect::isTrue(next_, kueue::kEvicted)) {
    kueue::syncPodsReady(next_, job_->started() && job_->podsReady(), now_);
  }
  // While a Workload holds quota, its charge may only fall.
  if (!needsPodsBack(in_)) syncReclaimablePods();
}

void StatusPass::supervise() {
  if (facts_.preemption) {
    kueue::setCondition(next_, kueue::kPreempted, true, *facts_.preemption, now_);
    tell({"Preempted", facts_.preemption->message});
    return evict({"Preempted", facts_.preemption->message});
  }
  if (needsPodsBack(in_)) {
    return evict(
        {std::string(kReclaimedPodsNeeded), "Requeued, since it runs pods again whose quota it had given back"});
  }
  if (obeyQueues() || obeyChecks() || !isAdmitted() || obeyPodsReady()) return;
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
  kueue::releaseQuota(next_, cause, now_);
  // What the checks found held for that reservation only.
  next_.at("status").erase("admissionChecks");
  return true;
}

bool StatusPass::obeyChecks() {
  const bool wasAdmitted = isAdmitted();
  const kueue::ListedQueue* queue = kueue::findByName(in_.catalog.clusterQueues, clusterQueueName());
  if (!wasAdmitted && queue != nullptr && queue->problem.empty()) {
    kueue::syncChecks(next_, in_.catalog.checksFor(next_["status"]["admission"]), now_);
  }
  if (const std::string rejected = kueue::describeChecksIn(next_, "Rejected"); !rejected.empty()) {
    markForDeactivation({"AdmissionCheck", rejected});
    warn({"AdmissionCheckRejected", "Deactivated due to " + rejected});
    return true;
  }
  if (const std::string retried = kueue::describeChecksIn(next_, "Retry"); !retried.empty()) {
    const Time at = kueue::retryTimeOfChecks(next_);
    if (at > now_) next_.at("status").at("requeueState").at("requeueAt") = formatTimestamp(at);
    evict({"AdmissionCheck", "Evicted due to " + retried});
    return true;
  }
  if (wasAdmitted) return false;
  kueue::syncAdmitted(next_, now_);
  if (isAdmitted()) tellAdmitted(now_ - kueue::changedAt(next_, kueue::kQuotaReserved));
  return false;
}

bool StatusPass::obeyPodsReady() {
  const auto& policy = in_.catalog.config().waitForPodsReady;
  if (!policy || dialect::isTrue(next_, kueue::kPodsReady) || in_.paused) return false;
  const bool recovering = kueue::causeOf(next_, kueue::kPodsReady).reason == "WaitForRecovery";
  // Its pods could not be bound during a pause, so the time starts again after one.
  const Time since =
      std::max(kueue::changedAt(next_, recovering ? kueue::kPodsReady : kueue::kAdmitted), in_.resumedAt);
  if (!moves_.isDue(since + (recovering ? policy->recoveryTimeout : policy->timeout), now_)) return false;
  if (policy->backoffLimitCount && next_["status"]["requeueState"]["count"].integer() >= *policy->backoffLimitCount) {
    markForDeactivation({"RequeuingLimitExceeded", "exceeding the maximum number of re-queuing retries"});
    return true;
  }
  kueue::backOffAfterTimeout(next_, *policy, now_);
  evict({"PodsReadyTimeout",
         fmt::format("Exceeded the PodsReady timeout {}/{}", facts_.namespaceName.view(), facts_.name)},
        recovering ? "WaitForRecovery" : "WaitForStart");
  return true;
}

void StatusPass::obeyTimeLimit() {
  if (!moves_.isDue(kueue::changedAt(next_, kueue::kAdmitted) + kueue::executionTimeLeft(next_), now_)) return;
  warn({"MaximumExecutionTimeExceeded", fmt::format("The maximum execution time ({}s) exceeded",
                                                    next_["spec"]["maximumExecutionTimeSeconds"].integer())});
  markForDeactivation({"MaximumExecutionTimeExceeded", "exceeding the maximum execution time"});
}

void StatusPass::releaseOnceStopped() {
  if (job_ != nullptr && (job_->hasActivePods() || !job_->stop(in_.workload).empty())) return;
  // For a job of another kind, its own controller gives the quota back.
  if (job_ == nullptr && !next_["metadata"]["ownerReferences"].items().empty()) return;
  const Cause cause = kueue::causeOf(next_, kueue::kEvicted);
  const bool atOnce =
      cause.reason == "Preempted" || cause.reason == "NodeFailures" || cause.reason == kReclaimedPodsNeeded;
  kueue::setCondition(next_, kueue::kRequeued, atOnce, cause, now_);
  kueue::releaseQuota(next_, {"PendingEvaluation", cause.message}, now_);
  // The Workload asks for all that it needs in the write that frees its quota, so that no later Workload passes it.
  syncReclaimablePods();
  if (!dialect::conditionOf(next_, kueue::kPodsReady).isNull()) kueue::syncPodsReady(next_, /*ready=*/false, now_);
  if (cause.reason.ends_with("MaximumExecutionTimeExceeded")) {
    next_.at("status").erase("accumulatedPastExecutionTimeSeconds");
  }
}

}  // namespace

bool needsPodsBack(const LifecycleInput& input) {
  if (input.job == nullptr) return input.facts.chargeGrew;
  const Value& recorded = input.workload["status"]["reclaimablePods"];
  return !recorded.isNull() && kueue::needsPodsBack(recorded, input.job->reclaimablePods(input.workload));
}

Value withNextStatus(const LifecycleInput& input, WorkloadMoves& moves) { return StatusPass(input, moves).run(); }

}  // namespace muster::control::admission
