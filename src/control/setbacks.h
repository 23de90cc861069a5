#pragma once

#include "control/blame.h"
#include "control/owners.h"
#include "control/topologies.h"

namespace muster::control {

// This tells from the ends of pods which gang is about to restart, which node it should avoid, and which node may be at
// fault.
class Setbacks {
 public:
  Setbacks(TimedEngine& engine, const Topologies& topologies) : engine_(engine), topologies_(topologies) {}

  // These pods have just stopped running or terminating. Call this before their groups or the engine are told.
  void note(std::vector<TrackedPod*> stopped, Time now);
  // An owner that has ended, or is gone if the object is null, replaces no pod.
  void observeOwner(const ObjectRef& ref, const manifest::Value& object);
  // These groups need no longer outlive their members.
  std::vector<GroupHandle> takeExpired(Time now);

  // Each of these pods has failed by itself since the last call, before any other of its gang that is known.
  std::vector<PodHandle> takeFirstToFail() { return std::exchange(firstToFail_, {}); }

  Blame blame;

 private:
  void noteFailure(TrackedPod& record, Time now);
  void reconsiderCause(TrackedPod& record, Time now);
  bool lostWithNode(const TrackedPod& record, Time now) const;
  bool followsEarlierLoss(const TrackedPod& record, Time now) const;
  void beginSetback(TrackedPod& record, Time now);

  TimedEngine& engine_;
  const Topologies& topologies_;
  struct KeptGroup {
    Time until = 0;
    GroupHandle group;
    OwnerKey job;
  };
  // The earliest comes first.
  std::deque<KeptGroup> kept_;
  HashMap<OwnerKey, GroupHandle> byJob_;
  std::vector<PodHandle> firstToFail_;
};

}  // namespace muster::control
