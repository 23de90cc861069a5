#include "control/native_groups.h"

#include <algorithm>

#include "base/error.h"
#include "control/outbox.h"
#include "control/timed_engine.h"

namespace muster::control {
namespace {

namespace native = dialect::native;

// The rest of a gang arrives within the first, and a status that is not yet final is looked at again after the second.
constexpr Duration kFirstConditionDelay = 300;
constexpr Duration kConditionPause = 8 * kSecond;

native::GroupId groupNamedBy(const TrackedPod& record) {
  return {record.pod.namespaceName, record.pod.spec->schedulingGroup};
}

bool hasPlace(const TrackedPod* record) {
  return record->currentWhereabouts() == Whereabouts::Placed || record->succeeded();
}

}  // namespace

NativeGroups::GroupId NativeGroups::idOf(const ObjectRef& ref) {
  return {ref.namespaceName, ref.name, ref.kind->name == native::kCompositeKind};
}

void NativeGroups::set(const GroupId& id, std::optional<native::GroupObject> object) {
  for (const GroupId& leaf : directory_.set(id, std::move(object))) {
    const auto members = members_.find(leaf);
    if (members == members_.end()) continue;
    for (const auto& [serial, record] : members->second.pods) agenda_.regroup(*record);
  }
}

void NativeGroups::observe(const ObjectRef& ref, const manifest::Value& object, Time arrival) {
  if (ref.kind->role != Role::NativeGroup) return;
  const GroupId id = idOf(ref);
  Shown& shown = shown_[id];
  if (shown.ref.uid != ref.uid) shown.preemption.clear();
  shown.ref = ref;
  try {
    shown.apiVersion = object["apiVersion"].text();
    shown.conditions = manifest::Value();
    for (const manifest::Value& it : object["status"]["conditions"].items()) shown.conditions.push(it);
    native::wasScheduled(shown.conditions);
    set(id, native::decodeGroup(object, id.composite, arrival));
  } catch (const InputError& error) {
    shown.conditions = manifest::Value();
    set(id, native::GroupObject{.uid = ref.uid, .policy = {.obstacle = error.what()}});
    throw;
  }
}

void NativeGroups::forget(const ObjectRef& ref) {
  if (ref.kind->role != Role::NativeGroup) return;
  if (const auto shown = shown_.extract(idOf(ref))) due_.cancel(shown.mapped().dueAt, shown.key());
  set(idOf(ref), std::nullopt);
}

std::shared_ptr<const native::GroupTree> NativeGroups::enter(TrackedPod& record) {
  Members& members = members_[groupNamedBy(record)];
  const bool added = members.pods.emplace(record.serial, &record).second;
  if (added && ++members.bySchedulerName[record.pod.spec->schedulerName] == 1 && members.bySchedulerName.size() > 1) {
    for (const auto& [serial, other] : members.pods) agenda_.touchAt(now_, *other);
  }
  return directory_.treeOf(groupNamedBy(record));
}

void NativeGroups::leave(TrackedPod& record) {
  const auto found = members_.find(groupNamedBy(record));
  if (found == members_.end() || found->second.pods.erase(record.serial) == 0) return;
  Members& members = found->second;
  if (--members.bySchedulerName[record.pod.spec->schedulerName] > 0) return;
  members.bySchedulerName.erase(record.pod.spec->schedulerName);
  for (const auto& [serial, other] : members.pods) agenda_.touchAt(now_, *other);
  if (members.pods.empty()) members_.erase(found);
}

// Kubernetes schedules no pod of a group that disagrees with it, or with another pod, on these.
std::string NativeGroups::disagreement(const TrackedPod& record) const {
  const GroupId id = groupNamedBy(record);
  const native::GroupObject* group = directory_.find(id);
  if (group == nullptr) return {};
  if (const auto members = members_.find(id); members != members_.end() && members->second.bySchedulerName.size() > 1)
    return fmt::format("the pods of PodGroup {} differ in spec.schedulerName", id.name.view());
  const dialect::PriorityClass own = priorities_.of(*record.pod.spec);
  const dialect::PriorityClass* named = priorities_.find(group->priorityClass);
  const int priority = group->priority.value_or(named != nullptr ? named->value : own.value);
  if (own.value != priority)
    return fmt::format("its spec.priority is {}, and that of PodGroup {} is {}", own.value, id.name.view(), priority);
  if (own.mayPreempt != group->mayPreempt.value_or(own.mayPreempt))
    return fmt::format("its spec.preemptionPolicy differs from that of PodGroup {}", id.name.view());
  return {};
}

std::string NativeGroups::obstacleTo(const TrackedPod& record) {
  if (std::string why = disagreement(record); !why.empty()) return why;
  const Group& group = *record.group;
  const std::shared_ptr<const native::GroupTree> tree = directory_.treeOf(groupNamedBy(record));
  if (!tree || group.key.automatic()) return {};
  if (!group.linked) return fmt::format("it names PodGroup {} as well as spec.schedulingGroup", group.key.name);
  if (!tree->obstacle.empty()) return tree->obstacle;
  // A Workload starts whole, so only a topology could be lost.
  const model::Workload& workload = engine_.untimed().workload(group.id);
  for (const dialect::SubgroupSpec& subgroup : tree->shape.subgroups) {
    const Symbol& key = subgroup.topology.required;
    const bool kept = (workload.topology.required == 0 && workload.topology.levels[0] == key) ||
                      (workload.podSets.size() == 1 && workload.podSets[0].topology.required == key);
    if (key.empty() || kept) continue;
    return fmt::format("its Workload does not keep to {}, which spec.schedulingConstraints of its PodGroup asks for",
                       key.view());
  }
  return {};
}

void NativeGroups::reportAt(const GroupId& id, Time time) {
  const auto found = shown_.find(id);
  if (found == shown_.end() || found->second.dueAt <= time) return;
  due_.cancel(found->second.dueAt, id);
  due_.add(found->second.dueAt = time, id);
}

void NativeGroups::noteChange(const TrackedPod& record) {
  if (!outbox_.keepsReports() || !record.ours) return;
  for (const GroupId& id : directory_.ancestry(groupNamedBy(record))) reportAt(id, now_ + kFirstConditionDelay);
}

std::vector<const TrackedPod*> NativeGroups::podsBeneath(const GroupId& id) const {
  std::vector<const TrackedPod*> pods;
  for (const GroupId& leaf : directory_.leavesOf(id)) {
    const auto members = members_.find(leaf);
    if (members == members_.end()) continue;
    for (const auto& [serial, record] : members->second.pods) pods.push_back(record);
  }
  return pods;
}

std::vector<const TrackedPod*> NativeGroups::podsOf(const ObjectRef& group) const { return podsBeneath(idOf(group)); }

void NativeGroups::conclude(const model::Decisions& decisions, Time /*now*/) {
  if (members_.empty() || !outbox_.keepsReports()) return;
  for (const model::Eviction& eviction : decisions.evictions) {
    std::set<GroupId> losers;
    for (const model::PodId id : eviction.claimant == model::kNone ? std::span<const model::PodId>() : eviction.pods) {
      const TrackedPod& victim = hooks_.podWithId(id);
      if (!victim.pod.spec->schedulingGroup.empty())
        std::ranges::copy(directory_.ancestry(groupNamedBy(victim)), std::inserter(losers, losers.end()));
    }
    for (const GroupId& id : losers) {
      if (const auto shown = shown_.find(id); shown != shown_.end() && !runs(id))
        shown->second.preemption = eviction.message;
    }
  }
}

// Says whether the group has its minimum on nodes.
bool NativeGroups::runs(const GroupId& id) const {
  const native::GroupObject* group = directory_.find(id);
  // The topmost group of a cycle still has a parent.
  const native::GroupObject* top = directory_.find(directory_.ancestry(id).back());
  if (group == nullptr || (top != nullptr && !top->parent.empty())) return false;
  const int64_t present =
      id.composite ? std::ranges::count_if(directory_.childrenOf(id), [&](const GroupId& child) { return runs(child); })
                   : std::ranges::count_if(podsBeneath(id), hasPlace);
  return present >= group->policy.minimum.value_or(1);
}

native::Standing NativeGroups::standingOf(const GroupId& id, const std::vector<const TrackedPod*>& pods) {
  native::Standing standing{.scheduled = runs(id), .reason = "Unschedulable"};
  std::string& preemption = shown_.at(id).preemption;
  if (standing.scheduled) preemption.clear();
  standing.preemption = preemption;
  if (standing.scheduled || native::wasScheduled(shown_.at(id).conditions)) return standing;
  for (const TrackedPod* record : pods) {
    if (!record->ours || record->currentWhereabouts() != Whereabouts::Waiting) continue;
    if (std::string why = disagreement(*record); !why.empty())
      return {.reason = "SchedulerError", .message = fmt::format("pod {}: {}", record->pod.name, why)};
    if (!standing.message.empty()) continue;
    standing.message = hooks_.whyWaiting(*record);
    if (const auto tree = directory_.treeOf(groupNamedBy(*record)); tree && tree->invalid) standing.reason = "Invalid";
  }
  return standing;
}

void NativeGroups::addReports(Time now, size_t limit, std::vector<Report>& reports) {
  std::set<GroupId> due;
  due_.moveDue(now, due);
  for (const GroupId& id : due) {
    Shown& shown = shown_.at(id);
    shown.dueAt = kNever;
    const std::vector<const TrackedPod*> pods = podsBeneath(id);
    // Another scheduler's group is its own to report on.
    if (std::ranges::none_of(pods, &TrackedPod::ours) && shown.preemption.empty()) continue;
    if (reports.size() >= limit) {
      reportAt(id, now + kFirstConditionDelay);
      continue;
    }
    const native::Standing standing = standingOf(id, pods);
    manifest::Value wanted = native::conditionsFor(shown.conditions, shown.apiVersion, id.composite, standing, now);
    // The next look finds out whether the write arrived, or whether the reason has changed.
    if (wanted != shown.conditions || !standing.message.empty()) reportAt(id, now + kConditionPause);
    if (wanted == shown.conditions) continue;
    manifest::Value patch;
    patch.at("metadata").at("uid") = shown.ref.uid;
    patch.at("status").at("conditions") = std::move(wanted);
    reports.emplace_back(PatchStatus{shown.ref, std::move(patch)});
  }
}

}  // namespace muster::control
