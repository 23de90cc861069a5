// The rules that reserve, evict, requeue and deactivate a Workload.
#include <fmt/core.h>

#include <algorithm>

#include "control/admission/turn.h"
#include "control/brakes.h"
#include "dialect/core/fields.h"

namespace muster::control::admission {

using kueue::Cause;
using manifest::Value;

// If not, the entry gets a turn then.
bool Turn::isDue(Time time) {
  if (time > now_) desk_.entries.touchAt(time, entry_);
  return time <= now_;
}

void Turn::evict(Value& next, const Cause& cause, std::string_view underlying) {
  kueue::evict(next, cause, underlying, now_);
  if (!kueue::holdsQuota(next)) return;
  eviction_ = cause.reason;
  announce({"EvictedDueTo" + kueue::causeOf(next, kueue::kEvicted).reason, cause.message});
}

void Turn::deactivate(Value& next) {
  entry_.grant.reset();
  const Cause target = kueue::causeOf(next, kueue::kDeactivationTarget);
  const bool evictedAlready =
      dialect::isTrue(next, kueue::kEvicted) &&
      (target.reason.empty() || kueue::causeOf(next, kueue::kEvicted).reason.starts_with("Deactivated"));
  if (!evictedAlready) {
    evict(next,
          {"Deactivated", "The workload is deactivated" + (target.reason.empty() ? "" : " due to " + target.message)},
          target.reason);
  }
  kueue::removeCondition(next, kueue::kDeactivationTarget);
  next.at("status").erase("requeueState");
}

void Turn::requeue(Value& next) {
  if (dialect::conditionOf(next, kueue::kRequeued)["status"].text() != "False") return;
  const std::string reason = kueue::causeOf(next, kueue::kRequeued).reason;
  Cause cause{"BackoffFinished", "The workload backoff was finished"};
  if (reason.starts_with("Deactivated")) {
    cause = {"Reactivated", "The workload was reactivated"};
  } else if (reason.ends_with("QueueStopped")) {
    if (entry_.hold.reason == "Suspended") return;
    const std::string queue = reason.substr(0, reason.find("Stopped"));
    cause = {queue + "Restarted", fmt::format("The {} was restarted after being stopped", queue)};
  }
  if (!isDue(kueue::requeueTime(next))) return;
  kueue::setCondition(next, kueue::kRequeued, true, cause, now_);
  if (next["status"]["requeueState"].isNull()) return;
  next.at("status").at("requeueState").erase("requeueAt");
  if (next["status"]["requeueState"].members().empty()) next.at("status").erase("requeueState");
}

void Turn::reserve(Value& next) {
  // The grant was for the Workload as it stood at its last turn.
  const bool changed = entry_.generation != next["metadata"]["generation"].integer() ||
                       kueue::clusterQueueId(entry_.clusterQueue.view()) != described_.queue;
  if (changed || !entry_.hold.reason.empty()) entry_.grant.reset();
  if (!entry_.grant) return;
  if (entry_.preemption) {
    // It was chosen as a victim before it ever ran, so it just goes back in line.
    entry_.grant.reset();
    entry_.preemption.reset();
    return;
  }
  const std::string_view queue = entry_.clusterQueue.view();
  Value admission = kueue::encodeAdmission(queue, described_.podSets, *entry_.grant);
  const std::vector<std::string> checks = catalogue_.checksFor(admission);
  kueue::reserveQuota(next, std::move(admission), checks, now_);
  const Time since =
      dialect::isTrue(workload_, kueue::kRequeued) ? kueue::changedAt(workload_, kueue::kRequeued) : entry_.created;
  announce({"QuotaReserved", fmt::format("Quota reserved in ClusterQueue {}, wait time since queued was {}s", queue,
                                         std::max<Duration>(0, now_ - since) / kSecond)});
  if (dialect::isTrue(next, kueue::kAdmitted)) {
    announce({"Admitted", fmt::format("Admitted by ClusterQueue {}, wait time since reservation was 0s", queue)});
  }
}

void Turn::superviseReservation(Value& next) {
  if (dialect::isTrue(next, kueue::kEvicted) || dialect::isTrue(next, kueue::kDeactivationTarget)) return;
  if (entry_.preemption) {
    kueue::setCondition(next, kueue::kPreempted, true, *entry_.preemption, now_);
    announce({"Preempted", entry_.preemption->message});
    return evict(next, {"Preempted", entry_.preemption->message});
  }
  if (obeyQueues(next) || obeyChecks(next) || !dialect::isTrue(next, kueue::kAdmitted)) return;
  if (!obeyPodsReady(next)) obeyTimeLimit(next);
}

bool Turn::obeyQueues(Value& next) {
  using enum kueue::StopPolicy;
  const std::string name(next["status"]["admission"]["clusterQueue"].text());
  const std::string localName(next["spec"]["queueName"].text());
  const ListedQueue* queue = findByName(catalogue_.clusterQueues, name);
  const ListedLocalQueue* local = catalogue_.localQueue(entry_.namespaceName, localName);
  if (dialect::isTrue(next, kueue::kAdmitted)) {
    if (local != nullptr && local->spec.stop == HoldAndDrain) {
      evict(next, {"LocalQueueStopped", "The LocalQueue is stopped"});
    } else if (queue != nullptr && queue->spec.stop == HoldAndDrain) {
      evict(next, {"ClusterQueueStopped", "The ClusterQueue is stopped"});
    }
    return dialect::isTrue(next, kueue::kEvicted);
  }
  Cause cause;
  if (queue == nullptr || isDeleted(queue->object)) {
    cause = {"Misconfigured", fmt::format("ClusterQueue {} is terminating or missing", name)};
  } else if (local == nullptr) {
    cause = {"Misconfigured", fmt::format("LocalQueue {} is terminating or missing", localName)};
  } else if (local->spec.stop != None || queue->spec.stop != None) {
    cause = {"Suspended", local->spec.stop != None ? fmt::format("LocalQueue {} is stopped", localName)
                                                   : fmt::format("ClusterQueue {} is stopped", name)};
  } else {
    return false;
  }
  kueue::releaseQuota(next, cause, now_);
  // What the checks found held for that reservation only.
  next.at("status").erase("admissionChecks");
  return true;
}

bool Turn::obeyChecks(Value& next) {
  const bool admitted = dialect::isTrue(next, kueue::kAdmitted);
  const ListedQueue* queue = findByName(catalogue_.clusterQueues, next["status"]["admission"]["clusterQueue"].text());
  if (!admitted && queue != nullptr && queue->problem.empty()) {
    kueue::syncChecks(next, catalogue_.checksFor(next["status"]["admission"]), now_);
  }
  if (const std::string rejected = kueue::describeChecksIn(next, "Rejected"); !rejected.empty()) {
    kueue::setCondition(next, kueue::kDeactivationTarget, true, {"AdmissionCheck", rejected}, now_);
    announce({"AdmissionCheckRejected", "Deactivated due to " + rejected}, true);
    return true;
  }
  if (const std::string retried = kueue::describeChecksIn(next, "Retry"); !retried.empty()) {
    const Time at = kueue::retryTimeOfChecks(next);
    if (at > now_) next.at("status").at("requeueState").at("requeueAt") = formatTimestamp(at);
    evict(next, {"AdmissionCheck", "Evicted due to " + retried});
    return true;
  }
  if (admitted) return false;
  kueue::syncAdmitted(next, now_);
  if (!dialect::isTrue(next, kueue::kAdmitted)) return false;
  announce({"Admitted", fmt::format("Admitted by ClusterQueue {}, wait time since reservation was {}s",
                                    next["status"]["admission"]["clusterQueue"].text(),
                                    (now_ - kueue::changedAt(next, kueue::kQuotaReserved)) / kSecond)});
  return false;
}

bool Turn::obeyPodsReady(Value& next) {
  const auto& policy = catalogue_.config().waitForPodsReady;
  const Brakes& brakes = desk_.context.brakes;
  if (!policy || dialect::isTrue(next, kueue::kPodsReady) || brakes.pause() != Pause::None) return false;
  const int64_t requeues = next["status"]["requeueState"]["count"].integer();
  const bool recovering = kueue::causeOf(next, kueue::kPodsReady).reason == "WaitForRecovery";
  // Its pods could not be bound during a pause, so the time starts again after one.
  const Time since =
      std::max(kueue::changedAt(next, recovering ? kueue::kPodsReady : kueue::kAdmitted), brakes.resumedAt());
  const Time deadline = since + (recovering ? policy->recoveryTimeout : policy->timeout);
  if (deadline >= kNever || !isDue(deadline)) return false;
  if (policy->backoffLimitCount && requeues >= *policy->backoffLimitCount) {
    kueue::setCondition(next, kueue::kDeactivationTarget, true,
                        {"RequeuingLimitExceeded", "exceeding the maximum number of re-queuing retries"}, now_);
    return true;
  }
  Duration pause = policy->backoffBase;
  for (int64_t doubling = 0; doubling < requeues && pause > 0 && pause < policy->backoffMax; ++doubling) pause *= 2;
  next.at("status").at("requeueState") = Value::object(
      {{"count", requeues + 1}, {"requeueAt", formatTimestamp(now_ + std::min(pause, policy->backoffMax))}});
  evict(next,
        {"PodsReadyTimeout",
         fmt::format("Exceeded the PodsReady timeout {}/{}", entry_.namespaceName.view(), entry_.name)},
        recovering ? "WaitForRecovery" : "WaitForStart");
  return true;
}

void Turn::obeyTimeLimit(Value& next) {
  const Value& seconds = next["spec"]["maximumExecutionTimeSeconds"];
  if (seconds.isNull()) return;
  const Duration limit = dialect::decodeSeconds(seconds, "maximumExecutionTimeSeconds", kNever);
  const Duration spent =
      dialect::decodeSeconds(next["status"]["accumulatedPastExecutionTimeSeconds"], "the time spent", 0);
  if (!isDue(kueue::changedAt(next, kueue::kAdmitted) + limit - spent)) return;
  announce({"MaximumExecutionTimeExceeded", fmt::format("The maximum execution time ({}s) exceeded", limit / kSecond)},
           true);
  kueue::setCondition(next, kueue::kDeactivationTarget, true,
                      {"MaximumExecutionTimeExceeded", "exceeding the maximum execution time"}, now_);
}

// For a job of another kind, its own controller gives the quota back.
void Turn::releaseOnceStopped(Value& next) {
  if (!dialect::isTrue(next, kueue::kEvicted)) return;
  const bool ownerless = workload_["metadata"]["ownerReferences"].items().empty();
  if (job_ ? job_->hasActivePods() || !job_->stop(workload_).empty() : !ownerless) {
    return;
  }
  // Whoever acts on an eviction must get to see it while the quota is held.
  if (!dialect::isTrue(workload_, kueue::kEvicted)) return;
  const Cause cause = kueue::causeOf(next, kueue::kEvicted);
  kueue::setCondition(next, kueue::kRequeued, cause.reason == "Preempted" || cause.reason == "NodeFailures", cause,
                      now_);
  kueue::releaseQuota(next, {"PendingEvaluation", cause.message}, now_);
  if (!dialect::conditionOf(next, kueue::kPodsReady).isNull()) kueue::syncPodsReady(next, false, now_);
  if (cause.reason.ends_with("MaximumExecutionTimeExceeded"))
    next.at("status").erase("accumulatedPastExecutionTimeSeconds");
}

}  // namespace muster::control::admission
