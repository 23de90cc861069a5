// The part of Admitter that keeps quota and room for a workload: while its victims leave, or as others finish.
#include <algorithm>

#include "engine/admit/admitter.h"

namespace muster::engine {
namespace {

// Keeps those of the pods that are in the room's way.
void narrowToRoom(const Cluster& cluster, const Rehearsal& room, std::vector<Holds::PodRef>& pods) {
  // A rule between pods reaches beyond the node.
  if (cluster.rules.any()) return;
  boost::unordered_flat_set<NodeId> nodes;
  for (const Placement& placement : room.placements()) nodes.insert(placement.node);
  std::erase_if(pods, [&](const Holds::PodRef& pod) { return !nodes.contains(cluster.pods[pod.id].seat.node); });
}

}  // namespace

void Admitter::preempt(const Preemption& preemption) {
  const WorkloadId id = preemption.victim;
  WorkloadRecord& record = book_.workloads[id];
  // If its queue has lost work for borrowing, this grant may be the reason, and must stand.
  const auto ofItsQueue = [&](const model::Eviction& it) { return cluster_.gangs[it.gang].queue == record.queue; };
  const bool recall = book_.isRecallable(record) && std::ranges::none_of(decisions_->evictions, ofItsQueue);
  if (std::ranges::count(record.displacedBy, preemption.claimant) == 0)
    record.displacedBy.push_back(preemption.claimant);
  book_.displaced.insert(id);
  const bool onlyClaimed = record.claim != nullptr;
  const QueueId queue = record.queue;
  withdraw(id);
  if (onlyClaimed) return enter(id);
  if (recall) {
    std::erase_if(decisions_->admissions, [&](const model::Admission& it) { return it.workload == id; });
    record.recalledInBatch = cluster_.batch;
    record.spec.grant.reset();
    wakeTree(queue);
  } else {
    record.spec.evicting = true;
    const int64_t before = cluster_.brake.taken();
    for (size_t index = 0; index < record.spec.grant->podSets.size() && index < record.spec.podSets.size(); ++index) {
      const model::PodSet& podSet = record.spec.podSets[index];
      cluster_.brake.charge(podSet.needs->requests, record.spec.grant->podSets[index].count - podSet.reclaimable);
    }
    decisions_->evictions.push_back(evictionFor(preemption, cluster_.brake.taken() - before));
    for (const PodId member : cluster_.gangs[record.gang].pods) {
      const model::Pod& pod = cluster_.pods[member].spec;
      if (pod.state == model::PodState::Bound && pod.budget != kNone) --cluster_.budget(pod.budget);
    }
  }
  enter(id);
  reshape(id);
  standIns_.sync(record.gang);
}

WorkloadId Admitter::stoppableWorkloadOf(GangId gang) const {
  for (const WorkloadId id : book_.holders[cluster_.gangs[gang].queue]) {
    const WorkloadRecord& record = book_.workloads[id];
    if (record.gang == gang && record.spec.grant && !record.spec.shielded) return id;
  }
  return kNone;
}

void Admitter::requeue(WorkloadId id, model::Decisions& decisions) {
  const WorkloadRecord& record = book_.workloads[id];
  for (const PodId member : cluster_.gangs[record.gang].pods) {
    const model::Pod& pod = cluster_.pods[member].spec;
    if (pod.state == model::PodState::Bound && pod.budget != kNone) --cluster_.budget(pod.budget);
  }
  model::Workload stopped = record.spec;
  stopped.evicting = true;
  update(id, std::move(stopped));
  decisions.evictions.push_back(evictionFor({.victim = id, .cause = PreemptionCause::Drain}, 0));
}

void Admitter::startClaim(WorkloadId id, Verdict verdict) {
  for (const Preemption& preemption : verdict.displacement.victims) preempt(preemption);
  withdraw(id);
  WorkloadRecord& record = book_.workloads[id];
  record.claim = std::make_unique<Claim>(
      Claim{std::move(verdict.offer), std::move(verdict.room), std::move(verdict.displacement.awaitedPods)});
  Claim& claim = *record.claim;
  if (claim.room) {
    narrowToRoom(cluster_, *claim.room, claim.awaitedPods);
    claim.room->hold(Presence::Claimed);
  }
  for (const WorkloadId other : book_.evicting) {
    const QueueId queue = book_.workloads[other].queue;
    if (queue != kNone && book_.ledger.topOf(queue) == book_.ledger.topOf(record.queue))
      claim.awaitedWorkloads.push_back(other);
  }
  charge(id, claim.offer.usage);
  book_.claimants.push_back(id);
  claimsDue_ = acted_ = true;
  record.claimedInBatch = cluster_.batch;
}

// Whether something that it waits for is still there, and can be expected to go.
bool Admitter::stillAwaits(Claim& claim) {
  if (claim.room && !claim.room->holdsOnUsableNodes()) return false;
  std::erase_if(claim.awaitedWorkloads, [&](WorkloadId id) { return !book_.evicting.contains(id); });
  std::erase_if(claim.awaitedPods, [&](const Holds::PodRef& pod) {
    return cluster_.pods[pod.id].serial != pod.serial || cluster_.pods[pod.id].seat.node == kNone;
  });
  return !claim.awaitedWorkloads.empty() || !claim.awaitedPods.empty();
}

void Admitter::countClaims(int sign) {
  for (const WorkloadId id : book_.claimants)
    book_.ledger.add(book_.workloads[id].queue, book_.workloads[id].charged, sign);
}

void Admitter::settleClaim(WorkloadId id) {
  WorkloadRecord& record = book_.workloads[id];
  if (!record.claim || isBlocked()) return;
  Claim& claim = *record.claim;
  // Once every victim is gone all claims fit, so none needs to wait for another's quota.
  countClaims(-1);
  bool fits = book_.ledger.allows(record.queue, claim.offer.usage);
  countClaims(1);
  if (fits && claim.room) {
    const Trial trial(cluster_);
    claim.room->lift();
    fits = claim.room->fits(search_);
  }
  if (fits) return admit(id, claim.offer, std::move(claim.room));

  bool stands = stillAwaits(claim);
  for (const Holds::PodRef& awaited : claim.awaitedPods) {
    const PodRecord& pod = cluster_.pods[awaited.id];
    if (pod.seat.presence == Presence::Leaving) {
      stands &= cluster_.now < pod.spec.goneBy + kStuckAfter;
      claimsStuckAt_ = std::min(claimsStuckAt_, std::max(pod.spec.goneBy + kStuckAfter, cluster_.now + kSecond));
    } else if (pod.seat.presence == Presence::Running) {
      // Its eviction was called off.
      stands &= pod.spec.gang != kNone && cluster_.gangs[pod.spec.gang].spec.frozen;
    }
  }
  if (stands) return;
  // Making it again at once would change nothing.
  if (record.claimedInBatch == cluster_.batch) {
    claimsStuckAt_ = std::min(claimsStuckAt_, cluster_.now + kSecond);
    return;
  }
  withdraw(id);
  enter(id);
  acted_ = true;
}

void Admitter::liftReservations() {
  for (const auto& [queue, id] : reservers_) {
    if (const auto& room = book_.workloads[id].reservation->room) room->lift();
  }
}

// In the journal. Returns whose they were.
std::vector<WorkloadId> Admitter::liftReservationsFor(WorkloadId id) {
  const WorkloadRecord& record = book_.workloads[id];
  std::vector<WorkloadId> lifted;
  for (const auto& [queue, reserver] : reservers_) {
    const WorkloadRecord& other = book_.workloads[reserver];
    const bool outranks = queue == record.queue ? waiting_.placeOf(id) <= waiting_.placeOf(reserver)
                                                : record.spec.priority > other.spec.priority;
    if (!outranks) continue;
    if (other.reservation->room) other.reservation->room->lift();
    lifted.push_back(reserver);
  }
  return lifted;
}

// Whether the quota comes free if it only waits.
bool Admitter::canOutwait(WorkloadId id, const Offer& offer) {
  const QueueId queue = book_.workloads[id].queue;
  const auto countEnding = [&](int sign) {
    forEachLeaf(book_.ledger.topOf(queue), [&](QueueId leaf) {
      for (const WorkloadId holder : book_.holders[leaf]) {
        if (!book_.workloads[holder].spec.neverEnds) book_.ledger.add(leaf, book_.workloads[holder].charged, sign);
      }
    });
  };
  countEnding(-1);
  const bool allowed = book_.ledger.allows(queue, offer.usage);
  countEnding(1);
  return allowed;
}

bool Admitter::reserveRoom(WorkloadId id, const Offer& offer) {
  auto reservation = std::make_unique<Claim>(Claim{offer, judge_.rehearse(id, offer.grant)});
  if (reservation->room && !reservation->room->fits(search_)) {
    const auto awaited = reservation->room->fitsOnceOthersEnd(planner_, search_);
    if (!awaited) return false;
    for (const PodId pod : *awaited) reservation->awaitedPods.push_back({pod, cluster_.pods[pod].serial});
    reservation->room->hold(Presence::Reserved);
  } else {
    // It lacks only quota, and idle nodes would not help with that.
    reservation->room.reset();
  }
  book_.workloads[id].reservation = std::move(reservation);
  reservers_[book_.workloads[id].queue] = id;
  return true;
}

// The queue's first workload that has waited too long and will fit if the others do not pass it; else kNone.
WorkloadId Admitter::overdueIn(QueueId queue, Offer& offer) {
  if (!cluster_.settings.reserve || !book_.settings().onPlacement) return kNone;
  if (const auto found = reservers_.find(queue); found != reservers_.end()) {
    const WorkloadId id = found->second;
    Claim& reservation = *book_.workloads[id].reservation;
    // One that was woken is tried first.
    if (!waiting_.isParked(id)) return kNone;
    if (reservation.room && stillAwaits(reservation) && canOutwait(id, reservation.offer)) {
      offer = reservation.offer;
      return id;
    }
    dropReservation(id);
  }
  const bool strict = book_.rulesOf(queue).strictOrder;
  for (const WorkloadId id : strict ? std::vector{waiting_.all(queue).begin()->id} : waiting_.parkedHeads(queue)) {
    if (neverFitting_.contains(waiting_.signatureOf(id))) continue;
    const Time due = book_.workloads[id].spec.queued + cluster_.settings.reserveAfter;
    if (due > cluster_.now) {
      overdueAt_.emplace(due, queue);
      return kNone;
    }
    offer = judge_.eventualOffer(id);
    if (offer.fit == Fit::Never || !canOutwait(id, offer)) continue;
    if (reserveRoom(id, offer)) return id;
    neverFitting_.insert(waiting_.signatureOf(id));
  }
  return kNone;
}

}  // namespace muster::engine
