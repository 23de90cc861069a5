#include "engine/schedule/release.h"

#include <algorithm>

namespace muster::engine {

std::optional<model::Eviction> releaseGang(Cluster& cluster, GangId id, model::EvictionCause cause) {
  if (cluster.brake.isOn()) return std::nullopt;
  model::Eviction eviction{.gang = id, .wholeGang = true, .cause = cause};
  std::map<model::BudgetId, int> charges;
  for (const PodId member : cluster.gangs[id].pods) {
    const PodRecord& pod = cluster.pods[member];
    if (pod.seat.presence != Presence::Running) continue;
    const model::BudgetId budget = pod.spec.budget;
    if (!cluster.isEvictable(pod) || (budget != kNone && ++charges[budget] > cluster.budget(budget)))
      return std::nullopt;
    eviction.pods.push_back(member);
  }
  std::ranges::sort(eviction.pods);
  for (const PodId member : eviction.pods) {
    const Seat seat = cluster.pods[member].seat;
    cluster.seat(member, {seat.node, Presence::Leaving, seat.devices});
    eviction.accelerators += cluster.chargeBrake(member);
  }
  cluster.commit();
  return eviction;
}

}  // namespace muster::engine
