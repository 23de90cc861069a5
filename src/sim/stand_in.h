#pragma once

#include "sim/store.h"

namespace muster::sim {

struct SimPod;

// Stands in for one of the controllers that a cluster runs beside muster. Its work takes no time.
class StandIn {
 public:
  virtual ~StandIn() = default;

  // A stored object came, changed or is gone. A malformed one throws InputError, and counts as absent.
  virtual void observe(StoredObject& object) = 0;
  // A new pod may be changed here, before anyone else sees it.
  virtual void podCreated(SimPod& /*pod*/) {}
  // A pod came, changed or is gone. Keep this cheap: it is called for every pod.
  virtual void podChanged(const SimPod& /*pod*/) {}
  // Writes what follows from the changes so far.
  virtual void settle() = 0;
};

}  // namespace muster::sim
