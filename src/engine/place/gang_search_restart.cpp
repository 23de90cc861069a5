// The part of GangSearch that puts a restarting gang back on its nodes, and keeps it off those where it failed.
#include <algorithm>

#include "engine/place/gang_search.h"

namespace muster::engine {

// Only a preference: the nodes that it failed on are allowed again one by one, the longest ago first.
bool GangSearch::placeAsBefore(GangId gang, const Goal& goal) {
  const Restart& restart = *gang_->restart;
  for (std::span<const NodeId> avoided = restart.avoided;; avoided = avoided.subspan(1)) {
    for (Probe& probe : probes_) {
      probe.avoided = avoided;
      probe.constrained |= !avoided.empty();
    }
    former_ = restart.former;
    const bool placed = greedyPasses();
    former_ = {};
    if (placed) return true;
    begin(gang, *demand_, goal, nullptr);
    if (avoided.empty()) return false;
  }
}

int GangSearch::vacanciesOn(const Restart::Home& home) const {
  if (std::ranges::count(probes_.front().avoided, home.node) > 0) return 0;
  const auto isMember = [&](PodId id) {
    const PodRecord& pod = cluster_.pods[id];
    return pod.seat.presence == Presence::Running && pod.spec.gang != kNone && &cluster_.gangs[pod.spec.gang] == gang_;
  };
  return std::max(home.pods - static_cast<int>(std::ranges::count_if(cluster_.nodes[home.node].pods, isMember)), 0);
}

int GangSearch::placeOnFormer(Pool& pool, int index, int wanted) {
  const Probe& probe = probes_[index];
  int placed = 0;
  for (const Restart::Home& home : former_) {
    if (!pool.contains(home.node)) continue;
    for (int left = vacanciesOn(home); left > 0 && cluster_.refusal(probe, home.node) == Refusal::None; --left) {
      if (!withinLimits(nextPod(index), home.node)) return placed;
      seat(index, home.node, picker_.devicesOn(home.node, probe.request()), &pool);
      if (++placed == wanted) return placed;
    }
  }
  return placed;
}

std::vector<int> GangSearch::formerFirst(const Level& level, std::vector<int> domains) const {
  if (former_.empty()) return domains;
  HashMap<int, int> vacancies;
  for (const Restart::Home& home : former_) vacancies[level.domainOf(home.node)] += vacanciesOn(home);
  std::ranges::stable_sort(domains, {}, [&](int domain) { return -vacancies[domain]; });
  return domains;
}

}  // namespace muster::engine
