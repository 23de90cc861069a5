// The part of Groups that puts pods in the gang of the Workload that admitted them.
#include "control/groups.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/ranks.h"

namespace muster::control {
namespace {

GroupKey workloadKey(const Symbol& namespaceName, const Symbol& name) {
  return {dialect::Dialect::Kueue, namespaceName, name.str()};
}

}  // namespace

void Groups::linkWorkload(const Symbol& namespaceName, const Symbol& name, model::GangId id) {
  Group& group = groupFor(workloadKey(namespaceName, name));
  if (std::exchange(group.workload, id) == id) return;
  group.id = id;
  linked_[id] = &group;
  markStale(group);
  if (const auto pods = naming_.find(group.key); pods != naming_.end()) {
    for (TrackedPod* record : pods->second) agenda_.regroup(*record);
  }
}

void Groups::unlinkWorkload(const Symbol& namespaceName, const Symbol& name) {
  Group* group = find(workloadKey(namespaceName, name));
  if (group == nullptr) return;
  linked_.erase(std::exchange(group->workload, model::kNone));
  touch(*group);
  for (const PodHandle& member : group->members) agenda_.regroup(*member);
}

const Group* Groups::workloadGroupOf(TrackedPod& record) {
  const Symbol name = dialect::annotationOf(record.pod, dialect::kueue::kWorkloadAnnotation);
  if (name != record.namedWorkload) forgetWorkloadOf(record);
  if (name.empty()) return nullptr;
  record.namedWorkload = name;
  const GroupKey key = workloadKey(record.pod.namespaceName, name);
  naming_[key].insert(&record);
  const Group* group = find(key);
  return group != nullptr && group->workload != model::kNone ? group : nullptr;
}

void Groups::forgetWorkloadOf(TrackedPod& record) {
  if (record.namedWorkload.empty()) return;
  const auto pods = naming_.find(workloadKey(record.pod.namespaceName, std::exchange(record.namedWorkload, {})));
  pods->second.erase(&record);
  if (pods->second.empty()) naming_.erase(pods);
}

const std::set<TrackedPod*>& Groups::podsNaming(const Symbol& namespaceName, const Symbol& workload) const {
  static const std::set<TrackedPod*> kNoPods;
  const auto pods = naming_.find(workloadKey(namespaceName, workload));
  return pods == naming_.end() ? kNoPods : pods->second;
}

void Groups::adoptWorkload(Group& group) {
  if (group.workload == model::kNone) return;
  const model::Workload& workload = engine_.untimed().workload(group.workload);
  group.queue = workload.queue;
  int64_t pods = 0;
  for (size_t index = 0; index < workload.podSets.size(); ++index) {
    const bool granted = workload.grant && index < workload.grant->podSets.size();
    pods += granted ? workload.grant->podSets[index].count : workload.podSets[index].count;
  }
  group.minimumPods = static_cast<int>(std::min<int64_t>(pods, std::numeric_limits<int>::max()));
  for (const PodHandle& member : group.members) agenda_.touch(*member);
}

std::variant<int, std::string> Groups::leafInWorkload(const TrackedPod& record) {
  const Group& group = *record.group;
  const engine::Engine& engine = engine_.untimed();
  if (group.workload == model::kNone) return std::string();
  const auto [podSet, job, index] = dialect::kueue::rankInWorkload(record.pod, engine.workload(group.id).podSets);
  const model::Pod* known = record.id == model::kNone ? nullptr : &engine.pod(record.id);
  // A pod without a rank stays where it was put.
  if (index < 0 && known != nullptr && known->gang == group.id && known->subgroup > 0) return known->subgroup;
  const int leaf = engine.leafOf(group.id, podSet, job, index);
  if (leaf == model::kNone) return std::string(podSet);
  return leaf;
}

}  // namespace muster::control
