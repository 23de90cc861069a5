#pragma once

#include "engine/workload/workloads.h"

namespace muster::engine {

// What an eviction is for decides which pods may refuse it.
// One for a drain or to heal the gang is for its own good, or is the operator's wish, so the brake does not count it.
enum class Urgency { Ordinary, Critical, Drain };

// Every eviction passes through here, so that disruption budgets and the brake hold whoever asks.
class EvictionGate {
 public:
  EvictionGate(Cluster& cluster, Workloads& workloads) : cluster_(cluster), workloads_(workloads) {}

  // These are for a pod that has a seat.
  bool isEvictable(const PodRecord& pod, Urgency urgency) const;
  bool hasBudget(const PodRecord& pod) const;
  // Evicts the pod in the journal, if it is evictable and its budget allows that.
  bool take(PodId id, Urgency urgency);

  // Says whether the brake lets no eviction of that kind begin.
  bool isShut(bool forGuarantee) const {
    return forGuarantee ? cluster_.brake.isOnForGuarantees() : cluster_.brake.isOn();
  }
  // Evicts the pods for good, and adds that to the decisions. A trial must have taken them all. Binds and admissions of
  // the current batch are recalled instead.
  void evict(model::Eviction eviction, std::span<const PodId> pods);
  // Takes back one of the batch's decisions to evict for a claimant, if it can.
  bool takeBack(size_t index);
  void noteSetback(GangRecord& gang) const;
  // Evicts the pods for no claimant. It returns false, and changes nothing, if a pod, a budget or the brake forbids
  // that.
  bool release(model::Eviction eviction, std::span<const PodId> pods);
  // Evicts the pods that still run a while after their workload has lost its grant.
  void evictLeftovers();

 private:
  int64_t chargeBrake(const model::Eviction& eviction);

  Cluster& cluster_;
  Workloads& workloads_;
  // This is when each of the batch's victims was last evicted before it.
  HashMap<GangId, std::optional<Time>> evictedBefore_;
};

// The pods that an eviction of the current batch stops.
std::vector<PodId> podsOf(const Cluster& cluster, const model::Eviction& eviction);
// The gang's running pods, in the order of their ids.
std::vector<PodId> runningPods(const Cluster& cluster, GangId gang);

}  // namespace muster::engine
