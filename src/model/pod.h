#pragma once

#include "base/time.h"
#include "model/needs.h"

namespace muster::model {

// A failed pod is simply removed.
enum class PodState {
  Pending,
  // Pending, but not to be placed or counted yet: it has a scheduling gate, or a need that cannot be honoured.
  Gated,
  Bound,
  // Holds its room until it is removed, and no longer counts for its gang.
  Terminating,
  // Holds no room, and still counts towards its gang's minimum.
  Succeeded,
};

struct Pod {
  Symbol namespaceName;
  // Breaks ties. Among a gang's members it gives the rank: "w-2" comes before "w-10".
  std::string name;
  // Null for none.
  std::shared_ptr<const Labels> labels;
  SharedNeeds needs;
  // kNone for another scheduler's pod: it takes room, is never evicted and is charged to no queue.
  GangId gang = kNone;
  // Index of a leaf in the gang's subgroups.
  int subgroup = 0;
  // Within its gang, higher is placed first and evicted last.
  int taskPriority = 0;
  PodState state = PodState::Pending;
  // Where it is bound. For a pending pod, where room was being held for it, as found after a restart.
  Symbol node;
  // The devices under a bound pod's GPU share. The engine chooses where this is empty.
  std::vector<int> gpus;
  Time created = 0;
  // When it was bound.
  Time started = 0;
  // Whether `started` is muster's own record, which is what marks a half-bound gang.
  bool boundByMuster = false;
  // When a terminating pod's grace period ends.
  Time goneBy = 0;
  Duration gracePeriod = 30 * kSecond;
  // The declared limit on its running time.
  Duration timeLimit = kNever;
  bool neverEnds = false;
  bool evictable = true;
  // A drain or a system-critical pod may take it, even if it is not evictable.
  bool drainable = true;
  // It is a DaemonSet's or is system-critical, so only a drain may take it.
  bool essential = false;
  // Whether an owner replaces it once evicted.
  bool recreated = false;
  // The disruption budget that its eviction draws on. A pod under two is not evictable.
  BudgetId budget = kNone;
  // What a bound pod's claims have. The engine fills it in when it binds.
  std::vector<DevicePick> devices;
  // The engine's own, for a member that has no pod yet. No decision names one.
  bool standIn = false;
  // The engine sets this on a pod that it counts as terminating, because the pod's workload is being stopped.
  bool awaitsStop = false;

  bool operator==(const Pod&) const = default;
};

}  // namespace muster::model
