#include "engine/admit/displacer.h"

#include <algorithm>

namespace muster::engine {

Displacer::Displacer(Book& book, WorkloadId claimant, const Usage& usage, std::span<const Slot> contested,
                     const Room* room)
    : book_(book),
      ledger_(book.ledger),
      id_(claimant),
      claimant_(book.workloads[claimant]),
      rules_(book.rulesOf(claimant_.queue)),
      usage_(usage),
      contested_(contested),
      room_(room) {}

bool Displacer::permitted(const WorkloadRecord& victim, model::PreemptionPolicy policy) const {
  const auto holdsContested = [&](const Draw& draw) { return std::ranges::count(contested_, draw.slot) > 0; };
  if (victim.spec.evicting || victim.spec.shielded || std::ranges::none_of(victim.charged, holdsContested))
    return false;
  const Cluster& cluster = book_.cluster;
  const auto isOutside = [&](PodId id) {
    const NodeId node = cluster.pods[id].seat.node;
    return node != kNone && cluster.nodes[node].spec.outside;
  };
  if (cluster.nodes.anyOutside() && std::ranges::any_of(cluster.gangs[victim.gang].pods, isOutside)) return false;
  const model::Workload& own = claimant_.spec;
  const bool newerPeer = victim.spec.priority == own.priority && victim.spec.queued > own.queued;
  return policy == model::PreemptionPolicy::Any ||
         (policy != model::PreemptionPolicy::None && victim.spec.priority < own.priority) ||
         (policy == model::PreemptionPolicy::LowerOrNewerEqualPriority && newerPeer);
}

// Among the borrowers at and beneath the queue.
void Displacer::collect(QueueId queue, const Candidate& pattern) {
  const std::vector<QueueId>& children = book_.cluster.queues[queue].children;
  // Fair sharing judges a parent by all that it borrows, not by the contested slots.
  if ((children.empty() || !book_.settings().fairSharing) && !ledger_.borrowsAny(queue, contested_)) return;
  for (const QueueId child : children) collect(child, pattern);
  for (const WorkloadId id : book_.holders[queue]) {
    const WorkloadRecord& victim = book_.workloads[id];
    if (!permitted(victim, rules_.reclaim)) continue;
    const int priority = victim.spec.priority;
    const bool outranked = rules_.preemptsWhileBorrowing && priority < claimant_.spec.priority &&
                           priority <= rules_.borrowingThreshold.value_or(priority);
    const auto cause = outranked && !pattern.owed ? PreemptionCause::ReclaimWhileBorrowing : PreemptionCause::Reclaim;
    candidates_.push_back({id, cause, pattern.shared, pattern.owed, pattern.owed || outranked});
  }
}

void Displacer::collectAll() {
  if (rules_.withinQueue != model::PreemptionPolicy::None && book_.cluster.settings.preempt) {
    for (const WorkloadId id : book_.holders[claimant_.queue]) {
      if (permitted(book_.workloads[id], rules_.withinQueue)) candidates_.push_back({id});
    }
  }
  bool owed = false;
  Usage rest = usage_;
  const bool reclaims = rules_.reclaim != model::PreemptionPolicy::None && book_.cluster.settings.reclaim;
  for (QueueId side = claimant_.queue; reclaims && ledger_.parentOf(side) != kNone; side = ledger_.parentOf(side)) {
    owed |= std::ranges::none_of(rest, [&](const Draw& draw) { return ledger_.borrows(side, draw.slot, draw.amount); });
    for (Draw& draw : rest) draw.amount = std::max<Quantity>(draw.amount - ledger_.freeAtHome(side, draw.slot), 0);
    const QueueId shared = ledger_.parentOf(side);
    for (const QueueId sibling : book_.cluster.queues[shared].children) {
      if (sibling != side) collect(sibling, {.shared = shared, .owed = owed && !book_.settings().fairSharing});
    }
  }
  std::vector<WorkloadId> superiors = claimant_.displacedBy;
  for (size_t at = 0; at < superiors.size(); ++at) {
    for (const WorkloadId next : book_.workloads[superiors[at]].displacedBy) {
      if (std::ranges::count(superiors, next) == 0) superiors.push_back(next);
    }
  }
  std::erase_if(candidates_, [&](const Candidate& it) { return std::ranges::count(superiors, it.id) > 0; });
  std::ranges::sort(candidates_, [&](const auto& left, const auto& right) { return goesBefore(left, right); });
}

bool Displacer::goesBefore(const Candidate& left, const Candidate& right) const {
  const auto key = [&](const Candidate& candidate) {
    const WorkloadRecord& record = book_.workloads[candidate.id];
    const bool own = record.queue == claimant_.queue;
    const bool stopsWork = record.claim == nullptr && !book_.isRecallable(record);
    return std::tuple(stopsWork, own, !candidate.owed, own ? -record.spec.precedence : 0.0, record.spec.priority,
                      record.spec.grant ? -record.spec.grant->since : 0, record.spec.arrival, candidate.id);
  };
  return key(left) < key(right);
}

void Displacer::liftSeats(Lifted& lifted) {
  const WorkloadRecord& record = book_.workloads[lifted.candidate.id];
  const GangId gang = record.claim && record.claim->room ? record.claim->room->gang() : record.gang;
  for (const PodId member : book_.cluster.gangs[gang].pods) {
    const Seat& seat = book_.cluster.pods[member].seat;
    if (takesRoom(seat.presence) && seat.presence != Presence::Leaving) lifted.seats.push_back({member, seat});
  }
}

void Displacer::setAside(const Lifted& lifted, bool aside) {
  const WorkloadRecord& record = book_.workloads[lifted.candidate.id];
  ledger_.add(record.queue, record.charged, aside ? -1 : 1);
  // The budgets of a workload that is leaving were charged when that was decided.
  const Presence gone = record.spec.evicting ? Presence::None : Presence::Evicted;
  for (const auto& [pod, seat] : lifted.seats) {
    const bool running = seat.presence == Presence::Running;
    book_.cluster.seat(pod, !aside ? seat : running && gone != Presence::None ? Seat{seat.node, gone} : Seat{});
  }
}

// A queue's claims may yet be dropped, so they do not put its running work at risk.
bool Displacer::borrowsByGrants(QueueId leaf) {
  const auto countClaims = [&](int sign) {
    for (const WorkloadId id : book_.claimants) {
      const WorkloadRecord& record = book_.workloads[id];
      const auto isIt = [&](const Lifted& lifted) { return lifted.candidate.id == id; };
      if (record.queue == leaf && std::ranges::none_of(lifted_, isIt)) ledger_.add(leaf, record.charged, sign);
    }
  };
  countClaims(-1);
  const bool borrows = ledger_.borrowsAny(leaf, contested_);
  countClaims(1);
  return borrows;
}

// False, with nothing changed, if its queue's quota, one of its pods or their disruption budgets forbid it.
bool Displacer::lift(const Candidate& candidate) {
  Cluster& cluster = book_.cluster;
  const WorkloadRecord& record = book_.workloads[candidate.id];
  if (record.queue != claimant_.queue && !record.claim && !borrowsByGrants(record.queue)) return false;
  Lifted lifted{candidate};
  liftSeats(lifted);
  setAside(lifted, true);
  const bool allowed = std::ranges::all_of(lifted.seats, [&](const Cluster::Move& move) {
    const model::Pod& pod = cluster.pods[move.pod].spec;
    return move.before.presence != Presence::Running ||
           (pod.evictable && (pod.budget == kNone || cluster.budget(pod.budget) >= 0));
  });
  if (allowed) {
    lifted_.push_back(std::move(lifted));
  } else {
    setAside(lifted, false);
  }
  return allowed;
}

void Displacer::restoreAll() {
  for (; !lifted_.empty(); lifted_.pop_back()) setAside(lifted_.back(), false);
}

bool Displacer::fits(bool mayBorrow) {
  const auto borrows = [&](const Draw& draw) { return ledger_.borrows(claimant_.queue, draw.slot, draw.amount); };
  return ledger_.allows(claimant_.queue, usage_) && (mayBorrow || std::ranges::none_of(usage_, borrows)) &&
         (room_ == nullptr || room_->rehearsal.fits(room_->search));
}

// One search for room, to save one for each candidate.
bool Displacer::hopeless() {
  if (room_ == nullptr) return candidates_.empty();
  const Trial trial(book_.cluster);
  for (const Candidate& candidate : candidates_) {
    Lifted lifted{candidate};
    liftSeats(lifted);
    for (const auto& [pod, seat] : lifted.seats) book_.cluster.unseat(pod);
  }
  return candidates_.empty() || !room_->rehearsal.fits(room_->search);
}

// Puts back, latest first, every victim that the claimant can do without.
void Displacer::spare(bool mayBorrow) {
  for (auto at = std::ssize(lifted_) - 2; at >= 0; --at) {
    setAside(lifted_[at], false);
    if (fits(mayBorrow)) {
      lifted_.erase(lifted_.begin() + at);
    } else {
      setAside(lifted_[at], true);
    }
  }
}

bool Displacer::stillBorrows(const Candidate& candidate) const {
  QueueId at = book_.workloads[candidate.id].queue;
  while (at != candidate.shared && ledger_.borrowsAny(at, contested_)) at = ledger_.parentOf(at);
  return at == candidate.shared;
}

bool Displacer::byPolicy() {
  const auto foreign = [](const Candidate& it) { return it.shared != kNone; };
  const bool hasQuotaLeft = std::ranges::all_of(contested_, [&](Slot slot) {
    return ledger_.used(claimant_.queue, slot) < ledger_.total(claimant_.queue, slot);
  });
  // Whether it may end up borrowing, in the order to try.
  std::vector<bool> attempts{true, false};
  if (std::ranges::none_of(candidates_, foreign) || (!rules_.preemptsWhileBorrowing && !hasQuotaLeft)) {
    attempts = {true};
  } else if (!rules_.preemptsWhileBorrowing && std::ranges::none_of(candidates_, &Candidate::owed)) {
    attempts = {false, true};
  }
  for (const bool mayBorrow : attempts) {
    for (const Candidate& candidate : candidates_) {
      if (foreign(candidate) && ((mayBorrow && !candidate.evenToBorrow) || !stillBorrows(candidate))) continue;
      if (!lift(candidate) || !fits(mayBorrow)) continue;
      spare(mayBorrow);
      return true;
    }
    restoreAll();
  }
  return false;
}

std::optional<Displacement> Displacer::run() {
  if (!preempts(rules_)) return std::nullopt;
  Cluster& cluster = book_.cluster;
  const Trial trial(cluster);
  // What is on its way out costs nothing, whatever the policies say.
  std::vector<Lifted> leaving;
  for (const WorkloadId id : book_.evicting) {
    if (book_.workloads[id].queue == kNone) continue;
    Lifted& lifted = leaving.emplace_back(Lifted{{id}});
    if (room_ != nullptr) liftSeats(lifted);
    setAside(lifted, true);
  }
  for (const PodId pod : room_ != nullptr ? cluster.terminating : std::set<PodId>()) {
    if (cluster.now < cluster.pods[pod].spec.goneBy + kStuckAfter) cluster.unseat(pod);
  }

  bool found = fits(true);
  if (!found) {
    collectAll();
    found = !hopeless() && (book_.settings().fairSharing ? byShare() : byPolicy());
  }
  std::optional<Displacement> result;
  if (found) {
    result.emplace();
    for (const Lifted& lifted : lifted_) result->victims.push_back({lifted.candidate.id, id_, lifted.candidate.cause});
    const auto first = contested_.empty() ? usage_.end() : std::ranges::find(usage_, contested_[0], &Draw::slot);
    if (first != usage_.end()) result->borrowLevel = ledger_.borrowLevel(claimant_.queue, first->slot, first->amount);
    for (const auto& [pod, before] : room_ != nullptr ? cluster.movesSince(trial.mark()) : std::span<Cluster::Move>()) {
      if (takesRoom(before.presence) && !takesRoom(cluster.pods[pod].seat.presence))
        result->awaitedPods.push_back({pod, cluster.pods[pod].serial});
    }
  }
  restoreAll();
  for (const Lifted& lifted : leaving) setAside(lifted, false);
  return result;
}

}  // namespace muster::engine
