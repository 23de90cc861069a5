#include "engine/preempt/victim_rules.h"

namespace muster::engine {

using model::EvictionCause;

namespace {

bool isWithinReach(const model::Workload& claimant, const GangRecord& victim) {
  if (claimant.reach != model::EvictionReach::OwnNamespace) return claimant.reach == model::EvictionReach::Anywhere;
  return victim.workload && victim.workload->spec.namespaceName == claimant.namespaceName;
}

}  // namespace

std::optional<EvictionCause> VictimRules::causeFor(GangId id, const PodRecord* pod, DimSet contended) {
  const GangRecord& victim = cluster_.gangs[id];
  const QueueTree& queues = cluster_.queues;
  const EvictionCause byPriority = victim.workload ? EvictionCause::Outranked : EvictionCause::Preempted;
  if (victim.spec.critical) return std::nullopt;
  if (pass_.clearsSpares) {
    const bool borrows = pod != nullptr && cluster_.nodes[pod->seat.node].spareOf == claimantId_ &&
                         cluster_.rightToSpare(pod->spec, *pod->shape, claimantId_) == SpareRight::Borrows;
    return borrows ? std::optional(EvictionCause::SpareNeeded) : std::nullopt;
  }
  if (claimant_.workload && !isWithinReach(claimant_.workload->spec, victim)) return std::nullopt;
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
  return cause && !isShielded(victim, *cause, pod) ? cause : std::nullopt;
}

bool VictimRules::mayTakeFrom(QueueId leaf) {
  if (pass_.clearsSpares || claimant_.spec.critical || claimant_.queue == kDefaultQueue || leaf == kDefaultQueue ||
      leaf == claimant_.queue)
    return true;
  const bool sameFamily = cluster_.queues[leaf].spec.family == cluster_.queues[claimant_.queue].spec.family;
  return sameFamily ? mayReclaimWithinFamily(leaf) : pass_.reclaims && pass_.insideGuarantee;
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

// A guarantee or a priority gives way to a cycle only until something changes. A start that was merely taken back
// holds up neither a guarantee nor a claimant that has just evicted others.
bool VictimRules::wouldCloseCycle(const GangRecord& victim, bool byGuarantee, bool byPriority) {
  if (!wasVictim_) return false;
  using Lookback = EvictionGraph::Lookback;
  const EvictionGraph& graph = cluster_.evictionGraph;
  const bool goesRound = claimant_.setBackInBatch == cluster_.batch && claimant_.setbacks > 1;
  const bool recalls = !byGuarantee && (goesRound || graph.shieldOf(claimant_.key()) <= cluster_.now);
  Lookback lookback = recalls ? Lookback::All : Lookback::Evictions;
  if (byGuarantee || byPriority) lookback = recalls ? Lookback::RecentEvictionsAndRecalls : Lookback::RecentEvictions;
  if (!ancestors_.contains(lookback)) ancestors_[lookback] = graph.ancestorsOf(claimant_.key(), lookback);
  return ancestors_[lookback].contains(victim.key());
}

bool VictimRules::isShielded(const GangRecord& victim, EvictionCause cause, const PodRecord* pod) {
  const bool sameQueue = victim.queue == claimant_.queue;
  const bool byPriority = cause == EvictionCause::Preempted || cause == EvictionCause::Outranked;
  // A guarantee that holds only once the claimant has evicted its own queue's work counts for no more than a share.
  const bool byGuarantee = !byPriority && pass_.insideGuarantee && !pass_.needsOwnVictims;
  if (sameQueue && claimant_.supersedes(victim)) return false;
  if (wouldCloseCycle(victim, byGuarantee, byPriority && !(sameQueue && victim.workload))) return true;
  if (byGuarantee || cause == EvictionCause::Outranked || (sameQueue && pass_.insideGuarantee)) return false;
  // What a guarantee took back is not for a borrower of that queue.
  if (sameQueue && victim.reclaimedAt && claimant_.spec.created <= *victim.reclaimedAt) return true;
  const Time until = byPriority ? 0 : std::max(victim.shieldedUntil, cluster_.evictionGraph.shieldOf(victim.key()));
  if (until <= cluster_.now) return false;
  // A start would only be evicted when its shield ends.
  if (until <= cluster_.now + kMinute && pod != nullptr && !cluster_.hasStarted(*pod)) return false;
  retryAt(until);
  return true;
}

std::pair<int, int> VictimRules::rankOf(const GangRecord& victim) const {
  if (claimant_.queue == kDefaultQueue || claimant_.spec.critical) return {0, victim.podPriority()};
  // A workload takes back what was borrowed before it turns on its own queue.
  if (victim.workload && victim.queue == claimant_.queue)
    return {std::numeric_limits<int>::max(), victim.spec.priority};
  return {cluster_.queues[victim.queue].spec.priority, victim.spec.priority};
}

bool VictimRules::weighsPriorityOf(const GangRecord& victim) const {
  return cluster_.turnover.isSteady() && victim.queue != claimant_.queue && claimant_.queue != kDefaultQueue &&
         !claimant_.spec.critical && !pass_.keepsOrder;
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
