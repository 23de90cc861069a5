#include "engine/schedule/patience.h"

#include <algorithm>

namespace muster::engine {
namespace {

// A claimant waits so many times as long as its victims have run, GPU for GPU. A share comes back with the next turns
// at free room anyway, so it is worth the least. An urgent claimant waits half as long.
constexpr double kPriorityWeight = 4;
constexpr double kShareWeight = 16;
constexpr double kUrgentPart = 0.5;

// All times follow from Settings::patience. These are at its default of 3 minutes.
constexpr Duration kDefaultPatience = 3 * kMinute;
constexpr Duration kLongestWorthAwaiting = 10 * kMinute;
constexpr Duration kLongestRunCounted = 2 * kHour;
constexpr Duration kJustStarted = kMinute;
constexpr Duration kPauseInsideGuarantee = 2 * kMinute;
constexpr Duration kShortestPause = kMinute;
constexpr Duration kLongestPause = 30 * kMinute;
// Victims that are worth it only in hours say that cheap ones are not about to turn up. This divides those hours.
constexpr int kPartOfWaitUnsearched = 4;
// Searches that fall due close together share a batch.
constexpr Duration kSearchGrid = 10 * kSecond;

Duration scaled(const Cluster& cluster, Duration atDefault) {
  const double factor = static_cast<double>(cluster.settings.patience) / kDefaultPatience;
  return std::max<Duration>(static_cast<Duration>(static_cast<double>(atDefault) * factor), 1);
}

Time latestStartOf(const Cluster& cluster, const Victim& victim) {
  const GangRecord& gang = cluster.gangs[victim.gang];
  // An admitted workload starts again when it restarts its pods.
  Time latest = gang.workload ? gang.workload->spec.grant->since : 0;
  for (const PodId id : victim.pods) latest = std::max(latest, cluster.pods[id].spec.started);
  return latest;
}

bool goesByShare(model::EvictionCause cause) {
  return cause == model::EvictionCause::Reclaimed || cause == model::EvictionCause::FairSharing;
}

}  // namespace

void Patience::beginTurn(const Claimant& claimant, const Footprint& footprint) {
  const auto& [id, waitingSince, mayBeInsideGuarantee, firstInQueue] = claimant;
  GangRecord& gang = cluster_.gangs[id];
  const double rate = cluster_.turnover.rateOn(*footprint.filter);
  if (gang.deferral.searchedAt < waitingSince || rate == 0) gang.deferral = {.putOffUntil = gang.deferral.putOffUntil};
  if (rate == 0 || gang.spec.critical) return;
  const auto expected = static_cast<Duration>(std::min(footprint.size / rate, 1e9) * kSecond);
  turn_ = {id, waitingSince, expected, mayBeInsideGuarantee, needsRareRoom(cluster_, footprint) ? footprint.size : 0};
  // Such a search looks at the whole cluster, and for a share not even the youngest victim is worth it any sooner.
  const double soonest = kUrgentPart * kShareWeight * static_cast<double>(scaled(cluster_, kJustStarted));
  turn_->mayReclaim = mayBeInsideGuarantee || (firstInQueue && cluster_.now >= gang.deferral.reclaimsFrom &&
                                               static_cast<double>(cluster_.now - waitingSince + expected) >= soonest);
  turn_->searchesFrom = watchesStarts(id, mayBeInsideGuarantee) ? 0 : nextSearch(gang.deferral);
  turn_->next.searchedAt = cluster_.now;
  turn_->next.reclaimsFrom = gang.deferral.reclaimsFrom;
  turn_->next.waitsThoughUrgent = gang.deferral.waitsThoughUrgent;
}

std::optional<Time> Patience::endTurn(bool foundNoRoom) {
  std::optional<Time> next;
  if (turn_ && foundNoRoom) {
    Deferral& deferral = cluster_.gangs[turn_->gang].deferral;
    if (!holdsBack()) deferral = turn_->next;
    next = deferral.putOffUntil = nextSearch(deferral);
  }
  turn_.reset();
  return next;
}

// The longer a search has failed, the less likely the next is to succeed.
Time Patience::nextSearch(const Deferral& last) const {
  const Duration grid = scaled(cluster_, kSearchGrid);
  const auto onGrid = [&](Time time) { return (time + grid - 1) / grid * grid; };
  if (last.searchedAt < turn_->since) {
    const bool freesSoon = turn_->expected <= scaled(cluster_, kLongestWorthAwaiting);
    return freesSoon ? onGrid(turn_->since + cluster_.settings.patience) : 0;
  }
  const Duration pause = turn_->mayBeInsideGuarantee
                             ? scaled(cluster_, kPauseInsideGuarantee)
                             : std::clamp(last.searchedAt - turn_->since, scaled(cluster_, kShortestPause),
                                          scaled(cluster_, kLongestPause));
  return onGrid(std::min(last.searchedAt + pause, last.dueAt));
}

void Patience::searchAgainAt(Time time) {
  if (turn_) turn_->next.dueAt = std::min(turn_->next.dueAt, std::max(time, cluster_.now + 1));
}

// A start may have passed while the claimant waited for a shield to end, or was patient until the turnover or muster
// itself stopped.
Time Patience::earliestWithoutTurn(const Plan& plan) const {
  const Time since = waitingSince(cluster_, plan.gang);
  const GangRecord& claimant = cluster_.gangs[plan.gang];
  Time earliest = 0;
  if (turn_ || cluster_.settings.patience == 0 || claimant.spec.critical || claimant.hasStarted()) return earliest;
  const auto isOwnBind = [&](PodId id) { return cluster_.pods[id].spec.boundByMuster; };
  for (const Victim& victim : plan.victims) {
    if (!cluster_.hasStarted(victim.gang, victim.pods)) continue;
    const Time start = latestStartOf(cluster_, victim);
    const bool beforeRestart = start < cluster_.firstDecision && std::ranges::any_of(victim.pods, isOwnBind);
    const bool whilePutOff = start < claimant.deferral.putOffUntil && claimant.deferral.putOffUntil <= cluster_.now;
    // The API server cuts a time of creation to the second.
    if (start >= since + kSecond && (beforeRestart || whilePutOff))
      earliest = std::max(earliest, start + scaled(cluster_, kJustStarted));
  }
  return earliest;
}

bool Patience::isDue(const Proposal& proposal, const Plan& plan) {
  if (!turn_) return true;
  std::optional<Time> latestStart;
  bool anyUnsent = false;
  for (const Victim& victim : plan.victims) {
    const bool started = cluster_.hasStarted(victim.gang, victim.pods);
    if (started) latestStart = std::max(latestStart.value_or(0), latestStartOf(cluster_, victim));
    anyUnsent |= !started;
  }
  if (!latestStart) return true;

  const bool owed =
      isInsideGuarantee(cluster_, proposal.gang, proposal.charge, proposal.candidate.get(), OtherWork::Counted);
  Time due = owed ? 0 : whenWorthIt(plan);
  // Work that started while the claimant waited is not evicted at once. The next search finds it older, and spares
  // what has started since, if it can. A guarantee cannot wait for that twice, so it calls off the starts in its way.
  const Time settled = *latestStart + scaled(cluster_, kJustStarted);
  const Deferral& last = cluster_.gangs[turn_->gang].deferral;
  if (due <= cluster_.now && *latestStart >= turn_->since && settled > cluster_.now) {
    if (!owed || last.sparesStartsAfter == kNever) {
      due = settled;
      turn_->next.sparesStartsAfter = *latestStart;
    } else if (!anyUnsent) {
      due = last.dueAt;
      turn_->next.sparesStartsAfter = last.sparesStartsAfter;
    }
  }
  if (due <= cluster_.now) return true;
  turn_->next.hasVictims = true;
  if (!owed && std::ranges::any_of(plan.victims, goesByShare, &Victim::cause))
    turn_->next.reclaimsFrom = cluster_.now + (due - cluster_.now) / kPartOfWaitUnsearched;
  searchAgainAt(due);
  return false;
}

// This is the rule of rent or buy: a claimant evicts once its wait has cost about what the eviction would.
Time Patience::whenWorthIt(const Plan& plan) {
  double lost = 0;
  bool byShare = false;
  int mostEvictions = 0;
  for (const Victim& victim : plan.victims) {
    if (!cluster_.hasStarted(victim.gang, victim.pods)) continue;
    const GangRecord& gang = cluster_.gangs[victim.gang];
    if (gang.workload) lost += static_cast<double>(workOf(cluster_, gang));
    for (const PodId id : gang.workload ? std::span<const PodId>() : victim.pods)
      lost += static_cast<double>(workOf(cluster_, cluster_.pods[id]));
    byShare |= goesByShare(victim.cause);
    mostEvictions = std::max(mostEvictions, gang.evictions);
  }
  const bool anyWornOut = mostEvictions >= kManyEvictions;
  const bool urgent = cluster_.norms.tierOf(cluster_.gangs[turn_->gang].spec.priority) == Norms::Tier::Urgent;
  double size = 1e-9;
  for (const Placement& placement : plan.placements) size += cluster_.pods[placement.pod].shape->size;
  // Work is in size times milliseconds.
  const auto longest = static_cast<double>(scaled(cluster_, kLongestRunCounted));
  if (urgent && !byShare && !anyWornOut) {
    // Few urgent claimants can wait if that tier is to mean anything, so those that would lose the most do.
    const bool losesMuch = cluster_.norms.isLarge(size) || (lost / size > longest && cluster_.norms.isDear(lost));
    turn_->next.waitsThoughUrgent |= losesMuch && cluster_.norms.urgentWorkIsPrompt();
    if (!losesMuch || !turn_->next.waitsThoughUrgent) return 0;
  }
  // In a long backlog every claimant has waited the longest time, so each further eviction doubles that.
  constexpr int kMostDoublings = 4;
  const double run = anyWornOut ? longest * (1 << std::min(mostEvictions - kManyEvictions, kMostDoublings))
                                : std::min(lost / size + static_cast<double>(scaled(cluster_, kJustStarted)), longest);
  const double weight = (byShare ? kShareWeight : kPriorityWeight) * (urgent ? kUrgentPart : 1);
  return turn_->since + static_cast<Duration>(weight * run) - turn_->expected;
}

}  // namespace muster::engine
