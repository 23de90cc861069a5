// This part of Groups puts pods in the gang of the Workload that admitted them.
#include <algorithm>

#include "control/groups.h"
#include "control/owners.h"
#include "dialect/kueue/ranks.h"

namespace muster::control {

using dialect::workloadKey;

void Groups::linkWorkload(const Symbol& namespaceName, const Symbol& name, model::GangId id, const OwnerEntry* job) {
  Group& group = groupFor(workloadKey(namespaceName, name.view()));
  if (group.linked && group.id == id) return;
  if (group.linked) byGang_[group.id] = nullptr;
  group.linked = true;
  setGang(group, id);
  markStale(group);
  if (const auto pods = naming_.find(group.key); pods != naming_.end()) {
    for (TrackedPod* record : pods->second) agenda_.regroup(*record);
  }
  if (job == nullptr) return;
  group.jobUid = job->owner->self.uid;
  workloadOfJob_[group.jobUid] = name;
  for (TrackedPod* record : job->pods) agenda_.regroup(*record);
}

void Groups::unlinkWorkload(const Symbol& namespaceName, const Symbol& name) {
  Group* group = find(workloadKey(namespaceName, name.view()));
  if (group == nullptr || !group->linked) return;
  group->linked = false;
  workloadOfJob_.erase(std::exchange(group->jobUid, {}));
  byGang_[group->id] = nullptr;
  touch(*group);
  for (const PodHandle& member : group->members) agenda_.regroup(*member);
}

const Group* Groups::workloadGroupOf(TrackedPod& record, dialect::OwnerChain owners) {
  Symbol name = dialect::cleansUpAfter(record.pod, owners) ? "" : dialect::workloadNamedBy(record.pod);
  // mpi-operator makes the launcher's Job before admission, and never brings its template up to date.
  if (name.empty() && !workloadOfJob_.empty() && !dialect::roleOf(record.pod).empty()) {
    for (const dialect::Owner* owner : owners) {
      if (const auto found = workloadOfJob_.find(owner->self.uid); found != workloadOfJob_.end()) name = found->second;
    }
  }
  if (name != record.namedWorkload) forgetWorkloadOf(record);
  if (name.empty()) return nullptr;
  record.namedWorkload = name;
  const GroupKey key = workloadKey(record.pod.namespaceName, name.view());
  naming_[key].insert(&record);
  const Group* group = find(key);
  return group != nullptr && group->linked ? group : nullptr;
}

void Groups::forgetWorkloadOf(TrackedPod& record) {
  if (record.namedWorkload.empty()) return;
  const auto pods = naming_.find(workloadKey(record.pod.namespaceName, record.namedWorkload.view()));
  record.namedWorkload = {};
  pods->second.erase(&record);
  if (pods->second.empty()) naming_.erase(pods);
}

const std::set<TrackedPod*>& Groups::podsNaming(const Symbol& namespaceName, const Symbol& workload) const {
  static const std::set<TrackedPod*> kNoPods;
  const auto pods = naming_.find(workloadKey(namespaceName, workload.view()));
  return pods == naming_.end() ? kNoPods : pods->second;
}

std::string Groups::missingQuota(const TrackedPod& record, const model::Needs& needs) const {
  const Group& group = *record.group;
  if (group.linked) return {};
  // A launcher would otherwise start, and hold room for workers that never may.
  const auto accelerated = [](const model::Template& member) { return model::usesAccelerators(*member.needs); };
  const bool needsQueue =
      requireQueue_ && group.queue.empty() &&
      (model::usesAccelerators(needs) || std::ranges::any_of(group.spec->shape.templates, accelerated));
  return quotaCheck_(record, needsQueue);
}

void Groups::adoptWorkload(Group& group) {
  if (!group.linked) return;
  const model::Workload& workload = engine_.untimed().workload(group.id);
  group.queue = workload.queue;
  int64_t pods = 0;
  for (size_t index = 0; index < workload.podSets.size(); ++index) {
    const bool granted = workload.grant && index < workload.grant->podSets.size();
    pods += granted ? workload.grant->podSets[index].count : workload.podSets[index].count;
  }
  group.minimumPods = static_cast<int>(std::min<int64_t>(pods, std::numeric_limits<int>::max()));
  for (const PodHandle& member : group.members) agenda_.touch(*member);
}

dialect::LeafOrName Groups::leafInWorkload(const TrackedPod& record) {
  const Group& group = *record.group;
  const engine::Engine& engine = engine_.untimed();
  if (!group.linked) return std::string();
  const auto [podSet, job, index] = dialect::kueue::rankInWorkload(record.pod, engine.workload(group.id).podSets);
  const model::Pod* known = record.id == model::kNone ? nullptr : &engine.pod(record.id);
  // A pod without a rank stays where it was put.
  if (index < 0 && known != nullptr && known->gang == group.id && known->subgroup > 0) return known->subgroup;
  const int leaf = engine.leafOf(group.id, podSet, job, index);
  if (leaf == model::kNone) return std::string(podSet);
  return leaf;
}

}  // namespace muster::control
