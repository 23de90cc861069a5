#pragma once

#include "engine/state/cluster.h"

namespace muster::engine {

// Says which nodes could take over from the node of one seated member of a gang.
class SpareRoom {
 public:
  SpareRoom(Cluster& cluster, PodId member);

  // These two name the narrowest domain that the member must stay in. The level is null if it may go anywhere.
  std::pair<const Level*, int> domain() const { return {level_, domain_}; }
  PodId member() const { return member_; }
  // A spare is for this many pods like the member.
  int pods() const { return pods_; }
  // Says whether the node is in the domain, could take such pods, and has none of the gang's.
  bool suits(NodeId node) const;
  // Returns up to so many nodes that suit, have room and are nobody's spares, those with the fewest faults first.
  std::vector<NodeId> freeNodes(int most) const;

 private:
  Cluster& cluster_;
  PodId member_;
  const Level* level_ = nullptr;
  int domain_ = kNone;
  int pods_ = 0;
};

}  // namespace muster::engine
