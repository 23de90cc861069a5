// This part of Starter makes plans.
#include "engine/schedule/starter.h"

#include <algorithm>

namespace muster::engine {
namespace {

// A unit of Cluster::effort is roughly a tenth of a microsecond.
constexpr int64_t kEffortPerBatch = 2'000'000;

bool outranksByPodPriority(const GangRecord& unqueued, const GangRecord& workload) {
  return unqueued.queue == kDefaultQueue && workload.workload && unqueued.podPriority() > workload.podPriority();
}

}  // namespace

bool Starter::hasSpentItsEffort() const { return failedEffort_ > kEffortPerBatch; }

Access Starter::accessTo(GangId reserver, const Proposal& proposal) {
  const GangRecord& gang = cluster_.gangs[proposal.gang];
  const GangRecord& other = cluster_.gangs[reserver];
  const Holds::Hold& hold = holds_.of(reserver).front();
  if (reserver == proposal.gang) return Access::Passes;
  const bool sameQueue = gang.queue == other.queue;
  const bool earlier = gang.workload ? orderOf(cluster_, proposal.gang) < orderOf(cluster_, reserver)
                                     : gang.spec.priority > other.spec.priority;
  if ((sameQueue && earlier) || (gang.spec.critical && !other.spec.critical) || outranksByPodPriority(gang, other))
    return Access::Passes;

  // A guarantee never waits for a borrower. In its own queue the reserver is judged alone, as the rest will drain.
  const bool ranksHigher = other.spec.critical || outranksByPodPriority(other, gang);
  if (!ranksHigher &&
      isInsideGuarantee(cluster_, proposal.gang, proposal.charge, proposal.candidate.get(), OtherWork::Counted) &&
      !isInsideGuarantee(cluster_, reserver, hold.charge, hold.candidate.get(),
                         sameQueue ? OtherWork::Ignored : OtherWork::Counted))
    return Access::Passes;

  // A smaller borrower has more places to wait for.
  if (patience_.rareSize() > 0 && !ranksHigher && gang.spec.priority >= other.spec.priority &&
      kClearlyLarger * hold.size < patience_.rareSize() &&
      !isInsideGuarantee(cluster_, reserver, hold.charge, hold.candidate.get(), OtherWork::Counted))
    return Access::Passes;

  const Duration limit = proposal.candidate ? gang.workload->spec.timeLimit : proposal.demand->timeLimit;
  return hold.expectedStart < kNever && cluster_.now + limit <= hold.expectedStart ? Access::Backfill : Access::Closed;
}

void Starter::liftReservationsOpenTo(const Proposal& proposal) {
  for (const GangId reserver : holds_.reservers()) {
    if (accessTo(reserver, proposal) != Access::Closed) holds_.lift(reserver);
  }
}

// Makes a plan as if the chosen reservations were not there, and notes them in it.
std::optional<Plan> Starter::planWithLifted(const Proposal& proposal, const std::function<bool(GangId, Access)>& lifts,
                                            const std::function<std::optional<Plan>()>& plan) {
  std::vector<GangId> passed;
  std::vector<GangId> backfilled;
  for (const GangId reserver : holds_.reservers()) {
    const Access access = accessTo(reserver, proposal);
    if (lifts(reserver, access)) (access == Access::Backfill ? backfilled : passed).push_back(reserver);
  }
  const Trial trial(cluster_);
  for (const GangId reserver : passed) holds_.lift(reserver);
  for (const GangId reserver : backfilled) holds_.lift(reserver);
  std::optional<Plan> made = plan();
  if (made) {
    made->passed = std::move(passed);
    made->backfilled = std::move(backfilled);
  }
  return made;
}

std::optional<Plan> Starter::planOnFreeRoom(const Proposal& proposal) {
  Plan plan{proposal.gang, proposal.candidate};
  if (proposal.demand == nullptr) return plan;
  const Trial trial(cluster_);
  if (search_.run(proposal.placedGang(), *proposal.demand, proposal.goal) != Outcome::Placed) return std::nullopt;
  plan.placements = search_.placements();
  return plan;
}

std::optional<Plan> Starter::planOnReservedRoom(const Proposal& proposal) {
  if (holds_.reservers().empty() || cluster_.gangs[proposal.gang].nominated > 0) return std::nullopt;
  const size_t mark = cluster_.mark();
  return planWithLifted(
      proposal, [](GangId, Access access) { return access != Access::Closed; },
      [&] { return cluster_.mark() > mark ? planOnFreeRoom(proposal) : std::nullopt; });
}

std::optional<Plan> Starter::planEvictions(const Proposal& proposal, VictimRules& rules) {
  const GangRecord& gang = cluster_.gangs[proposal.gang];
  if (patience_.holdsBack()) return std::nullopt;
  const auto retryAt = [&](Time time) {
    if (patience_.applies()) return patience_.searchAgainAt(time);
    retryAt_ = std::min(retryAt_, time);
  };
  const Time allowedFrom = std::max(gang.spec.created, gang.lastEvicted.value_or(0)) + gang.spec.preemptionDelay;
  if (gang.spec.preemptionDelay > 0 && allowedFrom > cluster_.now) {
    retryAt(allowedFrom);
    return std::nullopt;
  }
  if (hasSpentItsEffort()) {
    retryAt(cluster_.now + kRetryPeriod);
    return std::nullopt;
  }
  if (!patience_.mayReclaim()) rules.keepToPriority();
  if (!rules.anyPossible()) return std::nullopt;
  const int64_t before = cluster_.effort;
  bool anyFound = false;
  const auto isDue = [&](const Plan& found) {
    anyFound = true;
    const Time earliest = patience_.earliestWithoutTurn(found);
    if (earliest > cluster_.now) retryAt(earliest);
    return earliest <= cluster_.now && patience_.isDue(proposal, found);
  };
  std::optional<Plan> plan = planWithLifted(
      proposal, [](GangId, Access access) { return access == Access::Passes; },
      [&] { return planner_.planEvictions(proposal, rules, isDue); });
  retryAt(rules.retryAt());
  if (!anyFound && rules.retryAt() < kNever) patience_.noteShieldedUntil(proposal.gang, rules.retryAt());
  if (!plan) spend(cluster_.effort - before);
  return plan;
}

// A queue has one reservation, so a new one replaces the old.
std::optional<Plan> Starter::planReservation(const Proposal& proposal) {
  const QueueId queue = cluster_.gangs[proposal.gang].queue;
  return planWithLifted(
      proposal,
      [&](GangId reserver, Access access) {
        return access == Access::Passes || cluster_.gangs[reserver].queue == queue;
      },
      [&] { return planner_.planWaiting(proposal, Grounds::Wait); });
}

std::optional<Plan> Starter::planRestoring(const Proposal& proposal) {
  const auto plan = [&] { return planner_.planWaiting(proposal, Grounds::Terminating); };
  if (auto made = plan(); made || cluster_.gangs[proposal.gang].spec.templates.empty() || holds_.reservers().empty())
    return made;
  // A reservation waits for this gang to end, which it cannot do without its room.
  const Trial trial(cluster_);
  for (const GangId reserver : holds_.reservers()) {
    if (reserver != proposal.gang) holds_.lift(reserver);
  }
  return plan();
}

}  // namespace muster::engine
