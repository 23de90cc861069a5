#include "engine/schedule/queue_policy.h"

#include <algorithm>

namespace muster::engine {

const Charge& QueuePolicy::chargeOf(Line& line) {
  if (!line.charge) {
    const GangId id = line.head().gang;
    const Demand& demand = cluster_.demand(id);
    line.charge = parts_.search.leastCharge(id, demand, goalsOf(cluster_.gangs[id], demand).front());
  }
  return *line.charge;
}

const std::optional<Footprint>& QueuePolicy::leastRoomOf(Line& line) {
  if (line.footprint) return line.footprint;
  const GangRecord& gang = cluster_.gangs[line.head().gang];
  const Demand& demand = cluster_.demand(line.head().gang);
  // An admitted workload that has lost its room holds quota for nothing meanwhile, so it does not wait.
  if (const std::vector<Goal> goals = goalsOf(gang, demand); goals.size() == 1 && !gang.workload)
    line.footprint = footprintOf(cluster_, gang, demand, goals.front());
  return line.footprint;
}

bool QueuePolicy::mayBeInsideGuarantee(Line& line) {
  return isInsideGuarantee(cluster_, line.head().gang, chargeOf(line), nullptr, OtherWork::Counted);
}

Served QueuePolicy::serve(Line& line) {
  const GangId id = line.head().gang;
  const GangRecord& gang = cluster_.gangs[id];
  const Demand& demand = cluster_.demand(id);
  std::vector<Proposal> proposals;
  std::vector<Breach> breaches;
  for (const Goal& goal : goalsOf(gang, demand)) {
    Proposal proposal{id, &demand, goal};
    const Outcome outcome = parts_.starter.startOnFreeRoom(proposal);
    if (outcome == Outcome::Placed) return Served::Done;
    if (outcome == Outcome::MissingMembers) continue;
    std::ranges::copy(parts_.search.breaches(), std::back_inserter(breaches));
    const bool onlyGoal = demand.groups.size() == 1 || goal.kind == Goal::Aim::Minimum;
    proposal.charge = onlyGoal ? chargeOf(line) : parts_.search.leastCharge(id, demand, goal);
    const std::optional<Plan> plan = parts_.starter.planOnReservedRoom(proposal);
    if (plan && parts_.starter.carryOut(*plan) == Served::Done) return Served::Done;
    std::ranges::copy(parts_.search.breaches(), std::back_inserter(breaches));
    proposals.push_back(std::move(proposal));
  }
  if (proposals.empty()) return Served::Hopeless;

  Served served = Served::NoRoom;
  for (const Proposal& proposal : proposals) {
    served = std::min(served, evictFor(proposal));
    if (served == Served::AfterRecall) {
      line.charge.reset();
      line.footprint.reset();
    }
    if (served < Served::HeldByBrake) return served;
  }
  for (const Breach& breach : breaches) parts_.waitList.watch(line, WaitList::Trigger::Queue, breach.queue);
  if (!breaches.empty()) parts_.waitList.watch(line, WaitList::Trigger::Layout);
  watchReservations(line, proposals.front());
  return parts_.waitList.watchRoom(line, gang, demand) ? served : Served::Hopeless;
}

// A reservation opens to a gang when its own queue's use falls inside the guarantee, or the reserver's rises beyond it.
void QueuePolicy::watchReservations(Line& line, const Proposal& proposal) {
  const auto isInside = [&](OtherWork otherWork) {
    return isInsideGuarantee(cluster_, proposal.gang, proposal.charge, proposal.candidate.get(), otherWork);
  };
  if (parts_.holds.reservers().empty() || !isInside(OtherWork::Ignored)) return;
  if (isInside(OtherWork::Counted)) {
    parts_.waitList.watch(line, WaitList::Trigger::Reservation);
  } else {
    parts_.waitList.watch(line, WaitList::Trigger::Queue, line.queue);
  }
}

Served QueuePolicy::evictFor(const Proposal& proposal) {
  const GangRecord& gang = cluster_.gangs[proposal.gang];
  if ((!gang.spec.mayPreempt && !gang.workload) || parts_.patience.holdsBack()) return Served::NoRoom;
  const std::optional<Plan> plan = parts_.starter.planEvictions(proposal, *victimRules(proposal));
  // A plan with no pod to wait for counts on quota that a stopping workload has yet to give back.
  if (!plan || (plan->victims.empty() && plan->awaited.empty() && plan->passed.empty())) return Served::NoRoom;
  return parts_.starter.carryOut(*plan);
}

Served QueuePolicy::serveUntilSettled(GangId id, const std::function<Served()>& serve) {
  Served served = serve();
  const bool recalled = served == Served::AfterRecall;
  while (served == Served::AfterRecall) served = serve();
  if (recalled && served > Served::AfterRecall) cluster_.gangs[id].recalledInVainInBatch = cluster_.batch;
  return served;
}

bool QueuePolicy::mightEvict(Line& line) {
  const Proposal proposal{.gang = line.head().gang, .charge = line.head().asksForGrant ? Charge() : chargeOf(line)};
  return victimRules(proposal)->anyPossible();
}

std::optional<Plan> QueuePolicy::planReservation(GangId id) {
  const Demand& demand = cluster_.demand(id);
  for (const Goal& goal : demand.groups.empty() ? std::vector<Goal>() : goalsOf(cluster_.gangs[id], demand)) {
    if (auto plan = parts_.starter.planReservation({id, &demand, goal, parts_.search.leastCharge(id, demand, goal)}))
      return plan;
  }
  return std::nullopt;
}

}  // namespace muster::engine
