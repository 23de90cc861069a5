#include "engine/admit/admitter.h"

#include <algorithm>

namespace muster::engine {

void Admitter::decide(model::Decisions& decisions) {
  decisions_ = &decisions;
  acted_ = false;
  if (!cluster_.brake.isOn()) heldByBrake_.clear();
  while (!overdueAt_.empty() && overdueAt_.begin()->first <= cluster_.now)
    markDue(overdueAt_.extract(overdueAt_.begin()).value().second);
  claimsDue_ |= claimsStuckAt_ <= cluster_.now;
  while (!isBlocked() && cluster_.settings.allocate) {
    if (std::exchange(claimsDue_, false)) {
      claimsStuckAt_ = kNever;
      for (const WorkloadId id : std::vector(book_.claimants)) settleClaim(id);
    } else if (due_.empty()) {
      break;
    } else if (const QueueId top = *due_.begin(); !runCycle(top)) {
      due_.erase(top);
    }
  }
  decisions_ = nullptr;
}

Time Admitter::nextDecision() const {
  if (acted_) return cluster_.now;
  if (isBlocked() || !cluster_.settings.allocate) return kNever;
  if (!due_.empty() || (claimsDue_ && !book_.claimants.empty())) return cluster_.now;
  return std::min(claimsStuckAt_, overdueAt_.empty() ? kNever : overdueAt_.begin()->first);
}

int Admitter::plansHeld() const {
  return static_cast<int>(std::ranges::count_if(heldByBrake_, [&](uint64_t it) { return waiting_.hasRow(it); }));
}

Admitter::Entry Admitter::entryOf(QueueId queue) {
  Entry entry{queue};
  const std::set<Waiting::Place>& all = waiting_.all(queue);
  if (all.empty()) return entry;
  if (!book_.rulesOf(queue).strictOrder) {
    entry.head = waiting_.next(queue);
    entry.blocker = overdueIn(queue, entry.blockerOffer);
  } else if (const auto claims = [&](WorkloadId id) { return book_.workloads[id].queue == queue; };
             std::ranges::none_of(book_.claimants, claims)) {
    const WorkloadId first = all.begin()->id;
    if (!waiting_.isParked(first)) {
      entry.head = first;
    } else if (entry.blocker = overdueIn(queue, entry.blockerOffer); entry.blocker == kNone) {
      // What is lent now could not be taken back for it later.
      entry.blockerOffer = judge_.firstOffer(first);
      if (entry.blockerOffer.fit == Fit::NoVictims && book_.rulesOf(queue).reclaim != model::PreemptionPolicy::Any)
        entry.blocker = first;
    }
  }
  if (entry.head != kNone) entry.headOffer = judge_.firstOffer(entry.head);
  return entry;
}

// Takes one workload from each queue of the tree. False if there was none to take.
bool Admitter::runCycle(QueueId top) {
  std::vector<Entry> entries;
  forEachLeaf(top, [&](QueueId leaf) {
    if (Entry entry = entryOf(leaf); entry.first() != kNone) entries.push_back(std::move(entry));
  });
  if (std::ranges::count(entries, GangId{-1}, &Entry::head) == std::ssize(entries)) return false;

  const auto age = [&](const Entry& entry) {
    const model::Workload& workload = book_.workloads[entry.first()].spec;
    return std::tuple(book_.settings().fairSharing ? 0 : entry.offer().borrowLevel, -int64_t{workload.priority},
                      workload.queued, workload.arrival, entry.queue);
  };
  std::ranges::sort(entries, {}, age);
  Kept kept;
  bool changed = false;
  for (auto rest = std::span(entries); !rest.empty() && !isBlocked(); rest = rest.subspan(1)) {
    if (book_.settings().fairSharing) {
      const auto winner = rest.begin() + static_cast<ptrdiff_t>(fairest(top, rest));
      std::rotate(rest.begin(), winner, winner + 1);
    }
    const Entry& entry = rest.front();
    const auto keep = [&] { kept.emplace_back(entry.queue, demandToKeep(entry)); };
    const auto placeOf = [&](WorkloadId id) { return waiting_.placeOf(id); };
    const bool blocks = entry.blocker != kNone && waiting_.signatureOf(entry.blocker) != 0;
    const bool serves = entry.head != kNone && waiting_.signatureOf(entry.head) != 0;
    const bool headFirst = serves && blocks && placeOf(entry.head) < placeOf(entry.blocker);
    if (blocks && !headFirst) keep();
    if (serves) {
      // One whose offer an earlier admission has spoilt competes again in the next cycle.
      const Offer now = changed ? judge_.firstOffer(entry.head) : entry.headOffer;
      if (now.fit == entry.headOffer.fit && now.choices == entry.headOffer.choices) {
        const uint64_t before = version_;
        serve(entry.head, kept);
        changed |= version_ != before;
      }
    }
    if (blocks && headFirst) keep();
  }
  return true;
}

// The index of the entry beneath the queue that goes first. At each level, the side that would not borrow wins, then
// the one with the smaller share, then the earlier entry. The size of `entries` if there is none.
size_t Admitter::fairest(QueueId queue, std::span<const Entry> entries) {
  const std::vector<QueueId>& children = cluster_.queues[queue].children;
  if (children.empty()) return std::ranges::find(entries, queue, &Entry::queue) - entries.begin();
  std::optional<std::tuple<bool, Share, size_t>> best;
  for (const QueueId child : children) {
    const size_t index = fairest(child, entries);
    if (index == entries.size()) continue;
    const Usage& usage = entries[index].offer().usage;
    book_.ledger.add(entries[index].queue, usage, 1);
    const auto borrows = [&](const Draw& draw) { return draw.amount > 0 && book_.ledger.borrows(child, draw.slot); };
    const std::tuple standing(std::ranges::any_of(usage, borrows), book_.ledger.share(child), index);
    book_.ledger.add(entries[index].queue, usage, -1);
    if (!best || standing < *best) best = standing;
  }
  return best ? std::get<size_t>(*best) : entries.size();
}

// Only as much as its queue could give it, so that the others keep their own.
Usage Admitter::demandToKeep(const Entry& entry) const {
  Usage usage = entry.blockerOffer.usage;
  const Ledger& ledger = book_.ledger;
  for (auto& [slot, amount] : usage) {
    const Quantity most =
        entry.blockerOffer.borrowLevel > 0 ? ledger.limit(entry.queue, slot) : ledger.total(entry.queue, slot);
    amount = std::clamp<Quantity>(most - ledger.used(entry.queue, slot), 0, amount);
  }
  return usage;
}

// Quota that is kept for another may send a workload to another flavor, or make it wait. It never adds a victim.
void Admitter::yieldTo(const Kept& kept, WorkloadId id, Verdict& verdict) {
  const auto countKept = [&](int sign) {
    for (const auto& [queue, usage] : kept) book_.ledger.add(queue, usage, sign);
  };
  const auto countVictims = [&](int sign) {
    if (verdict.kind != Verdict::Kind::Preempt) return;
    std::vector leaving(book_.evicting.begin(), book_.evicting.end());
    for (const Preemption& preemption : verdict.displacement.victims) leaving.push_back(preemption.victim);
    for (const WorkloadId each : leaving)
      book_.ledger.add(book_.workloads[each].queue, book_.workloads[each].charged, sign);
  };
  countKept(1);
  countVictims(-1);
  const bool allowed = book_.ledger.allows(book_.workloads[id].queue, verdict.offer.usage);
  countVictims(1);
  if (!allowed && verdict.kind == Verdict::Kind::Admit) verdict = judge_.judge(id);
  if (!allowed && verdict.kind == Verdict::Kind::Preempt) verdict.kind = Verdict::Kind::Wait;
  countKept(-1);
}

void Admitter::serve(WorkloadId id, const Kept& kept) {
  Verdict verdict;
  std::vector<WorkloadId> lifted;
  {
    const Trial trial(cluster_);
    lifted = liftReservationsFor(id);
    verdict = judge_.judge(id);
    if (verdict.kind != Verdict::Kind::Wait && !kept.empty()) yieldTo(kept, id, verdict);
  }
  heldByBrake_.erase(waiting_.signatureOf(id));
  if (verdict.kind == Verdict::Kind::Preempt && !verdict.displacement.victims.empty() && cluster_.brake.isOn()) {
    heldByBrake_.insert(waiting_.signatureOf(id));
    return waiting_.park(id, true);
  }
  if (verdict.kind == Verdict::Kind::Wait) return waiting_.park(id, verdict.lacksRoom);
  for (const WorkloadId reserver : lifted) dropReservation(reserver);
  if (verdict.kind == Verdict::Kind::Preempt) return startClaim(id, std::move(verdict));
  admit(id, std::move(verdict.offer), std::move(verdict.room));
}

void Admitter::admit(WorkloadId id, Offer offer, std::unique_ptr<Rehearsal> room) {
  WorkloadRecord& record = book_.workloads[id];
  const std::vector<StandIns::Spot> spots = room ? room->spots() : std::vector<StandIns::Spot>();
  room.reset();
  withdraw(id);
  offer.grant.since = cluster_.now;
  record.spec.grant = std::move(offer.grant);
  record.spec.evicting = record.spec.started = false;
  record.spec.blocksOthers = book_.settings().oneAtATime;
  record.ownGrant = true;
  record.admittedInBatch = cluster_.batch;
  enter(id);
  reshape(id);
  if (!spots.empty()) {
    standIns_.seatAt(record.gang, spots);
    recordDomains(id, *record.spec.grant, spots);
  }
  decisions_->admissions.push_back({id, *record.spec.grant});
  acted_ = true;
}

void Admitter::recordDomains(WorkloadId id, model::Grant& grant, std::span<const StandIns::Spot> spots) {
  const WorkloadRecord& record = book_.workloads[id];
  for (size_t index = 0; index < record.leaves.size(); ++index) {
    model::PodSetGrant& granted = grant.podSets[index];
    std::span<const Symbol> levels = book_.flavors.levelsUnder(granted);
    if (levels.empty()) continue;
    // A host name says all the rest.
    if (levels.back().view() == kHostnameLabel) levels = levels.last(1);
    std::map<std::vector<Symbol>, int> counts;
    const std::vector<Layout::Leaf>& leaves = record.leaves[index];
    for (const StandIns::Spot& spot : spots) {
      if (spot.leaf < leaves.front().subgroup || spot.leaf > leaves.back().subgroup) continue;
      const model::Node& node = cluster_.nodes[spot.node].spec;
      std::vector<Symbol> values;
      for (const Symbol& level : levels) {
        const Symbol* value = model::findLabel(node.labels, level);
        values.push_back(value != nullptr ? *value : level.view() == kHostnameLabel ? node.name : Symbol());
      }
      ++counts[values];
    }
    granted.levels.assign(levels.begin(), levels.end());
    for (const auto& [values, count] : counts) granted.domains.push_back({values, count});
  }
}

}  // namespace muster::engine
