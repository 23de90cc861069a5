#include "engine/schedule/unsent_evictions.h"

namespace muster::engine {

// A claimant needs all of its victims, so they come back together.
std::set<GangId> UnsentEvictions::takeBackPlans(const std::function<bool(const model::Eviction&)>& needless) {
  const std::vector<model::Eviction>& evictions = cluster_.decisions.evictions;
  std::set<GangId> claimants;
  for (const model::Eviction& eviction : evictions) {
    if (eviction.claimant != kNone && needless(eviction)) claimants.insert(eviction.claimant);
  }
  std::set<GangId> setBack;
  for (size_t index = evictions.size(); index-- > 0;) {
    const GangId claimant = evictions[index].claimant;
    if (claimants.contains(claimant) && gate_.takeBack(index)) setBack.insert(claimant);
  }
  for (const GangId claimant : setBack) {
    holds_.drop(claimant);
    cluster_.evictionGraph.unshield(cluster_.gangs[claimant].key());
    gate_.noteSetback(cluster_.gangs[claimant]);
  }
  return setBack;
}

// A start may be all that gave its gang a surplus, or made its queue a borrower.
bool UnsentEvictions::takeBackAfter(std::span<const GangId> recalled) {
  const auto isShort = [](const Account& it) { return it.quota < model::kUnlimited && it.running < it.quota; };
  bool any = false;
  for (const GangId id : recalled) {
    const QueueId queue = cluster_.gangs[id].queue;
    const bool mayBeOwed =
        cluster_.queues.byFlavor(queue) || std::ranges::any_of(cluster_.queues[queue].accounts, isShort);
    const auto restsOnIt = [&](const model::Eviction& it) {
      const bool reclaimed = cluster_.gangs[it.gang].queue == queue && cluster_.gangs[it.claimant].queue != queue;
      return it.gang == id || (reclaimed && mayBeOwed);
    };
    any |= !takeBackPlans(restsOnIt).empty();
  }
  return any;
}

// An eviction stands if the gang that took the claimant's room is waiting for it.
bool UnsentEvictions::takeBackUnclaimed() {
  if (std::exchange(checkedAtVersion_, cluster_.version) == cluster_.version) return false;
  const std::set<GangId> claimants = takeBackPlans([&](const model::Eviction& it) {
    if (!holds_.of(it.claimant).empty() && !holds_.reservers().contains(it.claimant)) return false;
    // A workload's quota and its stand-ins' room come free at once, so its claimant may have started on those.
    if ((it.ofWorkload || it.shrinks) && cluster_.gangs[it.claimant].running > 0) return false;
    return std::ranges::none_of(podsOf(cluster_, it), [&](PodId id) { return holds_.nominationAwaits(id); });
  });
  for (const GangId id : claimants) cluster_.gangs[id].evictedInVainInBatch = cluster_.batch;
  return !claimants.empty();
}

void UnsentEvictions::spareFor(GangId claimant) {
  // Each victim takes a whole new search.
  constexpr size_t kMostPods = 64;
  std::vector<PodId> pods;
  for (const Holds::Hold& hold : holds_.of(claimant)) std::ranges::copy(hold.pods(), std::back_inserter(pods));
  if (holds_.of(claimant).size() < 2 || pods.size() > kMostPods) return;
  const Demand demand = cluster_.demandOf(std::move(pods));
  const std::vector<model::Eviction>& evictions = cluster_.decisions.evictions;
  const auto isReclaim = [&](const model::Eviction& it) {
    return it.claimant == claimant && cluster_.gangs[it.gang].queue != cluster_.gangs[claimant].queue;
  };
  for (size_t index = 0; index < evictions.size(); ++index) {
    // The claimant may have had to evict its own queue's work to be entitled to another's.
    if (evictions[index].claimant != claimant ||
        (!isReclaim(evictions[index]) && std::ranges::any_of(evictions, isReclaim)))
      continue;
    std::optional<Plan> plan;
    {
      const Trial trial(cluster_);
      holds_.lift(claimant);
      for (const GangId reserver : cluster_.changes.upsetHolds) holds_.lift(reserver);
      for (const PodId id : podsOf(cluster_, evictions[index])) {
        const Seat& seat = cluster_.pods[id].seat;
        cluster_.seat(id, {seat.node, Presence::Running, seat.devices});
      }
      plan = planner_.planWaiting({claimant, &demand, {Goal::Aim::Everything}}, Grounds::Terminating);
    }
    if (!plan || !gate_.takeBack(index)) continue;
    --index;
    holds_.drop(claimant);
    holds_.add(*plan);
  }
}

}  // namespace muster::engine
