#include "engine/state/norms.h"

#include <algorithm>

namespace muster::engine {

void Norms::refresh(const Slots<GangRecord, GangId>& gangs, const Slots<PodRecord, PodId>& pods, Time now,
                    Duration period) {
  if (now < countedAt_ + period) return;
  countedAt_ = now;
  std::vector<int> priorities;
  std::vector<double> sizes;
  for (GangId id{}; id < gangs.end(); ++id) {
    const GangRecord& gang = gangs[id];
    if (gang.running == 0 || gang.spec.critical) continue;
    priorities.push_back(gang.spec.priority);
    sizes.push_back(0);
    for (const PodId pod : gang.pods)
      sizes.back() += pods[pod].seat.presence == Presence::Running ? pods[pod].shape->size : 0;
  }
  if (priorities.empty()) return;
  const auto median = priorities.begin() + std::ssize(priorities) / 2;
  std::ranges::nth_element(priorities, median);
  median_ = *median;
  top_ = std::ranges::max(priorities);
  // A gang is large if it is clearly larger than 19 in 20.
  const auto usual = sizes.begin() + std::ssize(sizes) * 19 / 20;
  std::ranges::nth_element(sizes, usual);
  largestUsual_ = kClearlyLarger * *usual;
}

}  // namespace muster::engine
