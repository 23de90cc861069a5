#include "engine/preempt/departures.h"

namespace muster::engine {

bool isDeparting(const Cluster& cluster, const PodRecord& pod) {
  return pod.seat.presence == Presence::Leaving && cluster.now < pod.spec.goneBy + kStuckAfter;
}

void liftDeparting(Cluster& cluster, NodeId node) {
  const std::vector<PodId>& residents = cluster.nodes[node].pods;
  for (size_t at = cluster.terminating.empty() ? 0 : residents.size(); at-- > 0;) {
    if (isDeparting(cluster, cluster.pods[residents[at]])) cluster.unseat(residents[at]);
  }
}

void Departures::liftAll() {
  for (const PodId id : cluster_.terminating) {
    if (isDeparting(cluster_, cluster_.pods[id])) cluster_.unseat(id);
  }
}

void Departures::liftFor(const GangRecord& gang, const Demand& demand) {
  if (cluster_.terminating.empty()) return;
  if (reachesAcrossNodes(gang, demand)) return liftAll();
  catchUp();
  // A group that has a node for each of the gang's pods is sure of its places.
  int64_t enough = gang.hasTopology ? cluster_.nodes.end() : 0;
  for (const MemberSet& group : demand.groups) enough += group.remaining();
  for (const MemberSet& group : demand.groups) {
    int64_t found = 0;
    tree_.forEachCovering(group.shape->request.lanes(), [&](size_t slot) {
      const NodeId node = nodeInSlot_[static_cast<int32_t>(slot)];
      if (!group.shape->filter->allows(node)) return true;
      liftDeparting(cluster_, node);
      found += cluster_.nodes[node].room.fits(group.shape->request) ? 1 : 0;
      return found < enough;
    });
  }
}

// Says whether a pod can be in the demand's way from another node: through a rule, or through a queue's limit.
bool Departures::reachesAcrossNodes(const GangRecord& gang, const Demand& demand) {
  Charge most;
  for (const MemberSet& group : demand.groups) {
    if (cluster_.probe(group.pods.back()).constrained) return true;
    cluster_.queues.addTo(most, group.shape->request, model::kWholeDevice, group.remaining());
  }
  return !cluster_.queues.allows(gang.queue, most, gang.spec.preemptible);
}

void Departures::catchUp() {
  const ChangeLog& log = cluster_.nodes.roomChanges();
  if (const auto changed = log.since(std::exchange(position_, log.end()), cluster_.terminating.size())) {
    for (const NodeId node : *changed) review(node);
    return;
  }
  tree_ = {};
  nodeInSlot_ = {};
  slotOfNode_.clear();
  for (const PodId id : cluster_.terminating) {
    const NodeId node = cluster_.pods[id].seat.node;
    if (node != kNone && !slotOfNode_.contains(node)) review(node);
  }
}

void Departures::review(NodeId node) {
  scratch_ = cluster_.nodes[node].room;
  bool anyLeaving = false;
  for (const PodId id : cluster_.nodes[node].pods) {
    const PodRecord& pod = cluster_.pods[id];
    if (pod.seat.presence != Presence::Leaving) continue;
    scratch_.giveBack(pod.shape->request, pod.seat.devices);
    anyLeaving = true;
  }
  if (anyLeaving) {
    const auto [entry, added] = slotOfNode_.try_emplace(node);
    if (added) nodeInSlot_[entry->second = nodeInSlot_.add()] = node;
    tree_.set(entry->second, scratch_.lanes());
  } else if (const auto entry = slotOfNode_.find(node); entry != slotOfNode_.end()) {
    tree_.clear(entry->second);
    nodeInSlot_.remove(entry->second);
    slotOfNode_.erase(entry);
  }
}

}  // namespace muster::engine
