#pragma once

#include "control/admission/workload_index.h"
#include "dialect/kueue/past_use.h"

namespace muster::control::admission {

// Admission fair sharing: within a ClusterQueue that asks for it, the LocalQueue that has used least goes first.
class LocalQueueUsage {
 public:
  LocalQueueUsage(TimedEngine& engine, const kueue::Catalog& catalog, WorkloadIndex& index)
      : engine_(engine), catalog_(catalog), index_(index) {}

  void noteAdmission(const TrackedWorkload& tracked);
  // Gives each Workload its precedence. Call it after any look at a Workload, and at next().
  void update(Time now);
  Time next() const { return next_; }
  // This is for a LocalQueue's status.fairSharing, and is null if its use is not followed.
  manifest::Value statusOf(const WorkloadKey& localQueue) const;

 private:
  void rank(const WorkloadKey& key, const kueue::FadingUse& use, std::vector<TrackedWorkload*>& workloads);

  TimedEngine& engine_;
  const kueue::Catalog& catalog_;
  WorkloadIndex& index_;
  std::map<WorkloadKey, kueue::FadingUse> uses_;
  Time next_ = kNever;
};

}  // namespace muster::control::admission
