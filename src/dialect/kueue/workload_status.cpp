#include "dialect/kueue/workload_status.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/core/fields.h"
#include "dialect/kueue/workload.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

Value* editCondition(Value& object, std::string_view type) {
  for (Value& condition : object.at("status").at("conditions").editItems()) {
    if (condition["type"].text() == type) return &condition;
  }
  return nullptr;
}

Value pendingCheck(std::string_view name, std::string message, Time now) {
  return Value::object({{"name", name},
                        {"state", "Pending"},
                        {"message", std::move(message)},
                        {"lastTransitionTime", formatTimestamp(now)}});
}

void resetChecks(Value& workload, Time now) {
  if (workload["status"]["admissionChecks"].isNull()) return;
  for (Value& check : workload.at("status").at("admissionChecks").editItems()) {
    const std::string_view state = check["state"].text();
    if (state == "Pending") continue;
    Value reset =
        pendingCheck(check["name"].text(), fmt::format("Reset to Pending after eviction. Previously: {}", state), now);
    if (state == "Retry") reset.add("retryCount", check["retryCount"].integer() + 1);
    check = std::move(reset);
  }
}

void countEviction(Value& workload, std::string_view reason, std::string_view underlying) {
  Value& evictions = workload.at("status").at("schedulingStats").at("evictions");
  for (Value& entry : evictions.editItems()) {
    if (entry["reason"].text() != reason || entry["underlyingCause"].text() != underlying) continue;
    const int64_t count = entry["count"].integer();
    entry.at("count") = count + 1;
    return;
  }
  evictions.push(Value::object({{"reason", reason}, {"underlyingCause", underlying}, {"count", 1}}));
}

}  // namespace

Cause causeOf(const Value& object, std::string_view type) {
  const Value& condition = conditionOf(object, type);
  return {std::string(condition["reason"].text()), std::string(condition["message"].text())};
}

Time changedAt(const Value& object, std::string_view type) {
  return decodeTime(conditionOf(object, type)["lastTransitionTime"], 0);
}

void setCondition(Value& object, std::string_view type, bool status, const Cause& cause, Time now) {
  const std::string_view word = status ? "True" : "False";
  Value* known = editCondition(object, type);
  const bool stays = known != nullptr && (*known)["status"].text() == word;
  if (stays && causeOf(object, type) == cause) return;
  Value condition =
      Value::object({{"type", type},
                     {"status", word},
                     {"reason", cause.reason},
                     {"message", cause.message},
                     {"lastTransitionTime", stays ? (*known)["lastTransitionTime"] : formatTimestamp(now)},
                     {"observedGeneration", object["metadata"]["generation"].integer(1)}});
  if (known != nullptr) {
    *known = std::move(condition);
  } else {
    object.at("status").at("conditions").push(std::move(condition));
  }
}

void removeCondition(Value& object, std::string_view type) {
  if (conditionOf(object, type).isNull()) return;
  Value kept = Value::array();
  for (const Value& condition : object["status"]["conditions"].items()) {
    if (condition["type"].text() != type) kept.push(condition);
  }
  object.at("status").at("conditions") = std::move(kept);
}

bool holdsQuota(const Value& workload) {
  return !workload["status"]["admission"].isNull() && isTrue(workload, kQuotaReserved);
}

bool isActive(const Value& workload) { return workload["spec"]["active"].boolean(true); }

bool isBeingDeactivated(const Value& workload) { return !isActive(workload) || isTrue(workload, kDeactivationTarget); }

bool isDeleted(const Value& object) { return !object["metadata"]["deletionTimestamp"].isNull(); }

void reserveQuota(Value& workload, Value admission, const std::vector<std::string>& checks, Time now) {
  const std::string reason(kQuotaReserved);
  // Tools that show the newest condition take the first of equals, so Admitted is listed first.
  if (conditionOf(workload, kAdmitted).isNull()) syncAdmitted(workload, now);
  setCondition(workload, kQuotaReserved, true,
               {reason, fmt::format("Quota reserved in ClusterQueue {}", admission["clusterQueue"].text())}, now);
  for (const std::string_view past : {kEvicted, kPreempted}) {
    if (!isTrue(workload, past)) continue;
    setCondition(workload, past, false, {reason, "Previously: " + causeOf(workload, past).message}, now);
  }
  workload.at("status").at("admission") = std::move(admission);
  workload.at("status").erase("resourceRequests");
  syncChecks(workload, checks, now);
  syncAdmitted(workload, now);
}

void releaseQuota(Value& workload, const Cause& cause, Time now) {
  workload.at("status").erase("admission");
  workload.at("status").erase("unhealthyNodes");
  syncAdmitted(workload, now);
  setCondition(workload, kQuotaReserved, false, cause, now);
}

void syncAdmitted(Value& workload, Time now) {
  const auto unready = [](const Value& check) { return check["state"].text() != "Ready"; };
  Cause cause{"Admitted", "The workload is admitted"};
  if (!holdsQuota(workload)) {
    cause = {"NoReservation", "The workload has no reservation"};
  } else if (std::ranges::any_of(workload["status"]["admissionChecks"].items(), unready)) {
    cause = {"UnsatisfiedAdmissionChecks", "The workload has not all checks ready"};
  }
  const bool admitted = cause.reason == kAdmitted;
  if (!admitted && isTrue(workload, kAdmitted)) {
    const int64_t ran = std::max<Duration>(0, now - changedAt(workload, kAdmitted)) / kSecond;
    Value& total = workload.at("status").at("accumulatedPastExecutionTimeSeconds");
    total = total.integer() + ran;
  }
  setCondition(workload, kAdmitted, admitted, cause, now);
}

void evict(Value& workload, const Cause& cause, std::string_view underlying, Time now) {
  Cause stated = cause;
  if (cause.reason == "Deactivated" && !underlying.empty()) stated.reason += fmt::format("DueTo{}", underlying);
  setCondition(workload, kEvicted, true, stated, now);
  resetChecks(workload, now);
  workload.at("status").erase("unhealthyNodes");
  countEviction(workload, cause.reason, underlying);
}

void syncPodsReady(Value& workload, bool ready, Time now) {
  const std::string before = causeOf(workload, kPodsReady).reason;
  const bool admitted = isTrue(workload, kAdmitted);
  const bool recovering = before == "WaitForRecovery";
  Cause cause{"WaitForStart", "Not all pods are ready or succeeded"};
  if (admitted && ready) {
    cause = {recovering || before == "Recovered" ? "Recovered" : "Started",
             "All pods reached readiness and the workload is running"};
  } else if (admitted && (recovering || isTrue(workload, kPodsReady))) {
    cause = {"WaitForRecovery", "At least one pod has failed, waiting for recovery"};
  }
  setCondition(workload, kPodsReady, admitted && ready, cause, now);
}

void syncReplacements(Value& workload, bool lacksPods, Time now) {
  if (lacksPods && isTrue(workload, kEvicted)) {
    setCondition(workload, kWaitingForReplacementPods, true, causeOf(workload, kEvicted), now);
  } else if (lacksPods && !isTrue(workload, kWaitingForReplacementPods)) {
    setCondition(workload, kWaitingForReplacementPods, true, {"PodsFailed", "Some Failed pods need replacement"}, now);
  } else if (!lacksPods && isTrue(workload, kWaitingForReplacementPods)) {
    setCondition(workload, kWaitingForReplacementPods, false, {"PodsReady", "No pods need replacement"}, now);
  }
}

void syncChecks(Value& workload, const std::vector<std::string>& checks, Time now) {
  const auto known = workload["status"]["admissionChecks"].items();
  if (checks.empty() && known.empty()) return;
  const auto nameOf = [](const Value& check) { return check["name"].text(); };
  Value wanted = Value::array();
  for (const Value& check : known) {
    if (std::ranges::count(checks, nameOf(check)) > 0) wanted.push(check);
  }
  for (const std::string& name : checks) {
    if (std::ranges::count(known, name, nameOf) == 0) wanted.push(pendingCheck(name, "", now));
  }
  workload.at("status").at("admissionChecks") = std::move(wanted);
  if (checks.empty()) workload.at("status").erase("admissionChecks");
}

std::string describeChecksIn(const Value& workload, std::string_view state) {
  std::string list;
  int count = 0;
  for (const Value& check : workload["status"]["admissionChecks"].items()) {
    if (check["state"].text() != state) continue;
    list += fmt::format("{}\"{}\"", count++ == 0 ? "" : "; ", check["name"].text());
    if (!check["message"].text().empty()) list += fmt::format(" ({})", check["message"].text());
  }
  return count == 0 ? "" : fmt::format("AdmissionCheck{} in {} state: {}", count > 1 ? "s" : "", state, list);
}

Time retryTimeOfChecks(const Value& workload) {
  Time latest = 0;
  for (const Value& check : workload["status"]["admissionChecks"].items()) {
    if (check["state"].text() != "Retry" || check["requeueAfterSeconds"].isNull()) continue;
    latest = std::max(latest, decodeTime(check["lastTransitionTime"], 0) +
                                  decodeSeconds(check["requeueAfterSeconds"], "requeueAfterSeconds", 0));
  }
  return latest;
}

Time requeueTime(const Value& workload) { return decodeTime(workload["status"]["requeueState"]["requeueAt"], 0); }

void markRequeued(Value& workload, Time now) {
  const std::string reason = causeOf(workload, kRequeued).reason;
  Cause cause{"BackoffFinished", "The workload backoff was finished"};
  if (reason.starts_with("Deactivated")) {
    cause = {"Reactivated", "The workload was reactivated"};
  } else if (reason.ends_with("QueueStopped")) {
    const std::string queue = reason.substr(0, reason.find("Stopped"));
    cause = {queue + "Restarted", fmt::format("The {} was restarted after being stopped", queue)};
  }
  setCondition(workload, kRequeued, true, cause, now);
  if (workload["status"]["requeueState"].isNull()) return;
  workload.at("status").at("requeueState").erase("requeueAt");
  if (workload["status"]["requeueState"].members().empty()) workload.at("status").erase("requeueState");
}

void backOffAfterTimeout(Value& workload, const WaitForPodsReady& policy, Time now) {
  const int64_t requeues = workload["status"]["requeueState"]["count"].integer();
  workload.at("status").at("requeueState") =
      Value::object({{"count", requeues + 1}, {"requeueAt", formatTimestamp(now + policy.pauseAfter(requeues))}});
}

Time placeInLine(const Value& workload, const Config& config, Time created) {
  if (!isTrue(workload, kEvicted)) return created;
  const std::string reason = causeOf(workload, kEvicted).reason;
  const bool byEvictionTime = config.waitForPodsReady && config.waitForPodsReady->requeueByEvictionTime;
  const bool toTheBack = reason == "AdmissionCheck" || (reason == "PodsReadyTimeout" && byEvictionTime);
  return toTheBack ? changedAt(workload, kEvicted) : created;
}

Time backInLineAt(const Value& workload) {
  Time latest = 0;
  for (const std::string_view type : {kEvicted, kRequeued}) {
    if (isTrue(workload, type)) latest = std::max(latest, changedAt(workload, type));
  }
  return latest;
}

Duration executionTimeLeft(const Value& workload) {
  const Duration spent = decodeSeconds(workload["status"]["accumulatedPastExecutionTimeSeconds"], "the time spent", 0);
  const Duration limit =
      decodeSeconds(workload["spec"]["maximumExecutionTimeSeconds"], "maximumExecutionTimeSeconds", kNever);
  return limit == kNever ? kNever : std::max<Duration>(0, limit - spent);
}

bool needsPodsBack(const Value& recorded, const Value& current) {
  return std::ranges::any_of(recorded.items(), [&](const Value& podSet) {
    return entryNamed(current, podSet["name"].text("main"))["count"].integer() < podSet["count"].integer();
  });
}

Cause preemptionCause(const model::Eviction& eviction, std::string_view claimant) {
  using enum model::EvictionCause;
  if (eviction.cause == Drained) return {"NodeDrain", "Requeued, since one of its nodes is being drained"};
  // Kueue's own reasons all say that the claimant is a Workload of the same queue or cohort.
  if (claimant.empty() || eviction.cause == SpareNeeded)
    return {std::string(model::nameOf(eviction.cause)), eviction.message};
  const auto worded = [&](std::string reason, std::string_view why) {
    return Cause{std::move(reason), fmt::format("Preempted to accommodate workload {} due to {}", claimant, why)};
  };
  switch (eviction.cause) {
    case Reclaimed:
      return worded("InCohortReclamation", "reclamation within the cohort");
    case ReclaimedWhileBorrowing:
      return worded("InCohortReclaimWhileBorrowing", "reclamation within the cohort while borrowing");
    case FairSharing:
      return worded("InCohortFairSharing", "Fair Sharing within the cohort");
    default:
      return worded("InClusterQueue", "prioritization in the ClusterQueue");
  }
}

Cause inKueuesWords(Cause cause, const model::Workload& workload) {
  if (cause.reason != "NoMatchingFlavor" && cause.reason != "ExceedsMaxQuota" && cause.reason != "WaitingForQuota")
    return cause;
  const std::string whom = workload.podSets.size() == 1 ? "pod set " + workload.podSets[0].name.str() : "its pod sets";
  return {cause.reason, fmt::format("couldn't assign flavors to {}: {}", whom, cause.message)};
}

std::string_view reasonFor(model::WaitReason reason) {
  using enum model::WaitReason;
  switch (reason) {
    case None:
      break;
    case Queue:
      return "Misconfigured";
    case NoMatchingFlavor:
      return "NoMatchingFlavor";
    case ExceedsMaxQuota:
      return "ExceedsMaxQuota";
    case Quota:
      return "WaitingForQuota";
    case Placement:
      return "TopologyPlacementFailed";
    case Victims:
      return "WaitingForPreemptedWorkloads";
    case Order:
      return "PendingEvaluation";
    case Blocked:
      return "WaitingForPodsReady";
  }
  return {};
}

void setAnnotation(Value& object, std::string_view key, std::string_view text) {
  if (object["metadata"]["annotations"][key].text() == text) return;
  Value& annotations = object.at("metadata").at("annotations");
  if (text.empty()) return annotations.erase(key);
  annotations.at(key) = text;
}

}  // namespace muster::dialect::kueue
