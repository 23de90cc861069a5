#pragma once

#include "engine/preempt/victims.h"

namespace muster::engine {

// The nodes where a claimant's evictions could possibly make room, so that a hopeless claim visits few.
class Prospects {
 public:
  explicit Prospects(Cluster& cluster) : cluster_(cluster) {}

  // Call before the claimant's search has moved anything.
  void prepare(const GangRecord& claimant, VictimScope scope);
  std::vector<NodeId> within(const Pool& pool, const Request& request);

 private:
  void boundReclaim();
  void listOutranked();

  Cluster& cluster_;
  QueueId queue_ = kNone;
  int priority_ = 0;
  VictimScope scope_ = VictimScope::Anywhere;
  // For preemption: where the queue has pods of lower priority. Ascending.
  std::vector<NodeId> outranked_;
  bool outrankedIsListed_ = false;
  // For reclaim, shared by a batch's claimants: each node's room without the pods of queues that are above quota.
  std::vector<std::optional<Lanes>> reclaimable_;
  MaxTree tree_;
  uint64_t boundInEpoch_ = 0;
};

}  // namespace muster::engine
