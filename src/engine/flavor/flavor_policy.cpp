#include "engine/flavor/flavor_policy.h"

#include <algorithm>

#include "engine/flavor/flavor_victims.h"

namespace muster::engine {

void FlavorPolicy::note(const Changes& changes) {
  if (changes.layout) parts_.workloads.flavors().noteLayoutChange();
  if (!changes.queues) return;
  unplaced_.clear();
  due_.clear();
  strictHeads_.clear();
}

void FlavorPolicy::beginBatch() {
  cycle_.clear();
  postponed_.clear();
}

GangId FlavorPolicy::strictlyFirst(QueueId leaf) const {
  if (!cluster_.queues[leaf].spec.admission->strictOrder) return kNone;
  for (const GangId id : cluster_.nominatedWorkloads) {
    if (cluster_.gangs[id].queue == leaf) return id;
  }
  const LineSet& lines = parts_.waitList.of(leaf).forGrant;
  return lines.empty() ? kNone : (*lines.begin())->head().gang;
}

void FlavorPolicy::refresh(QueueId leaf) {
  const LineSet& awake = parts_.waitList.of(leaf).awake;
  if (!awake.empty() && !(*awake.begin())->head().asksForGrant) {
    unplaced_.insert(leaf);
  } else {
    unplaced_.erase(leaf);
  }
  if (!awake.empty()) due_.insert(cluster_.ledger.topOf(leaf));
  if (!cluster_.queues[leaf].spec.admission->strictOrder) return;
  // The last head may have kept quota from others.
  const GangId first = strictlyFirst(leaf);
  const auto [known, added] = strictHeads_.try_emplace(leaf, first);
  if (known->second != first) cluster_.changes.reservations = true;
  known->second = first;
}

Assignment FlavorPolicy::firstAssignment(GangId id) {
  return FlavorChooser(parts_, id, fullCounts(cluster_.gangs[id].workload->spec)).first();
}

std::optional<FlavorPolicy::Entrant> FlavorPolicy::entrantOf(QueueId leaf) {
  const LineSet& awake = parts_.waitList.of(leaf).awake;
  const model::AdmissionRules& rules = *cluster_.queues[leaf].spec.admission;
  const Line* line = nullptr;
  if (const GangId first = strictlyFirst(leaf); first != kNone) {
    line = parts_.waitList.lineOf(first);
  } else if (!awake.empty()) {
    line = *awake.begin();
  }
  // What is lent now could not be taken back for a parked head later, unless its queue may take anything back.
  if (line == nullptr || !line->head().asksForGrant || (!line->awake && rules.reclaim == model::PreemptionPolicy::Any))
    return std::nullopt;
  Entrant entrant{line->head().gang, leaf, firstAssignment(line->head().gang), !line->awake, cluster_.usageVersion};
  if (entrant.blocks && entrant.assignment.fit != QuotaFit::NoVictims) return std::nullopt;
  return entrant;
}

// This returns false if the tree has no workload to try.
bool FlavorPolicy::beginCycle(QueueId top) {
  kept_.clear();
  cluster_.ledger.forEachLeaf(top, [&](QueueId leaf) {
    if (std::optional<Entrant> entrant = entrantOf(leaf)) cycle_.push_back(std::move(*entrant));
  });
  const auto isPostponed = [&](const Entrant& entrant) { return postponed_.contains(entrant.gang); };
  if (!std::ranges::all_of(cycle_, [&](const Entrant& it) { return it.blocks || isPostponed(it); }))
    std::erase_if(cycle_, isPostponed);
  if (std::ranges::all_of(cycle_, &Entrant::blocks)) cycle_.clear();
  std::ranges::sort(cycle_, {}, [&](const Entrant& entrant) {
    const model::Workload& workload = cluster_.gangs[entrant.gang].workload->spec;
    return std::tuple(cluster_.settings.admission.fairSharing ? 0 : entrant.assignment.borrowLevel,
                      -int64_t{workload.priority}, workload.queued, workload.arrival, entrant.queue);
  });
  return !cycle_.empty();
}

// Returns the index of the entrant beneath the queue that goes first, or the cycle's size if there is none. At each
// level the side that would not borrow wins, then the one with the smaller share, and then the earlier entrant.
size_t FlavorPolicy::fairest(QueueId queue) {
  const std::vector<QueueId>& children = cluster_.queues[queue].children;
  if (children.empty()) return std::ranges::find(cycle_, queue, &Entrant::queue) - cycle_.begin();
  std::optional<std::tuple<bool, BorrowedShare, size_t>> best;
  for (const QueueId child : children) {
    const size_t index = fairest(child);
    if (index == cycle_.size()) continue;
    const Usage& usage = cycle_[index].assignment.usage;
    const SupposedUsage admitted(cluster_.ledger, cycle_[index].queue, usage, 1);
    const auto borrows = [&](const Draw& draw) { return draw.amount > 0 && cluster_.ledger.borrows(child, draw.slot); };
    const std::tuple standing(std::ranges::any_of(usage, borrows), cluster_.ledger.share(child), index);
    if (!best || standing < *best) best = standing;
  }
  return best ? std::get<size_t>(*best) : cycle_.size();
}

// A head that would not borrow keeps only its queue's own quota, so that the others keep theirs.
KeptQuota FlavorPolicy::keptBy(const Entrant& entrant) const {
  KeptQuota kept{entrant.gang, entrant.assignment.usage};
  const FlavorLedger& ledger = cluster_.ledger;
  for (auto& [slot, amount] : entrant.assignment.borrowLevel == 0 ? std::span(kept.usage) : std::span<Draw>())
    amount = std::clamp<WideAmount>(ledger.total(entrant.queue, slot) - ledger.used(entrant.queue, slot), 0, amount);
  return kept;
}

std::vector<KeptQuota> FlavorPolicy::keptFrom(QueueId leaf) {
  std::vector<KeptQuota> kept;
  cluster_.ledger.forEachLeaf(cluster_.ledger.topOf(leaf), [&](QueueId other) {
    const std::optional<Entrant> entrant =
        other != leaf && strictlyFirst(other) != kNone ? entrantOf(other) : std::nullopt;
    if (entrant && entrant->blocks) kept.push_back(keptBy(*entrant));
  });
  return kept;
}

// This returns null if the entrant is not to be served in this cycle.
Line* FlavorPolicy::lineOfFirstEntrant() {
  if (cluster_.settings.admission.fairSharing) {
    const auto winner = cycle_.begin() + static_cast<ptrdiff_t>(fairest(cluster_.ledger.topOf(cycle_.front().queue)));
    std::rotate(cycle_.begin(), winner, winner + 1);
  }
  Entrant& entrant = cycle_.front();
  Line* line = parts_.waitList.lineOf(entrant.gang);
  if (line == nullptr || line->head().gang != entrant.gang || !line->head().asksForGrant) return nullptr;
  if (entrant.blocks) kept_.push_back(keptBy(entrant));
  if (entrant.blocks || !line->awake) return nullptr;
  if (entrant.assignedAtVersion == cluster_.usageVersion) return line;
  // One whose choice an earlier admission has spoilt competes again in the next cycle.
  const Assignment now = firstAssignment(entrant.gang);
  entrant.assignedAtVersion = cluster_.usageVersion;
  return now.fit == entrant.assignment.fit && now.flavors == entrant.assignment.flavors ? line : nullptr;
}

bool FlavorPolicy::mayGoOutOfTurn(const Line& line) const {
  const GangId first = strictlyFirst(line.queue);
  return parts_.workloads.blocker() == kNone && cluster_.settings.allocate &&
         (first == kNone || first == line.head().gang);
}

NextLine FlavorPolicy::next() {
  if (!unplaced_.empty()) return {*parts_.waitList.of(*unplaced_.begin()).awake.begin(), NextLine::Footing::Admitted};
  while (!due_.empty() && parts_.workloads.blocker() == kNone && cluster_.settings.allocate) {
    if (cycle_.empty() && !beginCycle(*due_.begin())) {
      due_.erase(due_.begin());
    } else if (Line* line = lineOfFirstEntrant()) {
      const bool borrows = cluster_.ledger.wouldBorrow(line->queue, cycle_.front().assignment.usage);
      return {line, borrows ? NextLine::Footing::Borrowing : NextLine::Footing::InsideGuarantee};
    } else {
      cycle_.pop_front();
    }
  }
  return {};
}

// A workload further back in another queue may be inside its guarantee. It would then take the room that the borrower
// had evicted others for.
bool FlavorPolicy::postpones(const Plan& plan) {
  if (plan.victims.empty() || plan.insideGuarantee || !cluster_.settings.admission.onPlacement) return false;
  const QueueId own = cluster_.gangs[plan.gang].queue;
  bool othersWait = false;
  cluster_.ledger.forEachLeaf(cluster_.ledger.topOf(own), [&](QueueId leaf) {
    othersWait |= leaf != own && !parts_.waitList.of(leaf).awake.empty();
  });
  return othersWait && postponed_.insert(plan.gang).second;
}

Served FlavorPolicy::serve(Line& line) {
  if (!line.head().asksForGrant) return QueuePolicy::serve(line);
  const GangId id = line.head().gang;
  std::optional<Entrant> entrant;
  if (!cycle_.empty() && cycle_.front().gang == id) {
    entrant = std::move(cycle_.front());
    cycle_.pop_front();
  }
  const std::vector<KeptQuota> kept = entrant ? kept_ : keptFrom(line.queue);
  AdmissionSearch search(parts_, id, kept, &line);
  const std::optional<Plan> plan = search.planAdmission();
  if (plan && postpones(*plan)) return Served::Postponed;
  const Served served = plan ? parts_.starter.carryOut(*plan) : Served::NoRoom;
  if (served < Served::HeldByBrake) return served;
  // A strict head that fails now keeps its quota for the rest of the cycle, as one that was parked before does.
  const model::AdmissionRules& rules = *cluster_.queues[line.queue].spec.admission;
  const bool keeps = rules.strictOrder && rules.reclaim != model::PreemptionPolicy::Any;
  if (keeps && entrant && entrant->assignment.fit == QuotaFit::NoVictims) kept_.push_back(keptBy(*entrant));
  parts_.waitList.watch(line, WaitList::Trigger::Queue, cluster_.ledger.topOf(line.queue));
  parts_.waitList.watch(line, WaitList::Trigger::Layout);
  if (search.keeper() != kNone || !parts_.holds.reservers().empty())
    parts_.waitList.watch(line, WaitList::Trigger::Reservation);
  return search.isHopeful() || plan ? served : Served::Hopeless;
}

std::optional<Plan> FlavorPolicy::planReservation(GangId id) {
  if (!cluster_.gangs[id].asksForGrant()) return QueuePolicy::planReservation(id);
  // Kueue makes none.
  if (!cluster_.settings.admission.onPlacement) return std::nullopt;
  const GangId first = strictlyFirst(cluster_.gangs[id].queue);
  return first == kNone || first == id ? AdmissionSearch(parts_, id).planReservation() : std::nullopt;
}

const std::optional<Footprint>& FlavorPolicy::leastRoomOf(Line& line) {
  if (!line.head().asksForGrant) return QueuePolicy::leastRoomOf(line);
  // A flavor that loses its last node no longer needs room.
  if (!line.footprint || !parts_.workloads.alwaysNeedsRoom(line.head().gang))
    line.footprint = footprintOfWorkload(cluster_, parts_.workloads, line.head().gang);
  return line.footprint;
}

// Each pod set must find its least count in the unused quota of some flavor, resource by resource.
bool FlavorPolicy::mayBeInsideGuarantee(Line& line) {
  if (!line.head().asksForGrant) return QueuePolicy::mayBeInsideGuarantee(line);
  const FlavorLedger& ledger = cluster_.ledger;
  for (const model::PodSet& podSet : cluster_.gangs[line.head().gang].workload->spec.podSets) {
    const int pods = leastPods(podSet);
    for (const auto& [resource, amount] : podSet.charge) {
      bool fits = amount == 0 || pods == 0;
      for (Slot slot = 0; slot < ledger.slots() && !fits; ++slot)
        fits = ledger.resourceOf(slot) == resource && !ledger.borrows(line.queue, slot, WideAmount{amount} * pods);
      if (!fits) return false;
    }
  }
  return true;
}

std::unique_ptr<VictimRules> FlavorPolicy::victimRules(const Proposal& proposal) {
  return std::make_unique<FlavorVictims>(cluster_, proposal);
}

}  // namespace muster::engine
