#include "engine/schedule/holds.h"

#include "engine/place/held_seats.h"

namespace muster::engine {
namespace {

// Says whether the gang's old pods have yet to leave a node that is held for it.
bool awaitsOwnPods(const Cluster& cluster, GangId gang, const Holds::Hold& hold) {
  const auto leaves = [&](PodId id) {
    const PodRecord& pod = cluster.pods[id];
    return pod.spec.gang == gang && pod.seat.presence == Presence::Leaving;
  };
  return std::ranges::any_of(hold.placements, [&](const Placement& placement) {
    return std::ranges::any_of(cluster.nodes[placement.node].pods, leaves);
  });
}

}  // namespace

std::vector<PodId> Holds::Hold::pods() const {
  std::vector<PodId> ids;
  ids.reserve(members.size());
  for (const PodRef& pod : members) ids.push_back(pod.id);
  return ids;
}

void Holds::seatHeld(const Hold& hold) {
  for (const Placement& placement : hold.placements) {
    // Whole GPUs are interchangeable, so they are chosen at the bind.
    const DeviceSet devices = cluster_.pods[placement.pod].shape->request.sharesGpus() ? placement.devices : 0;
    cluster_.seat(placement.pod, {placement.node, hold.reserved ? Presence::Reserved : Presence::Nominated, devices});
  }
}

void Holds::add(const Plan& plan) {
  const GangId gang = plan.gang;
  Hold hold{++made_, plan.grounds == Grounds::Wait, plan.placements, plan.candidate, plan.charge};
  hold.expectedStart = plan.quotaFreeAt;
  if (plan.candidate && plan.placements.empty())
    hold.size = sizeOf(cluster_.gangs[gang].workload->spec, plan.candidate->assignment().grant);
  for (const Victim& victim : plan.victims) {
    for (const PodId id : victim.pods) {
      if (cluster_.pods[id].seat.presence == Presence::Leaving) hold.awaited.push_back({id, cluster_.pods[id].serial});
    }
  }
  for (const PodId id : plan.awaited) {
    const PodRecord& pod = cluster_.pods[id];
    hold.awaited.push_back({id, pod.serial});
    hold.expectedStart =
        std::max(hold.expectedStart, pod.seat.presence == Presence::Leaving ? pod.spec.goneBy : pod.declaredEnd());
  }
  for (const Placement& placement : plan.placements) {
    const PodRecord& pod = cluster_.pods[placement.pod];
    hold.members.push_back({placement.pod, pod.serial});
    holdOfPod_[placement.pod] = hold.serial;
    hold.size += pod.shape->size;
    if (std::ranges::find(hold.shapes, pod.shape) == hold.shapes.end()) hold.shapes.push_back(pod.shape);
    if (!hold.reserved) noteNominated(placement.pod);
  }
  seatHeld(hold);
  cluster_.commit();
  if (plan.candidate) {
    ofCandidates_.insert(gang);
    cluster_.noteGangChange(gang);
  }
  if (plan.candidate && !hold.reserved) {
    cluster_.gangs[gang].workload->nominatedAs = plan.candidate->gang();
    cluster_.setUsage(gang, plan.candidate->assignment().usage);
  }
  // A restarting gang may fit at once, whatever is terminating elsewhere.
  const bool waits =
      stillAwaits(hold) && (!cluster_.gangs[gang].restarts(cluster_.now) || awaitsOwnPods(cluster_, gang, hold));
  const bool settlesInLine = hold.reserved && plan.candidate;
  if (hold.reserved) reservers_.insert(gang);
  gangs_[gang].push_back(std::move(hold));
  if (!waits && !settlesInLine && gangs_[gang].size() == 1) makeDue(gang);
}

bool Holds::renew(const Plan& plan) {
  if (!plan.candidate || !plan.placements.empty() || !reservers_.contains(plan.gang)) return false;
  Hold& hold = gangs_.at(plan.gang).front();
  if (!hold.placements.empty() || hold.candidate->assignment().usage != plan.candidate->assignment().usage)
    return false;
  hold.expectedStart = plan.quotaFreeAt;
  return true;
}

int Holds::drop(GangId gang) {
  const auto found = gangs_.find(gang);
  if (found == gangs_.end()) return 0;
  int count = 0;
  for (const Hold& hold : found->second) {
    for (const PodRef& pod : hold.members) {
      ++count;
      if (const auto entry = holdOfPod_.find(pod.id); entry != holdOfPod_.end() && entry->second == hold.serial)
        holdOfPod_.erase(entry);
      if (!exists(pod)) continue;
      if (isHeld(cluster_.pods[pod.id].seat.presence)) cluster_.unseat(pod.id);
      if (!hold.reserved) noteNominated(pod.id);
    }
  }
  cluster_.commit();
  cluster_.changes.reservations |= reservers_.erase(gang) > 0;
  if (ofCandidates_.erase(gang) > 0) cluster_.noteGangChange(gang);
  GangRecord& record = cluster_.gangs[gang];
  if (record.workload) record.workload->nominatedAs = kNone;
  if (cluster_.nominatedWorkloads.contains(gang)) {
    cluster_.setUsage(gang, {});
    if (record.queue != kNone) cluster_.changes.easedQueues.push_back(record.queue);
  }
  gangs_.erase(found);
  return count;
}

std::span<const Holds::Hold> Holds::of(GangId gang) const {
  const auto found = gangs_.find(gang);
  return found == gangs_.end() ? std::span<const Hold>() : found->second;
}

void Holds::lift(GangId gang) {
  for (const Hold& hold : of(gang)) {
    for (const Placement& placement : hold.placements) cluster_.unseat(placement.pod);
  }
}

void Holds::putBack(GangId gang) {
  for (const Hold& hold : of(gang)) seatHeld(hold);
}

void Holds::alsoAwait(GangId reserver, GangId other) {
  Hold& hold = gangs_.at(reserver).front();
  for (const PodId id : cluster_.gangs[other].pods) {
    const PodRecord& pod = cluster_.pods[id];
    if (pod.boundInBatch == cluster_.batch && std::ranges::count(hold.placements, pod.seat.node, &Placement::node) > 0)
      hold.awaited.push_back({id, pod.serial});
  }
}

void Holds::makeDue(GangId gang) {
  if (const auto holds = of(gang); !holds.empty()) due_.emplace(holds.front().serial, gang);
}

void Holds::noteFreed(NodeId node) {
  if (!any()) return;
  const NodeState& state = cluster_.nodes[node];
  for (const PodId id : state.pods) {
    if (isHeld(cluster_.pods[id].seat.presence)) makeDue(cluster_.ownerOf(cluster_.pods[id].spec.gang));
  }
  const auto fitsHere = [&](const Shape* shape) {
    return state.room.fits(shape->request) && shape->filter->allows(node);
  };
  for (const auto& [gang, holds] : gangs_) {
    if (std::ranges::any_of(holds.front().shapes, fitsHere)) makeDue(gang);
  }
}

// A reservation that waits for a queue's limit may now start on other nodes.
void Holds::noteEased(QueueId leaf) {
  const QueueId top = cluster_.ledger.topOf(leaf);
  for (const GangId gang : reservers_) {
    const QueueId queue = cluster_.gangs[gang].queue;
    if (queue != kNone && !ofCandidates_.contains(gang) && cluster_.ledger.topOf(queue) == top) makeDue(gang);
  }
}

void Holds::reviewAll() {
  for (const auto& [gang, holds] : gangs_) makeDue(gang);
}

void Holds::reviewNominatedWorkloads() {
  for (const GangId gang : ofCandidates_) {
    if (!reservers_.contains(gang)) makeDue(gang);
  }
}

bool Holds::hasLapsed(GangId workload) {
  return reservers_.contains(workload) && !stillAwaits(gangs_.at(workload).front());
}

bool Holds::nominationAwaits(PodId pod) const {
  const auto awaits = [&](const Hold& it) {
    return !it.reserved && std::ranges::count(it.awaited, pod, &PodRef::id) > 0;
  };
  return std::ranges::any_of(gangs_, [&](const auto& entry) { return std::ranges::any_of(entry.second, awaits); });
}

void Holds::reviewAwaited() {
  for (auto& [gang, holds] : gangs_) {
    std::vector<PodRef>& awaited = holds.front().awaited;
    while (!awaited.empty() && !stillThere(awaited.back())) awaited.pop_back();
    if (awaited.empty() || std::ranges::min_element(holds, {}, &Hold::stuckAt)->stuckAt <= cluster_.now) makeDue(gang);
  }
}

Time Holds::nextReview() const {
  Time next = kNever;
  for (const auto& [gang, holds] : gangs_) {
    for (const Hold& hold : holds) next = std::min(next, hold.stuckAt);
  }
  return next;
}

// Says whether there are pods left to wait for, all of which are still on their way out.
bool Holds::stillAwaits(Hold& hold) {
  std::erase_if(hold.awaited, [&](const PodRef& pod) { return !stillThere(pod); });
  hold.stuckAt = kNever;
  for (const PodRef& awaited : hold.awaited) {
    const PodRecord& pod = cluster_.pods[awaited.id];
    if (pod.seat.presence == Presence::Leaving) {
      hold.stuckAt = std::min(hold.stuckAt, pod.spec.goneBy + kStuckAfter);
    } else if (!hold.reserved) {
      return false;
    }
  }
  return !hold.awaited.empty() && hold.stuckAt > cluster_.now;
}

bool Holds::subgroupsAreWhole(const GangRecord& gang, const Hold& hold) const {
  int checked = kNone;
  for (const Placement& placement : hold.placements) {
    const int leaf = cluster_.pods[placement.pod].leaf;
    if (checked == leaf) continue;
    checked = leaf;
    for (int part = leaf; part != 0; part = gang.parentOf(part)) {
      if (!gang.satisfied(part)) return false;
    }
  }
  return gang.satisfied();
}

// The pods go on their own nodes if those are ready. The gang's first hold may also take room that came free elsewhere.
std::vector<Placement> Holds::tryToSeat(GangId gang, const Hold& hold, bool first) {
  Trial trial(cluster_);
  for (const Placement& placement : hold.placements) cluster_.unseat(placement.pod);
  const auto placesAfresh = [&] {
    return first && search_.run(gang, cluster_.demandOf(hold.pods()), {Goal::Aim::Everything}) == Outcome::Placed;
  };
  // A restarting gang waits for its own nodes. Any other hold of its may be on one that it has since failed on.
  const bool restarts = cluster_.gangs[gang].restarts(cluster_.now);
  if (restarts && !awaitsOwnPods(cluster_, gang, hold) && placesAfresh() && trial.keep()) return search_.placements();
  {
    Trial onOwnNodes(cluster_);
    // A nomination comes before any reservation, since its victims have gone for it. Otherwise the older hold does.
    const auto comesLater = [&](PodId id) {
      const bool reserved = cluster_.pods[id].seat.presence == Presence::Reserved;
      if (reserved != hold.reserved) return reserved;
      const auto found = holdOfPod_.find(id);
      return found != holdOfPod_.end() && found->second >= hold.serial;
    };
    if (seatAheadOfHeld(cluster_, picker_, hold.placements, comesLater, !hold.reserved) &&
        subgroupsAreWhole(cluster_.gangs[gang], hold)) {
      onOwnNodes.keep();
      trial.keep();
      return hold.placements;
    }
  }
  if (restarts || !placesAfresh()) return {};
  trial.keep();
  return search_.placements();
}

Holds::Settled Holds::settleCandidate(GangId gang, Hold& hold, bool mayAdmit) {
  if (hold.reserved) {
    const bool lapsed = !hold.placements.empty() && !stillAwaits(hold);
    if (lapsed) hold.stuckAt = kNever;
    return {.gang = gang, .broken = lapsed};
  }
  const QueueId queue = cluster_.gangs[gang].queue;
  const Usage& usage = hold.candidate->assignment().usage;
  const Trial trial(cluster_);
  // Once every victim is gone all nominations fit, so none needs to wait for another's quota.
  for (const GangId nominated : cluster_.nominatedWorkloads) cluster_.liftUsage(nominated);
  const bool hasQuota = cluster_.ledger.allows(queue, usage);
  const bool awaitsPods = stillAwaits(hold);
  std::vector<Placement> placements;
  if (!hold.placements.empty()) placements = tryToSeat(hold.candidate->gang(), hold, true);
  const bool hasRoom = hold.placements.empty() || !placements.empty();
  if (hasRoom) hold.stuckAt = kNever;
  if (hasQuota && hasRoom && mayAdmit) return {gang, Plan{gang, hold.candidate, std::nullopt, std::move(placements)}};
  cluster_.liftStopping();
  return {.gang = gang, .broken = !cluster_.ledger.allows(queue, usage) || (!hasRoom && !awaitsPods)};
}

std::optional<Holds::Settled> Holds::settleNext(bool mayAdmit) {
  if (due_.empty()) return std::nullopt;
  Settled settled{due_.extract(due_.begin()).value().second};
  const auto found = gangs_.find(settled.gang);
  if (found == gangs_.end()) return settled;
  std::vector<Hold>& holds = found->second;
  if (holds.front().candidate) return settleCandidate(settled.gang, holds.front(), mayAdmit);
  for (auto hold = holds.begin(); hold != holds.end() && !settled.broken;) {
    const bool first = hold == holds.begin();
    const std::vector<Placement> bound = tryToSeat(settled.gang, *hold, first);
    if (bound.empty()) {
      // A later hold with nothing to wait for waits for the first.
      settled.broken = !stillAwaits(*hold) && (first || !hold->awaited.empty());
      ++hold;
      continue;
    }
    cluster_.commit();
    for (const Placement& placement : bound) {
      holdOfPod_.erase(placement.pod);
      if (hold->reserved)
        cluster_.gangs[settled.gang].shieldFor(cluster_.now, cluster_.pods[placement.pod].spec.created);
    }
    hold = holds.erase(hold);
  }
  if (holds.empty()) drop(settled.gang);
  return settled;
}

Room roomWithoutReservations(const Cluster& cluster, NodeId node) {
  Room room = cluster.nodes[node].room;
  for (const PodId id : cluster.nodes[node].pods) {
    const PodRecord& pod = cluster.pods[id];
    if (pod.seat.presence == Presence::Reserved) room.giveBack(pod.shape->request, pod.seat.devices);
  }
  return room;
}

}  // namespace muster::engine
