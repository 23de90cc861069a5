#pragma once

#include "control/healing/node_faults.h"
#include "control/healing/rescue.h"

namespace muster::control {

// Moves a gang off a node once it is certain that the gang has an accelerator there that is unhealthy.
class BrokenDevices {
 public:
  BrokenDevices(Context& context, Rescue& rescue, NodeFaults& faults)
      : context_(context), rescue_(rescue), faults_(faults) {}

  void noteNode(const Symbol& name, Time now);
  void moveGangs(Time now);
  Time next() const;

 private:
  struct AilingNode {
    Time since = 0;
    Time lookAt = 0;
  };

  // The result has no pods unless they are all of one gang, and use more accelerators than are healthy.
  Casualties casualtiesOn(const model::Node& node) const;

  Context& context_;
  Rescue& rescue_;
  NodeFaults& faults_;
  std::map<Symbol, AilingNode> nodes_;
};

}  // namespace muster::control
