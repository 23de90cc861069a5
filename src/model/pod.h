#pragma once

#include "base/time.h"
#include "model/needs.h"

namespace muster::model {

// A failed pod is simply removed.
//
//   Gated ◄──► Pending ───► Bound ───► Terminating ───► (removed)
//                             └──────► Succeeded
enum class PodState {
  Pending,
  // The pod is not to be placed or counted yet: it has a scheduling gate, or a need that cannot be honoured.
  Gated,
  Bound,
  // The pod holds its room until it is removed, and no longer counts for its gang.
  Terminating,
  // The pod holds no room, and still counts towards its gang's minimum.
  Succeeded,
};

struct Pod {
  Symbol namespaceName;
  // The name breaks ties. Among a gang's members it gives the rank: "w-2" comes before "w-10".
  std::string name;
  // This is null for a pod without labels.
  std::shared_ptr<const Labels> labels;
  SharedNeeds needs;
  // This is kNone for another scheduler's pod, which takes room, is never evicted and is charged to no queue.
  GangId gang = kNone;
  // This is the index of a leaf in the gang's subgroups.
  int subgroup = 0;
  // Within a gang, the higher is placed first and evicted last.
  int taskPriority = 0;
  PodState state = PodState::Pending;
  // The pod is bound here. For a pending pod, room was being held here before a restart.
  Symbol node;
  // These are the devices under a bound pod's GPU share. The engine chooses where this is empty.
  std::vector<int> gpus;
  Time created = 0;
  // The pod was bound at this time.
  Time started = 0;
  // `started` is muster's own record, which is what marks a half-bound gang.
  bool boundByMuster = false;
  // A terminating pod's grace period ends at this time.
  Time goneBy = 0;
  Duration gracePeriod = 30 * kSecond;
  // This is the declared limit on the pod's running time.
  Duration timeLimit = kNever;
  bool neverEnds = false;
  bool evictable = true;
  // A drain or a system-critical pod may take the pod, even if it is not evictable.
  bool drainable = true;
  // Another scheduler has cleared room for the pod on its node, and has yet to bind it.
  bool onlyNominated = false;
  // The pod is a DaemonSet's or is system-critical, so only a drain may take it.
  bool essential = false;
  // An owner replaces the pod once it is evicted.
  bool recreated = false;
  // The pod's eviction draws on this disruption budget. A pod under two is not evictable.
  BudgetId budget = kNone;
  // A bound pod's claims have these. The engine fills them in when it binds.
  std::vector<DevicePick> devices;
  // The engine sets this on its own pods, for members that have none yet. No decision names one.
  bool standIn = false;
  // The engine sets this on a pod that it counts as terminating, because the pod's workload is being stopped.
  bool awaitsStop = false;

  bool operator==(const Pod&) const = default;
};

}  // namespace muster::model
