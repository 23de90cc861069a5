// The part of Groups that holds work back at the operator's wish, and keeps its timers.
#include <algorithm>

#include "control/groups.h"
#include "control/owners.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/job_kinds.h"
#include "dialect/kueue/names.h"

namespace muster::control {
namespace {

// Such a pod is outside its Workload's gang where muster admits it on quota alone, or Kueue does.
bool passedThroughKueue(const TrackedPod& record) {
  namespace kueue = dialect::kueue;
  if (!record.namedWorkload.empty() || !dialect::labelOf(record.pod, kueue::kManagedLabel).empty()) return true;
  return std::ranges::any_of(record.owners, [](const OwnerEntry* entry) {
    if (!entry->owner || dialect::valueOf(entry->owner->labels, kueue::kQueueLabel).empty()) return false;
    // On the other kinds that muster knows, the label takes effect only through the pods.
    return entry->ref().kind == nullptr ||
           kueue::findJobKind(entry->key.apiGroup.view(), entry->key.kind.view()) != nullptr;
  });
}

}  // namespace

void Groups::holdIfUnqueued(TrackedPod& record, model::Pod& pod) const {
  if (!requireQueue_ || pod.state != model::PodState::Pending || record.group == nullptr) return;
  const Group& group = *record.group;
  if (!group.queue.empty() || group.key.dialect == dialect::Dialect::Kueue) return;
  // A launcher would otherwise start, and hold room for workers that never may.
  const auto accelerated = [](const model::Template& member) { return model::usesAccelerators(*member.needs); };
  if (!model::usesAccelerators(*pod.needs) && std::ranges::none_of(group.spec->shape.templates, accelerated)) return;
  if (passedThroughKueue(record)) return;
  record.hold =
      "it asks for accelerators and is in no queue, which --require-queue forbids: name one with the label "
      "kueue.x-k8s.io/queue-name on its job, the label kai.scheduler/queue, or spec.queue in its PodGroup";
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
