#include "engine/state/norms.h"

#include <algorithm>

namespace muster::engine {
namespace {

// A late gang is counted for longer than a prompt one, so this stands for about one start in ten.
constexpr double kMostLatePart = 0.15;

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
  countLateWork(gangs, pods, period);
}

void Norms::countLateWork(const Slots<GangRecord, GangId>& gangs, const Slots<PodRecord, PodId>& pods,
                          Duration period) {
  int urgent = 0;
  int late = 0;
  for (GangId id{}; id < gangs.end(); ++id) {
    const GangRecord& gang = gangs[id];
    const bool counts = gang.running > 0 || gang.asksForGrant() || (gang.pending > 0 && !gang.hopeless);
    if (!counts || gang.spec.critical || gang.evictions > 0 || tierOf(gang.spec.priority) != Tier::Urgent) continue;
    Time started = countedAt_;
    for (const PodId pod : gang.pods) {
      if (pods[pod].seat.presence == Presence::Running) started = std::min(started, pods[pod].spec.started);
    }
    ++urgent;
    late += started - gang.spec.created > 2 * period ? 1 : 0;
  }
  urgentWorkIsPrompt_ = late <= kMostLatePart * urgent;
}

}  // namespace muster::engine
