#pragma once

#include "engine/place/score.h"
#include "engine/state/cluster.h"

namespace muster::engine {

// A placement says where one pod is to go.
struct Placement {
  PodId pod = kNone;
  NodeId node = kNone;
  DeviceSet devices = 0;
  // The node was chosen from this pool, which is valid during the batch.
  Pool* pool = nullptr;
};

// The picker finds a node for a pod whenever one fits, but compares only a bounded number.
class Picker {
 public:
  explicit Picker(Cluster& cluster) : cluster_(cluster), scorer_(cluster.nodes, cluster.settings.policy) {}

  Scorer& scorer() { return scorer_; }
  // Returns kNone if no node fits.
  NodeId pick(Pool& pool, const Probe& probe);
  DeviceSet devicesOn(NodeId node, const Request& request);
  // Seats the pods as running, in order, if every rule and limit allows it. Otherwise returns the pod that it stopped
  // at, and leaves the earlier ones seated.
  const Placement* seatAsPlanned(std::span<const Placement> plan);

 private:
  struct Best {
    NodeId node = kNone;
    int preference = 0;
    double cost = 0;
  };

  NodeId pickAmongEquals(Pool& pool, const Probe& probe);
  void survey(Pool& pool, const Probe& probe, Best& best);
  void sample(const NodeList& alike, size_t tries, const Probe& probe, Best& best);
  void consider(NodeId node, const Probe& probe, bool prefers, Best& best);

  Cluster& cluster_;
  Scorer scorer_;
};

}  // namespace muster::engine
