// This part of Starter carries plans out.
#include <algorithm>

#include "engine/schedule/starter.h"

namespace muster::engine {
namespace {

std::string describeEviction(const Cluster& cluster, const GangRecord& claimant, const Victim& victim) {
  const GangRecord& loser = cluster.gangs[victim.gang];
  const auto queueName = [&](const GangRecord& gang) -> const std::string& {
    return cluster.queues[gang.queue].spec.name;
  };
  if (victim.cause == model::EvictionCause::Consolidated)
    return fmt::format("moved to make room for {}; it fits elsewhere", claimant.spec.name);
  if (victim.cause == model::EvictionCause::SpareNeeded)
    return fmt::format("evicted for {}, which needs the spare node that this gang had borrowed", claimant.spec.name);
  if (victim.cause != model::EvictionCause::Preempted && victim.cause != model::EvictionCause::Outranked)
    return fmt::format("reclaimed for {} of queue {}, since queue {} is above its due", claimant.spec.name,
                       queueName(claimant), queueName(loser));
  if (claimant.supersedes(loser))
    return fmt::format("replaced by {}, a newer version that has no other way to start", claimant.spec.name);
  const bool byPods = claimant.queue != loser.queue;
  return fmt::format("preempted by {}, whose priority {} is above this gang's {}", claimant.spec.name,
                     byPods ? claimant.podPriority() : claimant.spec.priority,
                     byPods ? loser.podPriority() : loser.spec.priority);
}

}  // namespace

Outcome Starter::startOnFreeRoom(const Proposal& proposal) {
  Trial trial(cluster_);
  const Outcome outcome = search_.run(proposal.gang, *proposal.demand, proposal.goal);
  if (outcome != Outcome::Placed) return outcome;
  if (!cluster_.settings.allocate) return Outcome::NoRoom;
  const GangRecord& gang = cluster_.gangs[proposal.gang];
  const bool leansOnHeldPods = gang.parts[0].held > 0 && !gang.intact();
  if (leansOnHeldPods) {
    cluster_.undo(trial.mark());
    holds_.add({.gang = proposal.gang, .grounds = Grounds::Terminating, .placements = search_.placements()});
  }
  cluster_.commit();
  trial.keep();
  return outcome;
}

Served Starter::carryOut(const Plan& plan) {
  if (plan.victims.empty() && plan.awaited.empty() && !cluster_.settings.allocate) return Served::NoRoom;
  if (!plan.grounds) {
    start(plan);
    return Served::Done;
  }
  GangRecord& gang = cluster_.gangs[plan.gang];
  const auto isForeign = [&](const Victim& victim) { return cluster_.gangs[victim.gang].queue != gang.queue; };
  const auto stopsWork = [&](const Victim& victim) { return cluster_.hasStarted(victim.gang, victim.pods); };
  const bool stops = std::ranges::any_of(plan.victims, stopsWork);
  const bool reclaims = std::ranges::any_of(plan.victims, isForeign);
  const bool forGuarantee = gang.spec.critical || (reclaims && plan.insideGuarantee);
  if (stops && gate_.isShut(forGuarantee)) return Served::HeldByBrake;
  if (reclaims && plan.insideGuarantee) gang.reclaimedAt = cluster_.now;
  if (stops && gang.evictedInVainInBatch == cluster_.batch) return Served::NoRoom;

  const std::vector<GangId> recalled = recallUnsent(plan);
  if (unsent_.takeBackAfter(recalled) || (stops && !recalled.empty())) return Served::AfterRecall;
  dropPassed(plan);
  evictFor(plan, forGuarantee);
  holds_.add(plan);
  if (stops) unsent_.spareFor(plan.gang);
  return Served::Done;
}

void Starter::start(const Plan& plan) {
  GangRecord& gang = cluster_.gangs[plan.gang];
  if (holds_.reservers().contains(plan.gang)) gang.shieldFor(cluster_.now, waitingSince(cluster_, plan.gang));
  if (plan.candidate) {
    std::vector<StandIns::Spot> spots;
    spots.reserve(plan.placements.size());
    for (const Placement& it : plan.placements) spots.push_back({cluster_.pods[it.pod].leaf, it.node, it.devices});
    holds_.drop(plan.gang);
    workloads_.admit(plan.gang, plan.candidate->assignment().grant, spots);
  } else {
    if (holds_.reservers().contains(plan.gang)) holds_.drop(plan.gang);
    std::vector<GangId> lifted = plan.passed;
    lifted.insert(lifted.end(), plan.backfilled.begin(), plan.backfilled.end());
    for (const GangId reserver : lifted) holds_.lift(reserver);
    picker_.seatAsPlanned(plan.placements);
    for (const GangId reserver : lifted) holds_.putBack(reserver);
    cluster_.commit();
  }
  for (const GangId reserver : plan.backfilled) holds_.alsoAwait(reserver, plan.gang);
  dropPassed(plan);
}

// A start of this batch is taken back before anyone is evicted, since it may be all that made their queue a borrower.
std::vector<GangId> Starter::recallUnsent(const Plan& plan) {
  std::vector<GangId> recalled;
  for (const Victim& victim : plan.victims) {
    if (cluster_.nominatedWorkloads.contains(victim.gang)) continue;
    const bool ofWorkload = cluster_.gangs[victim.gang].workload != nullptr;
    std::vector<PodId> pods = victim.pods;
    if (cluster_.hasStarted(victim.gang, pods)) {
      // A workload is charged for its grant, whatever its pods do.
      if (ofWorkload) continue;
      std::erase_if(pods, [&](PodId id) {
        const PodRecord& pod = cluster_.pods[id];
        return pod.seat.presence != Presence::Running || cluster_.hasStarted(pod);
      });
      if (pods.empty()) continue;
    }
    gate_.evict({.gang = victim.gang, .ofWorkload = ofWorkload}, pods);
    cluster_.evictionGraph.addRecall(cluster_.gangs[victim.gang].key(), cluster_.gangs[plan.gang].key());
    holds_.drop(victim.gang);
    recalled.push_back(victim.gang);
  }
  return recalled;
}

void Starter::evictFor(const Plan& plan, bool forGuarantee) {
  const GangRecord& claimant = cluster_.gangs[plan.gang];
  for (const Victim& victim : plan.victims) {
    const WorkloadRecord* workload = cluster_.gangs[victim.gang].workload.get();
    const std::string_view key = cluster_.gangs[victim.gang].key();
    const bool started = cluster_.hasStarted(victim.gang, victim.pods);
    if (started) {
      cluster_.evictionGraph.add(key, claimant.key(), cluster_.now, workload != nullptr);
    } else {
      cluster_.evictionGraph.addRecall(key, claimant.key());
    }
    // The room that it holds was meant to join the pods that it loses.
    holds_.drop(victim.gang);
    if (!started) continue;
    gate_.evict({.gang = victim.gang,
                 .ofWorkload = workload != nullptr && !victim.shrinks,
                 .shrinks = victim.shrinks,
                 .cause = victim.cause,
                 .claimant = plan.gang,
                 .message = describeEviction(cluster_, claimant, victim),
                 .forGuarantee = forGuarantee},
                victim.pods);
  }
}

// A reservation that has lost room is made again before anyone else is served.
void Starter::dropPassed(const Plan& plan) {
  boost::unordered_flat_set<NodeId> nodes;
  for (const Placement& placement : plan.passed.empty() ? std::span<const Placement>() : plan.placements)
    nodes.insert(placement.node);
  for (const GangId reserver : plan.passed) {
    if (!holds_.reservers().contains(reserver)) continue;
    const bool replaced = reserver == plan.gang || (plan.grounds == Grounds::Wait &&
                                                    cluster_.gangs[reserver].queue == cluster_.gangs[plan.gang].queue);
    const auto isTaken = [&](const Placement& placement) { return nodes.contains(placement.node); };
    if (replaced) {
      holds_.drop(reserver);
    } else if (std::ranges::any_of(holds_.of(reserver).front().placements, isTaken)) {
      cluster_.changes.upsetHolds.push_back(reserver);
    }
  }
}

}  // namespace muster::engine
