#include "engine/place/spare_room.h"

#include <algorithm>

#include "engine/fit/split.h"

namespace muster::engine {

SpareRoom::SpareRoom(Cluster& cluster, PodId member) : cluster_(cluster), member_(member) {
  const PodRecord& pod = cluster.pods[member];
  const GangRecord& gang = cluster.gangs[pod.spec.gang];
  for (int part = pod.leaf; part != kNone && level_ == nullptr; part = gang.parentOf(part)) {
    const model::TopologyConstraint& topology = gang.spec.subgroups[part].topology;
    // Pods that must share a host move to another together.
    if (topology.required < 0 || topology.levels[topology.required].view() == model::kHostnameLabel) continue;
    level_ = &cluster.nodes.level(std::span(topology.levels).first(topology.required + 1));
    domain_ = level_->domainOf(pod.seat.node);
  }
  for (const PodId id : cluster.nodes[pod.seat.node].pods) {
    const PodRecord& other = cluster.pods[id];
    pods_ += static_cast<int>(other.spec.gang == pod.spec.gang && other.seat.presence == Presence::Running &&
                              other.spec.needs->requests == pod.spec.needs->requests);
  }
}

bool SpareRoom::suits(NodeId node) const {
  const PodRecord& pod = cluster_.pods[member_];
  const auto isMember = [&](PodId id) {
    return cluster_.pods[id].spec.gang == pod.spec.gang && cluster_.pods[id].seat.presence == Presence::Running;
  };
  return (level_ == nullptr || level_->domainOf(node) == domain_) && pod.shape->filter->allows(node) &&
         std::ranges::none_of(cluster_.nodes[node].pods, isMember);
}

std::vector<NodeId> SpareRoom::freeNodes(int most) const {
  const Probe probe = cluster_.probe(member_);
  Pool* pool = &probe.shape->filter->pool();
  if (level_ != nullptr) pool = domain_ == kNone ? nullptr : pool->split(*level_).pool(domain_);
  std::vector<NodeId> found;
  if (pool == nullptr) return found;
  pool->forEachClass(probe.request(), [&](const NodeList& alike) {
    if (cluster_.nodes[alike.lowest()].room.slots(probe.request()) < pods_) return true;
    return alike.forEach([&](NodeId node) {
      if (cluster_.nodes[node].spareOf == kNone && suits(node) && cluster_.refusal(probe, node) == Refusal::None)
        found.push_back(node);
      return true;
    });
  });
  std::ranges::sort(found, {}, [&](NodeId node) { return std::pair(cluster_.nodes[node].spec.faults, node); });
  found.resize(std::min<size_t>(found.size(), most));
  return found;
}

}  // namespace muster::engine
