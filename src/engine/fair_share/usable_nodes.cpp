#include "engine/fair_share/usable_nodes.h"

#include <algorithm>

namespace muster::engine {

void UsableNodes::note(const Changes& changes) {
  layoutChanged_ |= changes.layout && !filters_.empty();
  stale_ |= changes.filters || changes.queues || layoutChanged_;
}

Charge UsableNodes::capacityOf(Filter& filter) {
  Charge capacity;
  const auto& members = filter.pool().members();
  // Like nodes mostly stand together, and each run of them is converted once.
  for (auto first = members.begin(); first != members.end();) {
    const model::Resources& allocatable = cluster_.nodes[*first].spec.allocatable;
    const auto end = std::find_if(first + 1, members.end(),
                                  [&](NodeId node) { return cluster_.nodes[node].spec.allocatable != allocatable; });
    const Request whole({.requests = countedOnce(allocatable)}, cluster_.nodes.dimensions);
    cluster_.queues.addTo(capacity, whole, 0, static_cast<double>(end - first));
    first = end;
  }
  return capacity;
}

void UsableNodes::review() {
  note(cluster_.changes);
  cluster_.changes.filters = false;
  if (!stale_) return;
  QueueTree& queues = cluster_.queues;
  HashMap<std::shared_ptr<Filter>, Charge> inUse;
  bool anyNew = layoutChanged_;
  for (QueueId leaf = kDefaultQueue; leaf < queues.end(); ++leaf) {
    // Filters may overlap, so this is an upper bound.
    Charge reach;
    for (const auto& [filter, pods] : queues[leaf].filters) {
      const auto [entry, added] = inUse.try_emplace(filter);
      const auto known = filters_.find(filter);
      anyNew |= known == filters_.end();
      if (added) entry->second = known == filters_.end() || layoutChanged_ ? capacityOf(*filter) : known->second;
      reach.resize(std::max(reach.size(), entry->second.size()));
      for (size_t dim = 0; dim < entry->second.size(); ++dim) reach[dim] += entry->second[dim];
    }
    if (!reach.empty()) queues.setReach(leaf, reach);
  }
  if (anyNew || inUse.size() != filters_.size()) {
    std::vector<bool> usable(cluster_.nodes.end(), inUse.empty());
    for (const auto& [filter, capacity] : inUse) {
      for (const NodeId node : filter->pool().members()) usable[node] = true;
    }
    for (NodeId node{}; node < cluster_.nodes.end(); ++node) cluster_.setUsable(node, usable[node]);
  }
  filters_ = std::move(inUse);
  stale_ = layoutChanged_ = false;
}

}  // namespace muster::engine
