#include "engine/preempt/prospects.h"

namespace muster::engine {

void Prospects::prepare(const Victims& victims, bool clusterIsLarge) {
  const GangRecord& claimant = victims.claimant();
  scope_ = victims.scope();
  queue_ = claimant.queue;
  priority_ = claimant.spec.priority;
  outrankedIsListed_ = false;
  if (scope_ == VictimScope::Listed) listNodesOf(victims.listed());
  // The bound costs a pass over every pod. Small claimants come in numbers and share it, and a large one does without.
  constexpr int kLargeClaimant = 256;
  if (clusterIsLarge && scope_ == VictimScope::AboveQuota && boundInEpoch_ != cluster_.surveyEpoch &&
      claimant.pending < kLargeClaimant)
    boundReclaim();
}

void Prospects::listOutranked() {
  outranked_.clear();
  outrankedIsListed_ = true;
  for (QueueId leaf = kDefaultQueue; leaf < cluster_.queues.end(); ++leaf) {
    // Unqueued pods also outrank those of workloads.
    if (leaf != queue_ && (queue_ != kDefaultQueue || !cluster_.queues.byFlavor(leaf))) continue;
    for (const auto& [priority, pods] : cluster_.queues[leaf].preemptible) {
      if (priority >= priority_) break;
      for (const PodId pod : pods) outranked_.push_back(cluster_.pods[pod].seat.node);
    }
  }
  cluster_.effort += std::ssize(outranked_);
  std::ranges::sort(outranked_);
  outranked_.erase(std::ranges::unique(outranked_).begin(), outranked_.end());
}

void Prospects::listNodesOf(std::span<const GangId> gangs) {
  outranked_.clear();
  for (const GangId id : gangs) {
    const auto& workload = cluster_.gangs[id].workload;
    const GangId nominated = workload ? workload->nominatedAs : kNone;
    for (const PodId pod : cluster_.gangs[nominated == kNone ? id : nominated].pods) {
      if (const NodeId node = cluster_.pods[pod].seat.node; node != kNone) outranked_.push_back(node);
    }
  }
  std::ranges::sort(outranked_);
  outranked_.erase(std::ranges::unique(outranked_).begin(), outranked_.end());
}

void Prospects::boundReclaim() {
  boundInEpoch_ = cluster_.surveyEpoch;
  std::vector<bool> aboveQuota(cluster_.queues.end());
  for (QueueId leaf = kDefaultQueue; leaf < cluster_.queues.end(); ++leaf) {
    aboveQuota[leaf] = !cluster_.queues.isNamedFairShare(leaf) || cluster_.queues.isAboveQuota(leaf);
  }
  reclaimable_.assign(cluster_.nodes.end(), std::nullopt);
  tree_ = {};
  Room room;
  for (NodeId node{}; node < cluster_.nodes.end(); ++node) {
    room = cluster_.nodes[node].room;
    bool anyVictim = false;
    for (const PodId id : cluster_.nodes[node].pods) {
      const PodRecord& pod = cluster_.pods[id];
      const bool victim = pod.queue != kNone && aboveQuota[pod.queue];
      const bool lifted = pod.seat.presence == Presence::Reserved || pod.seat.presence == Presence::Leaving;
      if (victim || lifted) room.giveBack(pod.shape->request, pod.seat.devices);
      anyVictim |= victim;
    }
    if (!anyVictim) continue;
    reclaimable_[node] = room.lanes();
    tree_.set(node, room.lanes());
  }
}

std::vector<NodeId> Prospects::within(const Pool& pool, const Request& request) {
  if (scope_ == VictimScope::LowerPriority && !outrankedIsListed_) listOutranked();
  if (scope_ == VictimScope::AboveQuota && boundInEpoch_ != cluster_.surveyEpoch) return pool.members();
  std::vector<NodeId> found;
  const auto keepIfInPool = [&](size_t node) {
    if (pool.contains(static_cast<NodeId>(node))) found.push_back(static_cast<NodeId>(node));
    return true;
  };
  // A topology domain is quicker to go through itself.
  const bool smallPool = std::ssize(pool.members()) * 8 < cluster_.nodes.end();
  const Lanes wanted = request.lanes();
  const bool onFewNodes = scope_ == VictimScope::LowerPriority || scope_ == VictimScope::Listed;
  if (scope_ == VictimScope::AboveQuota && !smallPool) {
    tree_.forEachCovering(wanted, keepIfInPool);
  } else if (onFewNodes && !smallPool) {
    std::ranges::for_each(outranked_, keepIfInPool);
  } else {
    std::ranges::copy_if(pool.members(), std::back_inserter(found), [&](NodeId node) {
      if (scope_ == VictimScope::AboveQuota) return reclaimable_[node] && covers(*reclaimable_[node], wanted);
      return !onFewNodes || std::ranges::binary_search(outranked_, node);
    });
  }
  return found;
}

}  // namespace muster::engine
