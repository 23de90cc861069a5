#include "engine/schedule/reservations.h"

#include <algorithm>

namespace muster::engine {
namespace {

// Reservations of several queues can displace each other in a circle, which must not keep the batch from ending.
constexpr int kMostReservationsPerBatch = 8;

}  // namespace

void Reservations::note(const Changes& changes) {
  if (changes.queues) {
    toCheck_.clear();
    timers_ = {};
    neverFitting_.clear();
    setAside_.clear();
  }
  if (changes.layout || changes.permanentRoom) revive(neverFitting_);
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

bool Reservations::reserve(GangId id) {
  const int64_t before = cluster_.effort;
  const std::optional<Plan> plan = policies_.of(cluster_.gangs[id].queue).planReservation(id);
  parts_.starter.spend(cluster_.effort - before);
  if (plan && parts_.holds.renew(*plan)) return true;
  return plan && parts_.starter.carryOut(*plan) == Served::Done;
}

bool Reservations::reserveNext() {
  if (!cluster_.settings.reserve) return false;
  if (!setAside_.empty() && throttle_.take(cluster_)) {
    revive(setAside_);
    return true;
  }
  timers_.moveDue(cluster_.now, toCheck_);
  if (toCheck_.empty()) return false;
  const QueueId leaf = toCheck_.extract(toCheck_.begin()).value();
  const LineSet& waiting = parts_.waitList.of(leaf).reservers;
  if (waiting.empty()) return true;

  Line& line = **waiting.begin();
  const GangId id = line.head().gang;
  if (const Time due = waitingSince(cluster_, id) + cluster_.settings.reserveAfter; due > cluster_.now) {
    timers_.add(due, leaf);
    return true;
  }
  const GangId rival = reserverIn(leaf);
  if (rival != kNone && cluster_.gangs[id].spec.priority <= cluster_.gangs[rival].spec.priority) return true;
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

Time Reservations::nextDecision() const {
  return std::min(setAside_.empty() ? kNever : throttle_.next(cluster_), timers_.next());
}

}  // namespace muster::engine
