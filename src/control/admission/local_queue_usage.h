#pragma once

#include "control/admission/workload_index.h"

namespace muster::control::admission {

// Admission fair sharing: within a ClusterQueue that asks for it, the LocalQueue that has used least goes first.
class LocalQueueUsage {
 public:
  // These count cores, bytes and devices.
  using WholeUnits = std::map<std::string, double>;

  LocalQueueUsage(TimedEngine& engine, const kueue::Catalog& catalog, WorkloadIndex& index)
      : engine_(engine), catalog_(catalog), index_(index) {}

  void noteAdmission(const TrackedWorkload& tracked);
  // Gives each Workload its precedence. Call it after any look at a Workload, and at next().
  void update(Time now);
  Time next() const { return next_; }
  // This is for a LocalQueue's status.fairSharing, and is null if its use is not followed.
  manifest::Value statusOf(const WorkloadKey& localQueue) const;

 private:
  struct Averages {
    // These are a moving average of what it holds, and what it has held since `asOf`.
    WholeUnits average;
    WholeUnits held;
    Time asOf = 0;
    // This is the average at the last sample, plus the penalties of admissions since.
    WholeUnits sampled;
    Time sampledAt = 0;
  };

  Averages* recordFor(const TrackedWorkload& tracked, Time now);
  WholeUnits demandOf(const TrackedWorkload& tracked, double factor) const;
  double fadeIn(Duration elapsed) const;
  double weigh(const WholeUnits& amounts) const;
  void rank(const WorkloadKey& key, const Averages& record, std::vector<TrackedWorkload*>& workloads);

  TimedEngine& engine_;
  const kueue::Catalog& catalog_;
  WorkloadIndex& index_;
  std::map<WorkloadKey, Averages> records_;
  Time next_ = kNever;
};

}  // namespace muster::control::admission
