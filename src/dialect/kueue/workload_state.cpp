#include "dialect/kueue/workload_state.h"

#include <fmt/core.h>

#include "dialect/core/fields.h"
#include "dialect/core/job_annotations.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/ownership.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

WorkloadState stateOf(const Value& workload, const Cause& obstacle) {
  using enum WorkloadState;
  if (workload.isNull()) return Missing;
  if (isTrue(workload, kFinished)) return Finished;
  if (holdsQuota(workload)) {
    if (isTrue(workload, kEvicted)) return Evicting;
    return isTrue(workload, kAdmitted) ? Admitted : Reserved;
  }
  if (!isActive(workload)) return Inactive;
  return obstacle.reason.empty() ? Pending : Blocked;
}

// This says why a Workload without quota may not ask for any. It has no reason if the Workload may.
Cause findObstacle(const LifecycleInput& input, WorkloadAssessment& found) {
  const Value& workload = input.workload;
  Cause shown = causeOf(workload, kQuotaReserved);
  const Cause evicted = causeOf(workload, kEvicted);
  if (input.custodian == Custodian::OutsideSelector) {
    return {"PendingEvaluation", "its namespace is outside --namespace-selector"};
  }
  if (input.custodian == Custodian::Kueue) {
    return {"PendingEvaluation",
            shown.message.empty() ? "its Workload has no quota, and no reason yet" : shown.message};
  }
  if (isBeingDeactivated(workload)) {
    return {"Deactivated", evicted.reason.starts_with("Deactivated") ? evicted.message : "The workload is deactivated"};
  }
  if (isDeleted(workload) || jobLeaves(input)) return {"Misconfigured", "it is being deleted"};
  if (lacksPods(input)) {
    return {"PendingEvaluation", fmt::format("{}{}its pod group waits for replacement pods", evicted.message,
                                             evicted.message.empty() ? "" : "; ")};
  }
  if (input.facts.retirement) return {"PendingEvaluation", input.facts.retirement->message};
  if (input.job == nullptr && input.facts.grows.empty() && ownedByQueuedKind(workload, input.catalog.config())) {
    return {"Misconfigured", "the job that owns it is not in this queue, or does not exist"};
  }
  if (input.job == nullptr && needsKueue(workload, input.catalog.config()))
    return {"Misconfigured", whyKueueIsNeeded(workload)};
  if (!input.facts.malformed.empty()) return {"Misconfigured", input.facts.malformed};
  if (!workload["spec"]["preemptionGates"].items().empty())
    return {"Misconfigured", "spec.preemptionGates is not supported"};
  const std::string unsupported = unsupportedAnnotation(input.job != nullptr ? input.job->objects()[0] : workload);
  if (!unsupported.empty()) return {"Misconfigured", unsupported};
  if (shown.reason == "OnHold") return shown;
  Cause ofQueue = input.catalog.obstacleIn(input.facts.namespaceName, workload["spec"]["queueName"].text());
  if (!ofQueue.reason.empty()) return ofQueue;
  const std::string_view gates = workload["metadata"]["annotations"][kGatedByAnnotation].text();
  if (!gates.empty()) return {"AdmissionGated", fmt::format("Admission is gated by: {}", gates)};
  if (input.job != nullptr) {
    std::string wait =
        waitForPredecessors(input.job->annotation(kAfterAnnotation), input.job->annotation(kAfterProblemAnnotation));
    if (!wait.empty()) return {"AdmissionGated", std::move(wait)};
  }
  if (const Time at = requeueTime(workload); !found.isDue(at, input.now)) {
    return {"PendingEvaluation", fmt::format("{}; back in line at {}", evicted.message, formatTimestamp(at))};
  }
  if (input.job != nullptr && input.job->outcome(workload)) return {"PendingEvaluation", "its job has ended"};
  return found.obstacle;
}

}  // namespace

std::string_view queueOf(const QueuedJob& job, const WorkloadFacts& facts) {
  const std::string_view named = job.label(kQueueLabel);
  return named.empty() && facts.defaulted ? kDefaultQueue : named;
}

bool awaitsReplacements(const Value& workload) {
  return isGroupWorkload(workload) && workload["metadata"]["ownerReferences"].items().empty() &&
         (isTrue(workload, kEvicted) || isTrue(workload, kWaitingForReplacementPods));
}

bool jobLeaves(const LifecycleInput& input) {
  if (isOfService(input.workload)) return false;
  return (input.job != nullptr ? input.job->deleted() : input.facts.notes.jobGone) &&
         !awaitsReplacements(input.workload);
}

bool lacksPods(const LifecycleInput& input) {
  // Its service makes them at once, or only once others run.
  if (isOfService(input.workload)) return false;
  if (input.job == nullptr) return awaitsReplacements(input.workload);
  return input.job->lacksPods(input.workload);
}

bool needsPodsBack(const LifecycleInput& input) {
  if (input.job == nullptr) return input.facts.chargeGrew;
  const Value& recorded = input.workload["status"]["reclaimablePods"];
  return !recorded.isNull() && !input.job->resizes(input.workload) &&
         needsPodsBack(recorded, input.job->reclaimablePods(input.workload));
}

void readState(const LifecycleInput& input, WorkloadAssessment& found) {
  const Value& workload = input.workload;
  found.state = stateOf(workload, found.obstacle);
  if (input.job != nullptr && !input.facts.conflict.empty()) {
    found.obstacle = {"Misconfigured", input.facts.conflict};
    if (!input.job->deleted() && !input.job->outcome(workload))
      found.problem = {"WorkloadNameConflict", input.facts.conflict};
  }
  if (found.state == WorkloadState::Missing || found.state == WorkloadState::Finished) return;
  if (!holdsQuota(workload)) {
    found.obstacle = findObstacle(input, found);
    found.state = stateOf(workload, found.obstacle);
    return;
  }
  found.stopping = found.state == WorkloadState::Evicting || isDeleted(workload) || jobLeaves(input) ||
                   isBeingDeactivated(workload) || (input.job != nullptr && input.job->outcome(workload));
  if (input.custodian == Custodian::Muster) found.stopping |= input.facts.preemption || needsPodsBack(input);
}

void explainState(const Value& workload, WorkloadAssessment& found) {
  using enum WorkloadState;
  if (found.state == Pending && !found.obstacle.reason.empty()) found.state = Blocked;
  if (found.state == Finished) found.obstacle = causeOf(workload, kFinished);
  if (found.state == Evicting) found.obstacle = causeOf(workload, kEvicted);
  if (found.state == Reserved) {
    found.obstacle = {"UnsatisfiedAdmissionChecks",
                      "it has quota, and waits for " + describeChecksIn(workload, "Pending")};
  }
}

}  // namespace muster::dialect::kueue
