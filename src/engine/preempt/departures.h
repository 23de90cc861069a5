#pragma once

#include "engine/state/cluster.h"

namespace muster::engine {

// A pod this long past its grace period may never go, so no plan counts on its room.
inline constexpr Duration kStuckAfter = 5 * kMinute;

// Says whether it is terminating, and can be expected to go.
bool isDeparting(const Cluster& cluster, const PodRecord& pod);
// Unseats the node's departing pods, in the journal.
void liftDeparting(Cluster& cluster, NodeId node);

// Finds the terminating pods whose room could be of use to a claimant. Most leave room that is held already, and a
// wave of claimants would otherwise each lift them all.
class Departures {
 public:
  explicit Departures(Cluster& cluster) : cluster_(cluster) {}

  // Both act in the journal.
  void liftAll();
  // This lifts enough that the demand fits if it would with all lifted. Whoever then frees more of a node must lift the
  // rest there.
  void liftFor(const GangRecord& gang, const Demand& demand);

 private:
  bool reachesAcrossNodes(const GangRecord& gang, const Demand& demand);
  void catchUp();
  void review(NodeId node);

  Cluster& cluster_;
  // This holds the room that each node with terminating pods has once those are gone.
  MaxTree tree_;
  Slots<NodeId> nodeInSlot_;
  HashMap<NodeId, int> slotOfNode_;
  uint64_t position_ = 0;
  Room scratch_;
};

}  // namespace muster::engine
