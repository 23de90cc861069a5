#include "engine/state/norms.h"

#include <algorithm>

namespace muster::engine {
namespace {

// Of 20 values, 19 are no larger than this.
double usualMost(std::vector<double> values) {
  const auto usual = values.begin() + std::ssize(values) * 19 / 20;
  std::ranges::nth_element(values, usual);
  return *usual;
}

}  // namespace

void Norms::refresh(const Slots<GangRecord, GangId>& gangs, const Slots<PodRecord, PodId>& pods, Time now,
                    Duration period) {
  if (now < countedAt_ + period) return;
  countedAt_ = now;
  std::vector<int> priorities;
  std::vector<double> sizes;
  std::vector<double> works;
  for (GangId id{}; id < gangs.end(); ++id) {
    const GangRecord& gang = gangs[id];
    if (gang.running == 0 || gang.spec.critical) continue;
    priorities.push_back(gang.spec.priority);
    sizes.push_back(0);
    works.push_back(0);
    for (const PodId member : gang.pods) {
      const PodRecord& pod = pods[member];
      if (pod.seat.presence != Presence::Running) continue;
      sizes.back() += pod.shape->size;
      works.back() += pod.shape->size * static_cast<double>(now - pod.spec.started);
    }
  }
  if (priorities.empty()) return;
  const auto median = priorities.begin() + std::ssize(priorities) / 2;
  std::ranges::nth_element(priorities, median);
  median_ = *median;
  top_ = std::ranges::max(priorities);
  largestUsual_ = kClearlyLarger * usualMost(std::move(sizes));
  dearestUsual_ = usualMost(std::move(works));
}

}  // namespace muster::engine
