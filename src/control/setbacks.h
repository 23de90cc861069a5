#pragma once

#include "control/blame.h"
#include "control/owners.h"
#include "control/topologies.h"

namespace muster::control {

// Whether the node went down under the pod, or refused it. News of that comes late, often after its peers have failed
// for want of it. The node is null if it is gone.
bool wentDownWithNode(const dialect::Pod& pod, const model::Node* node);

// Reads the ends of pods: which gang is about to restart, which node it should avoid, and which node may be at fault.
class Setbacks {
 public:
  Setbacks(TimedEngine& engine, const Topologies& topologies) : engine_(engine), topologies_(topologies) {}

  // The pods that have just stopped running or terminating, before their groups or the engine are told.
  void note(std::vector<TrackedPod*> stopped, Time now);
  // An owner that has ended, or is gone if the object is null, replaces no pod.
  void observeOwner(const ObjectRef& ref, const manifest::Value& object);
  // The groups that need no longer outlive their members.
  std::vector<GroupHandle> takeExpired(Time now);

  Blame blame;

 private:
  void noteFailure(TrackedPod& record, Time now);
  void reconsiderCause(TrackedPod& record, Time now);
  bool lostWithNode(const TrackedPod& record, Time now) const;
  bool followsEarlierLoss(const TrackedPod& record, Time now) const;
  void beginSetback(TrackedPod& record, Time now);

  TimedEngine& engine_;
  const Topologies& topologies_;
  struct Kept {
    Time until = 0;
    GroupHandle group;
    OwnerKey job;
  };
  // The earliest first.
  std::deque<Kept> kept_;
  HashMap<OwnerKey, GroupHandle> byJob_;
};

}  // namespace muster::control
