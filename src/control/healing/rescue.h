#pragma once

#include "control/evictions.h"
#include "control/reconciler.h"
#include "dialect/owners/recovery.h"

namespace muster::control {

class FaultLog;

// These members cannot go on where they are.
struct Casualties {
  GroupHandle group;
  // The first is the one to name.
  std::vector<PodHandle> pods;
  // This reads on from that pod's name and node: "cannot pull its image".
  std::string cause;
  Time since = 0;

  std::set<Symbol> nodes() const;
};

// Stops as little of a gang as will get it going again. Call its methods just before the engine decides.
class Rescue {
 public:
  Rescue(Context& context, Evictions& evictions, FaultLog& log) : context_(context), evictions_(evictions), log_(log) {}

  // Ends pods that are on silent nodes. Once the engine has heard of that, call stopSurvivors().
  void abandon(const Casualties& lost, Time now);
  void stopSurvivors(Time now);
  // These two return false if a disruption budget or a pause is in the way. The first takes the pods off their nodes.
  bool move(const Casualties& ailing, Time now);
  // The whole gang gives its room back, and waits before it starts again.
  bool backOff(const Casualties& stuck, Time now);

  dialect::Cohesion cohesionOf(const TrackedPod& record) const;

 private:
  bool restartsWhole(const Casualties& lost) const;

  Context& context_;
  Evictions& evictions_;
  FaultLog& log_;
  // These gangs restart whole, each for this reason.
  std::vector<std::pair<GroupHandle, std::string>> restarting_;
};

}  // namespace muster::control
