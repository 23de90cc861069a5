#include "engine/preempt/victim_rules.h"

namespace muster::engine {

using model::EvictionCause;

std::optional<EvictionCause> VictimRules::causeFor(GangId id, const PodRecord* pod, DimSet contended) {
  const GangRecord& victim = cluster_.gangs[id];
  const QueueTree& queues = cluster_.queues;
  const EvictionCause byPriority = victim.workload ? EvictionCause::Outranked : EvictionCause::Preempted;
  if (victim.spec.critical) return std::nullopt;
  if (claimant_.spec.critical && pass_.preempts) return byPriority;
  if (!victim.spec.preemptible) return std::nullopt;

  const bool unqueuedOnOneSide = victim.queue == kDefaultQueue || claimant_.queue == kDefaultQueue;
  std::optional<EvictionCause> cause;
  if (unqueuedOnOneSide && (victim.workload || claimant_.workload)) {
    if (pass_.preempts && claimant_.spec.mayPreempt && victim.podPriority() < claimant_.podPriority())
      cause = byPriority;
  } else if (!unqueuedOnOneSide && queues[victim.queue].spec.family != queues[claimant_.queue].spec.family) {
    if (pod != nullptr && takesBackFrom(victim, *pod, contended)) cause = EvictionCause::Reclaimed;
  } else {
    cause = causeWithinFamily(id, pod, contended);
  }
  return cause && !isShielded(victim, *cause) ? cause : std::nullopt;
}

// A queue of another family gives back only what it runs beyond its own guarantee, and only for a guarantee.
bool VictimRules::takesBackFrom(const GangRecord& victim, const PodRecord& pod, DimSet contended) {
  if (!pass_.reclaims || !pass_.insideGuarantee) return false;
  QueueTree& queues = cluster_.queues;
  const auto& rules = queues[claimant_.queue].spec.admission;
  if (rules && rules->reclaim != model::PreemptionPolicy::Any && victim.spec.priority >= claimant_.spec.priority)
    return false;
  DimSet above = 0;
  if (victim.workload) {
    for (const Draw& draw : victim.workload->usage) {
      if (cluster_.borrowsByGrants(victim.queue, draw.slot)) above |= dimBit(cluster_.dimOf(draw.slot));
    }
  } else {
    above = queues.dimsAboveDue(victim.queue, queues.sideOf(victim.queue, claimant_.queue), Standing::WithinQuota);
  }
  return (above & contended & chargedDims(*pod.shape)) != 0;
}

bool VictimRules::isShielded(const GangRecord& victim, EvictionCause cause) {
  // The victim may have evicted this very claimant, when its queue was a borrower as it still is.
  const bool mayHaveEvictedIt = victim.evictedOthersAt && claimant_.spec.created <= *victim.evictedOthersAt;
  if (pass_.needsOwnVictims && mayHaveEvictedIt && victim.queue != claimant_.queue) return true;
  if (pass_.insideGuarantee || cause == EvictionCause::Outranked) return false;
  // What a guarantee took back is not for a borrower of that queue. Nor may a borrower close a circle of evictions by
  // taking what an unqueued gang has just taken from a workload.
  const bool sameQueue = victim.queue == claimant_.queue;
  const bool waitedThen = victim.reclaimedAt && claimant_.spec.created <= *victim.reclaimedAt;
  if (waitedThen && sameQueue != (victim.queue == kDefaultQueue)) return true;
  if (cause == EvictionCause::Preempted || victim.shieldedUntil <= cluster_.now) return false;
  retryAt(victim.shieldedUntil);
  return true;
}

std::pair<int, int> VictimRules::rankOf(const GangRecord& victim) const {
  if (claimant_.queue == kDefaultQueue || claimant_.spec.critical) return {0, victim.podPriority()};
  // A workload takes back what was borrowed before it turns on its own queue.
  if (victim.workload && victim.queue == claimant_.queue)
    return {std::numeric_limits<int>::max(), victim.spec.priority};
  return {cluster_.queues[victim.queue].spec.priority, victim.spec.priority};
}

bool VictimRules::outranksAcrossQueues() const {
  const QueueTree& queues = cluster_.queues;
  const auto runsLowerPriority = [&](QueueId leaf) {
    const auto& byPriority = queues[leaf].preemptible;
    return !byPriority.empty() && byPriority.begin()->first < claimant_.podPriority();
  };
  if (claimant_.workload) return claimant_.spec.mayPreempt && runsLowerPriority(kDefaultQueue);
  for (QueueId leaf = kDefaultQueue; claimant_.queue == kDefaultQueue && leaf < queues.end(); ++leaf) {
    if (queues.byFlavor(leaf) && runsLowerPriority(leaf)) return true;
  }
  return false;
}

bool VictimRules::anyBorrowerOfAnotherFamily() const {
  const QueueTree& queues = cluster_.queues;
  for (QueueId leaf{kDefaultQueue + 1}; leaf < queues.end(); ++leaf) {
    if (queues[leaf].preemptible.empty() || queues[leaf].spec.family == queues[claimant_.queue].spec.family) continue;
    if (queues.byFlavor(leaf) ? cluster_.ledger.borrowsAtAll(leaf) : queues.isAboveQuota(leaf)) return true;
  }
  return false;
}

DimSet VictimRules::chargedDims(const Shape& shape) {
  if (lastShape_ != &shape) {
    lastShape_ = &shape;
    lastShapeDims_ = 0;
    cluster_.queues.forEachCharge(shape.request, 1, [&](Dim dim, double) { lastShapeDims_ |= dimBit(dim); });
  }
  return lastShapeDims_;
}

}  // namespace muster::engine
