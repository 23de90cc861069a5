#pragma once

#include "control/healing/node_faults.h"
#include "control/healing/rescue.h"

namespace muster::control {

// Moves a gang off a node once it is certain that the gang has an accelerator there that is unhealthy. A
// kubelet may say so of the pod, or else the node's count of healthy ones may show it.
class BrokenDevices {
 public:
  BrokenDevices(Context& context, Rescue& rescue, NodeFaults& faults)
      : context_(context), rescue_(rescue), faults_(faults) {}

  void noteNode(const Symbol& name, Time now);
  void notePod(TrackedPod& record, Time now);
  void moveGangs(Time now);
  Time next() const;
  bool watches(const TrackedPod& record) const { return pods_.contains(record.serial); }
  bool watchesAny() const { return !pods_.empty(); }

 private:
  struct Ailment {
    Time since = 0;
    Time lookAt = 0;
  };

  // The result has no pods unless they are all of one gang, and use more accelerators than are healthy.
  Casualties casualtiesOn(const model::Node& node) const;
  // These are the pods that their kubelet has reported for long enough, by the serial of their group.
  std::map<uint64_t, Casualties> reportedCasualties(Time now);
  bool move(const Casualties& ailing, Time now);

  Context& context_;
  Rescue& rescue_;
  NodeFaults& faults_;
  std::map<Symbol, Ailment> nodes_;
  std::map<uint64_t, std::pair<PodHandle, Ailment>> pods_;
};

}  // namespace muster::control
