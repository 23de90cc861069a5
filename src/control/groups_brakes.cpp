// The part of Groups that holds work back at the operator's wish, and keeps its timers.
#include <algorithm>

#include "control/groups.h"

namespace muster::control {

void Groups::holdIfUnqueued(TrackedPod& record, model::Pod& pod) const {
  if (pod.state != model::PodState::Pending || !record.ours || record.group == nullptr) return;
  const Group& group = *record.group;
  if (group.workload != model::kNone) return;
  // A launcher would otherwise start, and hold room for workers that never may.
  const auto accelerated = [](const model::Template& member) { return model::usesAccelerators(*member.needs); };
  const bool needsQueue =
      requireQueue_ && group.queue.empty() &&
      (model::usesAccelerators(*pod.needs) || std::ranges::any_of(group.spec->shape.templates, accelerated));
  const std::string obstacle = quotaCheck_(record, needsQueue);
  if (obstacle.empty()) return;
  record.hold = obstacle;
  pod.state = model::PodState::Gated;
  pod.node = {};
}

model::Explanation Groups::explain(const Group& group) {
  if (group.id == model::kNone) return {};
  model::Explanation held = brakes_.explainGang(group.id);
  return held.message.empty() ? engine_.untimed().explain(group.id) : held;
}

void Groups::beforeDecision() {
  timers_.applyRestored([this](const GroupKey& key) { return find(key); });
}

void Groups::afterDecision(const model::Decisions& decisions, Time now) {
  const auto groupOf = [&](model::GangId id) { return id < std::ssize(byGang_) ? byGang_[id] : nullptr; };
  for (const model::Eviction& eviction : decisions.evictions) {
    if (const Group* group = groupOf(eviction.gang)) timers_.noteEviction(*group, now);
  }
  std::vector<std::pair<const Group*, Time>> stale;
  for (const auto& [id, since] : engine_.untimed().staleGangs()) {
    if (const Group* group = groupOf(id)) stale.emplace_back(group, since);
  }
  timers_.noteStale(stale, now);
}

}  // namespace muster::control
