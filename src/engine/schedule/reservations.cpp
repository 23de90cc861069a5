#include "engine/schedule/reservations.h"

#include <algorithm>

namespace muster::engine {
namespace {

// Reservations of several queues can displace each other in a circle, which must not keep the batch from ending.
constexpr int kMostReservationsPerBatch = 8;
// On a busy cluster, no borrower's reservation begins while this part of the nodes is reserved.
constexpr double kMostReservedPart = 0.06;

}  // namespace

void Reservations::note(const Changes& changes) {
  if (changes.queues) {
    toCheck_.clear();
    nextInTurn_.clear();
    timers_ = {};
    neverFitting_.clear();
    setAside_.clear();
  }
  if (changes.layout || changes.permanentRoom) revive(neverFitting_);
  if (changes.reservations) toCheck_.merge(nextInTurn_);
}

void Reservations::revive(std::vector<uint64_t>& signatures) {
  for (const uint64_t signature : std::exchange(signatures, {})) {
    if (Line* line = parts_.waitList.find(signature)) parts_.waitList.setMayReserve(*line, true);
  }
}

GangId Reservations::reserverIn(QueueId leaf) const {
  const std::set<GangId>& reservers = parts_.holds.reservers();
  const auto found = std::ranges::find(reservers, leaf, [&](GangId id) { return cluster_.gangs[id].queue; });
  return found == reservers.end() ? kNone : *found;
}

bool Reservations::isFirstInQueue(const Line& line) const {
  const GangId reserver = reserverIn(line.queue);
  if (reserver != kNone)
    return reserver == line.head().gang || line.head().priority() > cluster_.gangs[reserver].spec.priority;
  const LineSet& waiting = parts_.waitList.of(line.queue).reservers;
  return waiting.empty() || !((*waiting.begin())->head() < line.head());
}

bool Reservations::reserve(GangId id) {
  const int64_t before = cluster_.effort;
  const std::optional<Plan> plan = policies_.of(cluster_.gangs[id].queue).planReservation(id);
  parts_.starter.spend(cluster_.effort - before);
  if (plan && parts_.holds.renew(*plan)) return true;
  return plan && parts_.starter.carryOut(*plan) == Served::Done;
}

// Reserved nodes idle until the last of them is free, and every queue of a busy cluster has a gang that is due.
bool Reservations::holdTooMuch() const {
  if (!cluster_.turnover.isSteady()) return false;
  std::vector<bool> counted(cluster_.nodes.end());
  int held = 0;
  for (const GangId reserver : parts_.holds.reservers()) {
    const std::vector<Placement>& placements = parts_.holds.of(reserver).front().placements;
    // A reservation of quota alone counts as a node.
    held += placements.empty() ? 1 : 0;
    for (const Placement& placement : placements) {
      held += counted[placement.node] ? 0 : 1;
      counted[placement.node] = true;
    }
  }
  return held > 0 && held >= kMostReservedPart * cluster_.nodes.presentCount();
}

// Where reservations take turns, this order is what keeps any gang from waiting for ever.
QueueId Reservations::takeLongestWaiting() {
  const auto weightedWait = [&](QueueId leaf) {
    const LineSet& waiting = parts_.waitList.of(leaf).reservers;
    if (waiting.empty()) return kNever;
    const GangId id = (*waiting.begin())->head().gang;
    return (cluster_.now - waitingSince(cluster_, id)) * cluster_.norms.weightOf(cluster_.gangs[id].spec.priority);
  };
  const bool takeTurns = cluster_.turnover.isSteady() && !holdTooMuch();
  return toCheck_.extract(takeTurns ? std::ranges::max_element(toCheck_, {}, weightedWait) : toCheck_.begin()).value();
}

bool Reservations::reserveNext() {
  if (!cluster_.settings.reserve) return false;
  if (!setAside_.empty() && throttle_.take(cluster_)) {
    revive(setAside_);
    return true;
  }
  timers_.moveDue(cluster_.now, toCheck_);
  if (!cluster_.turnover.isSteady()) toCheck_.merge(nextInTurn_);
  if (toCheck_.empty()) return false;
  const QueueId leaf = takeLongestWaiting();
  const LineSet& waiting = parts_.waitList.of(leaf).reservers;
  if (waiting.empty()) return true;

  Line& line = **waiting.begin();
  const GangId id = line.head().gang;
  // An urgent claimant that could evict, and is only patient, has no time to lose.
  const GangRecord& gang = cluster_.gangs[id];
  const bool pressed = cluster_.turnover.isSteady() && gang.deferral.hasVictims &&
                       cluster_.norms.tierOf(gang.spec.priority) == Norms::Tier::Urgent;
  if (const Time due = waitingSince(cluster_, id) + (pressed ? 0 : cluster_.settings.reserveAfter);
      due > cluster_.now) {
    timers_.add(due, leaf);
    return true;
  }
  const GangId rival = reserverIn(leaf);
  if (rival != kNone && cluster_.gangs[id].spec.priority <= cluster_.gangs[rival].spec.priority) return true;
  if (rival == kNone && !pressed && !policies_.of(leaf).mayBeInsideGuarantee(line) && holdTooMuch()) {
    nextInTurn_.insert(leaf);
    return true;
  }
  if (parts_.starter.hasSpentItsEffort() || madeInBatch_[leaf] >= kMostReservationsPerBatch) {
    timers_.add(cluster_.now + kRetryPeriod, leaf);
    return true;
  }
  if (reserve(id)) {
    ++madeInBatch_[leaf];
    return true;
  }
  const bool lasting =
      !line.head().asksForGrant && !parts_.holds.any() && !cluster_.rules.any() && cluster_.terminating.empty();
  (lasting ? neverFitting_ : setAside_).push_back(line.signature);
  if (setAside_.size() == 1 && !lasting) throttle_.take(cluster_);
  parts_.waitList.setMayReserve(line, false);
  return true;
}

Line* Reservations::firstForRareRoom() {
  Line* first = nullptr;
  const auto rank = [&](const Line* line) {
    return std::tuple(-line->footprint->size, !line->mayBeInsideGuarantee, waitingSince(cluster_, line->head().gang),
                      line->head().gang);
  };
  for (Line* line : cluster_.settings.reserve ? parts_.waitList.shortLines().withRoom() : std::vector<Line*>()) {
    const GangId id = line->head().gang;
    if (first != nullptr && rank(first) < rank(line)) continue;
    if (!parts_.holds.reservers().contains(id)) {
      if (!needsRareRoom(cluster_, *line->footprint)) continue;
      const LineSet& waiting = parts_.waitList.of(line->queue).reservers;
      const GangId rival = reserverIn(line->queue);
      const bool outranked = (!waiting.empty() && (*waiting.begin())->head().priority() > line->head().priority()) ||
                             (rival != kNone && cluster_.gangs[rival].spec.priority > line->head().priority());
      const bool isDue = waitingSince(cluster_, id) + cluster_.settings.reserveAfter <= cluster_.now;
      if (!line->mayBeInsideGuarantee && (outranked || !isDue)) continue;
    }
    if (policies_.of(line->queue).mayGoOutOfTurn(*line)) first = line;
  }
  // A reserver whose own pods are held is in no line, and settles next.
  const auto comesEarlier = [&](GangId id) {
    const Holds::Hold& hold = parts_.holds.of(id).front();
    return !hold.candidate && std::ssize(hold.placements) >= first->footprint->pods &&
           cluster_.gangs[id].spec.created < first->head().created && parts_.holds.isDue(id);
  };
  return first == nullptr || std::ranges::any_of(parts_.holds.reservers(), comesEarlier) ? nullptr : first;
}

Time Reservations::nextDecision() const {
  return std::min(setAside_.empty() ? kNever : throttle_.next(cluster_), timers_.next());
}

}  // namespace muster::engine
