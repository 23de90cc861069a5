#pragma once

#include <string>
#include <vector>

#include "base/time.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/config.h"
#include "manifest/value.h"
#include "model/decisions.h"

// The steps of a Workload's life, as changes to its status. Each takes the whole object, in v1beta2.
namespace muster::dialect::kueue {

inline constexpr std::string_view kQuotaReserved = "QuotaReserved";
inline constexpr std::string_view kAdmitted = "Admitted";
inline constexpr std::string_view kPodsReady = "PodsReady";
inline constexpr std::string_view kEvicted = "Evicted";
inline constexpr std::string_view kPreempted = "Preempted";
inline constexpr std::string_view kRequeued = "Requeued";
inline constexpr std::string_view kDeactivationTarget = "DeactivationTarget";
inline constexpr std::string_view kWaitingForReplacementPods = "WaitingForReplacementPods";
inline constexpr std::string_view kFinished = "Finished";

// Why a condition is as it is.
struct Cause {
  std::string reason;
  std::string message;

  bool operator==(const Cause&) const = default;
};

// These work on any object with status.conditions.
Cause causeOf(const manifest::Value& object, std::string_view type);
Time changedAt(const manifest::Value& object, std::string_view type);
void setCondition(manifest::Value& object, std::string_view type, bool status, const Cause& cause, Time now);
void removeCondition(manifest::Value& object, std::string_view type);

// Empty text removes the annotation.
void setAnnotation(manifest::Value& object, std::string_view key, std::string_view text);
bool isDeleted(const manifest::Value& object);

bool holdsQuota(const manifest::Value& workload);
bool isActive(const manifest::Value& workload);
// This also holds for a Workload that is marked to be deactivated.
bool isBeingDeactivated(const manifest::Value& workload);

// Also admits it, unless there are checks to wait for.
void reserveQuota(manifest::Value& workload, manifest::Value admission, const std::vector<std::string>& checks,
                  Time now);
void releaseQuota(manifest::Value& workload, const Cause& cause, Time now);
// Brings Admitted in line with the reservation and the checks.
void syncAdmitted(manifest::Value& workload, Time now);
// The quota stays held until releaseQuota(). `underlying` tells more than the reason: "WaitForStart".
void evict(manifest::Value& workload, const Cause& cause, std::string_view underlying, Time now);
// Admission counts as the start of its pods' time.
void syncPodsReady(manifest::Value& workload, bool ready, Time now);

// A pod group lacks pods, or has them all again.
void syncReplacements(manifest::Value& workload, bool lacksPods, Time now);
// Keeps an entry for exactly these checks.
void syncChecks(manifest::Value& workload, const std::vector<std::string>& checks, Time now);
// `AdmissionCheck in Retry state: "a" (why)`, or empty if none is in that state.
std::string describeChecksIn(const manifest::Value& workload, std::string_view state);
// When the last of the checks that ask for a retry lets it back in line; 0 if none names a delay.
Time retryTimeOfChecks(const manifest::Value& workload);

// The result is 0 if the Workload has no such time.
Time requeueTime(const manifest::Value& workload);
// Marks a Workload that has given its quota back as in line again.
void markRequeued(manifest::Value& workload, Time now);
// Counts a timeout of its pods' readiness, and sets the time at which it goes back in line.
void backOffAfterTimeout(manifest::Value& workload, const WaitForPodsReady& policy, Time now);
// After some evictions it goes to the back of the line. Otherwise its age gives its place.
Time placeInLine(const manifest::Value& workload, const Config& config, Time created);
// This is when it was last evicted or put back in line, or 0. Once it is admitted again, only the first such time
// stays.
Time backInLineAt(const manifest::Value& workload);
// This is what remains of spec.maximumExecutionTimeSeconds when it is next admitted, or kNever.
Duration executionTimeLeft(const manifest::Value& workload);

// Both are lists like status.reclaimablePods. The result is true if any pod set has fewer such pods now.
bool needsPodsBack(const manifest::Value& recorded, const manifest::Value& current);

// This gives the Preempted condition. The claimant is "NAMESPACE/NAME of ClusterQueue NAME", or empty if no Workload.
Cause preemptionCause(const model::Eviction& eviction, std::string_view claimant);
// A message about flavors and their quota begins as Kueue's does, which tools look for.
Cause inKueuesWords(Cause cause, const model::Workload& workload);
// This gives the reason of a QuotaReserved condition that is false.
std::string_view reasonFor(model::WaitReason reason);

}  // namespace muster::dialect::kueue
