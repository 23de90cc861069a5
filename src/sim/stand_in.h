#pragma once

#include "model/node.h"
#include "sim/store.h"

namespace muster::sim {

struct SimPod;

// Stands in for one of the controllers that a cluster runs beside muster. Its work takes no time.
class StandIn {
 public:
  virtual ~StandIn() = default;

  // A stored object came, changed or is gone. A malformed one throws InputError, and counts as absent.
  virtual void observe(StoredObject& object) = 0;
  // An object of a kind that the store does not keep has arrived.
  virtual void observeUnlisted(const manifest::Value& /*object*/) {}
  // The node is null if it is gone.
  virtual void nodeChanged(const Symbol& /*name*/, const model::Node* /*node*/) {}
  // A new pod may be changed here, before anyone else sees it.
  virtual void podCreated(SimPod& /*pod*/) {}
  // A pod came, changed or is gone. Keep this cheap: it is called for every pod.
  virtual void podChanged(const SimPod& /*pod*/) {}
  // Writes what follows from the changes so far.
  virtual void settle() = 0;
  // settle() is due again then, even if nothing changes.
  virtual Time nextWake() const { return kNever; }
};

}  // namespace muster::sim
