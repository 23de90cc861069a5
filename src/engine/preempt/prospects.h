#pragma once

#include "engine/preempt/victims.h"

namespace muster::engine {

// Finds the nodes where a claimant's evictions could possibly make room, so that a hopeless search visits few.
class Prospects {
 public:
  explicit Prospects(Cluster& cluster) : cluster_(cluster) {}

  // Call before the claimant's search has moved anything.
  void prepare(const Victims& victims, bool clusterIsLarge);
  std::vector<NodeId> within(const Pool& pool, const Request& request);

 private:
  void boundReclaim();
  void listOutranked();
  void listNodesOf(std::span<const GangId> gangs);

  Cluster& cluster_;
  QueueId queue_ = kNone;
  int priority_ = 0;
  VictimScope scope_ = VictimScope::Anywhere;
  // These nodes have pods of lower priority, or of the listed gangs. They ascend.
  std::vector<NodeId> outranked_;
  bool outrankedIsListed_ = false;
  // A batch's claimants share this: each node's room without the pods of the queues that are above quota.
  std::vector<std::optional<Lanes>> reclaimable_;
  MaxTree tree_;
  uint64_t boundInEpoch_ = 0;
};

}  // namespace muster::engine
