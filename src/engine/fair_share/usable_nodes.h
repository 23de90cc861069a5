#pragma once

#include "engine/state/cluster.h"

namespace muster::engine {

// Shares are divided from the nodes that the work of the named queues can use. This keeps the queue tree told of those.
class UsableNodes {
 public:
  explicit UsableNodes(Cluster& cluster) : cluster_(cluster) {}

  void note(const Changes& changes);
  void review();

 private:
  Charge capacityOf(Filter& filter);

  Cluster& cluster_;
  // These are the filters in use, with the capacity of their nodes.
  HashMap<std::shared_ptr<Filter>, Charge> filters_;
  bool stale_ = false;
  bool layoutChanged_ = false;
};

}  // namespace muster::engine
