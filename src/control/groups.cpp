#include "control/groups.h"

#include <algorithm>

#include "base/error.h"
#include "control/attachments.h"
#include "control/owners.h"
#include "dialect/core/fields.h"
#include "dialect/kai/kai.h"

namespace muster::control {
namespace {

using dialect::Dialect;
using dialect::GroupSpec;
using model::Blocker;

std::unique_ptr<Leaves> indexLeaves(const dialect::Shape& shape) {
  if (shape.subgroups.size() == 1) return nullptr;
  auto leaves = std::make_unique<Leaves>(Leaves{.subgroups = shape.subgroups});
  std::vector<bool> inner(shape.subgroups.size());
  for (size_t index = 1; index < inner.size(); ++index) inner[shape.subgroups[index].parent] = true;
  for (const dialect::LeafPattern& pattern : shape.patterns) inner[pattern.leaf.parent] = true;
  for (size_t index = 1; index < inner.size(); ++index) {
    if (!inner[index]) leaves->byName.emplace(shape.subgroups[index].name, index);
  }
  return leaves;
}

// The object that a user would edit to mend the group.
std::optional<ObjectRef> definingObject(const Group& group) {
  if (group.object) return group.object->ref;
  if (group.definer == nullptr) return std::nullopt;
  for (const OwnerEntry* entry : group.definer->owners) {
    if (entry->key.kind == group.key.ownerKind && entry->owner && entry->ref().kind != nullptr) return entry->ref();
  }
  return group.definer->ref();
}

}  // namespace

Groups::Groups(const Options& options, TimedEngine& engine, Agenda& agenda, Outbox& outbox, const Brakes& brakes,
               const Priorities& priorities, const QueueIndex& queues, const Topologies& topologies,
               Attachments& attachments, QuotaCheck quotaCheck)
    : requireQueue_(options.requireQueue),
      engine_(engine),
      agenda_(agenda),
      outbox_(outbox),
      brakes_(brakes),
      priorities_(priorities),
      queues_(queues),
      topologies_(topologies),
      attachments_(attachments),
      quotaCheck_(std::move(quotaCheck)),
      undefinedSpec_(std::make_shared<GroupSpec>()),
      lastSpec_(undefinedSpec_) {}

Group* Groups::find(const GroupKey& key) const {
  const auto found = groups_.find(key);
  return found == groups_.end() ? nullptr : found->second.get();
}

Group& Groups::groupFor(const GroupKey& key) {
  GroupHandle& group = groups_[key];
  if (!group) {
    group = std::make_shared<Group>();
    group->serial = ++lastSerial_;
    group->key = key;
    group->spec = undefinedSpec_;
    touch(*group);
  }
  return *group;
}

void Groups::touch(Group& group) {
  if (!std::exchange(group.touched, true)) touched_.push_back(group.shared_from_this());
}

void Groups::markStale(Group& group) {
  group.stale = true;
  touch(group);
}

Group& Groups::define(const GroupKey& key, ObjectRef ref, std::optional<GroupSpec> spec, std::string_view problem) {
  Group& group = groupFor(key);
  if (!group.object || group.object->ref.uid != ref.uid) {
    group.object = std::make_unique<StatusHolder>(StatusHolder{.ref = std::move(ref)});
    markStale(group);
  } else if (spec && group.malformed.empty()) {
    spec->created = group.created;
  }
  if (std::exchange(group.malformed, problem).view() != problem) markStale(group);
  if (spec) setSpec(group, std::move(*spec));
  return group;
}

void Groups::undefine(const GroupKey& key) {
  Group* group = find(key);
  if (group == nullptr) return;
  group->object.reset();
  group->malformed = {};
  markStale(*group);
}

void Groups::setSpec(Group& group, GroupSpec spec) {
  const Time created = std::exchange(spec.created, 0);
  if (std::exchange(group.created, created) != created) markStale(group);
  if (*group.spec == spec) return;
  if (!spec.notice.empty() && spec.notice != group.spec->notice) {
    if (const auto object = definingObject(group)) outbox_.problem(*object, spec.notice);
  }
  group.reshaped |= group.spec->shape != spec.shape;
  if (*lastSpec_ != spec) lastSpec_ = std::make_shared<const GroupSpec>(std::move(spec));
  group.spec = lastSpec_;
  markStale(group);
}

void Groups::lookUpTemplatesAgain() {
  for (const auto& [serial, key] : std::exchange(withAttachments_, {})) {
    if (Group* group = find(key)) markStale(*group);
  }
}

void Groups::lookUpAllAgain() {
  for (const auto& [key, group] : groups_) markStale(*group);
}

void Groups::forgetPodPriorities() {
  for (const auto& [key, group] : groups_) {
    group->podPriority.reset();
    group->podsMayPreempt = true;
    for (const PodHandle& member : group->members) agenda_.regroup(*member);
  }
}

Group& Groups::join(TrackedPod& record, const GroupKey& key) {
  Group& group = groupFor(key);
  if (record.group != &group) {
    leave(record);
    if (group.members.empty() && group.podPriority) {
      group.podPriority.reset();
      group.podsMayPreempt = true;
    }
    record.group = &group;
    record.memberIndex = group.members.size();
    group.members.push_back(record.shared_from_this());
  }
  const dialect::PriorityClass priority = priorities_.of(*record.pod.spec);
  if (record.ours && (!group.podPriority || priority.value > *group.podPriority)) {
    group.podPriority = priority.value;
    markStale(group);
  }
  if (record.ours && !priority.mayPreempt && std::exchange(group.podsMayPreempt, false)) markStale(group);
  return group;
}

void Groups::leave(TrackedPod& record) {
  Group* group = record.group;
  if (group == nullptr) return;
  group->waiting -= record.presence == Presence::Waiting ? 1 : 0;
  group->placed -= record.presence == Presence::Placed ? 1 : 0;
  group->remembered -= std::exchange(record.remembered, false) ? 1 : 0;
  record.presence = Presence::Absent;
  record.group = nullptr;
  if (group->definer == &record) group->definer = nullptr;
  group->members.back()->memberIndex = record.memberIndex;
  std::swap(group->members[record.memberIndex], group->members.back());
  group->members.pop_back();
  touch(*group);
}

void Groups::count(TrackedPod& record) {
  if (record.group == nullptr) return;
  Group& group = *record.group;
  const Presence now = record.ours ? record.currentPresence() : Presence::Absent;
  const Presence before = std::exchange(record.presence, now);
  group.waiting += int{now == Presence::Waiting} - int{before == Presence::Waiting};
  group.placed += int{now == Presence::Placed} - int{before == Presence::Placed};
  touch(group);
}

void Groups::commit() {
  for (const model::GangId id : engine_.untimed().takeReshapedWorkloads()) {
    if (const auto found = linked_.find(id); found != linked_.end()) markStale(*found->second);
  }
  if (!std::ranges::is_sorted(touched_, {}, &Group::serial)) std::ranges::sort(touched_, {}, &Group::serial);
  for (const GroupHandle& group : touched_) {
    if (std::exchange(group->stale, false)) rebuild(*group);
  }
}

void Groups::rebuild(Group& group) {
  if (group.key.dialect == Dialect::Kueue) return adoptWorkload(group);
  const bool reshaped = std::exchange(group.reshaped, false);
  if (reshaped) group.leaves = indexLeaves(group.spec->shape);
  const auto forMembers = [&] {
    return std::tuple(group.nodes, group.preemptible, group.obstacle.empty(), group.queue.empty());
  };
  const auto before = forMembers();
  model::Gang gang = gangOf(group);
  if (group.id == model::kNone) {
    group.id = engine_->addGang(std::move(gang));
    if (group.id >= std::ssize(byGang_)) byGang_.resize(group.id + 1);
    byGang_[group.id] = &group;
    timers_.remind(group);
  } else {
    engine_->updateGang(group.id, std::move(gang));
  }
  if (!reshaped && before == forMembers()) return;
  for (const PodHandle& member : group.members) agenda_.touch(*member);
}

model::Gang Groups::gangOf(Group& group) {
  const GroupSpec& spec = *group.spec;
  group.queue = queues_.resolve(spec.queue, group.key.namespaceName);
  const bool inKaiQueue = spec.queue.dialect == Dialect::Kai && !group.queue.empty();
  model::Gang gang{.name = fmt::format("{}/{}", group.key.namespaceName.view(), group.key.name),
                   .subgroups = {},
                   .queue = group.queue,
                   .created = group.created,
                   .preemptionDelay = spec.preemptionDelay,
                   .releaseWhenShortFor = inKaiQueue ? spec.stalenessGrace : kNever};
  applyPriority(group, inKaiQueue, gang);
  group.preemptible = spec.preemptible.value_or(!inKaiQueue || gang.priority < dialect::kai::kNonPreemptiblePriority);
  // Elsewhere there may be no quota to run within, so its pods are only kept from eviction.
  gang.preemptible = group.preemptible || !inKaiQueue;
  group.nodes = restrictionOf(group, inKaiQueue);

  std::string fault = spec.obstacle;
  int64_t minimum = 0;
  for (const dialect::SubgroupSpec& subgroup : group.subgroups()) {
    gang.subgroups.push_back({subgroup.name, subgroup.parent, subgroup.minPods, subgroup.minChildren});
    minimum += subgroup.minPods;
    try {
      gang.subgroups.back().topology =
          subgroup.exclusiveLabel.empty()
              ? topologies_.resolve(subgroup.topology)
              : model::TopologyConstraint{.levels = {subgroup.exclusiveLabel}, .required = 0, .exclusive = true};
    } catch (const InputError& error) {
      if (fault.empty()) fault = error.what();
    }
  }
  gang.templates = spec.shape.templates;
  for (size_t at = 0; at < gang.templates.size(); ++at) {
    model::SharedNeeds& needs = gang.templates[at].needs;
    if (group.nodes) needs = group.nodes->applyTo(*needs);
    if (!spec.shape.templateSpecs[at].usesAttachments()) continue;
    needs = attachments_.resolveTemplate(group.key.namespaceName, spec.shape.templateSpecs[at], needs).needs;
    withAttachments_.emplace(group.serial, group.key);
  }
  group.minimumPods = static_cast<int>(std::min<int64_t>(minimum, std::numeric_limits<int>::max()));

  const Symbol before = group.obstacle;
  gang.frozen = true;
  group.blocker = Blocker::Constraint;
  if (!group.automatic() && !group.object) {
    group.obstacle = fmt::format("waiting for PodGroup {}, which does not exist", gang.name);
    group.blocker = Blocker::MissingMembers;
  } else if (!group.malformed.empty()) {
    group.obstacle = fmt::format("PodGroup {} is invalid: {}", gang.name, group.malformed.view());
  } else if (!fault.empty()) {
    group.obstacle = group.automatic() ? fault : fmt::format("PodGroup {}: {}", gang.name, fault);
    const auto object = group.obstacle != before ? definingObject(group) : std::nullopt;
    if (object) outbox_.problem(*object, fault);
  } else {
    gang.frozen = false;
    group.obstacle = queueObstacle(group.queue);
    group.blocker = group.obstacle.empty() ? Blocker::None : Blocker::Queue;
  }
  return gang;
}

void Groups::applyPriority(const Group& group, bool inKaiQueue, model::Gang& gang) const {
  const dialect::PriorityClass* named = priorities_.find(group.spec->priorityClass);
  if (inKaiQueue) {
    for (const Symbol& name : group.spec->kaiPriorityClasses) {
      if (named == nullptr) named = priorities_.find(name);
    }
    if (named == nullptr) named = priorities_.globalDefault();
  }
  const int fallback = inKaiQueue ? dialect::kai::kDefaultPriority : group.podPriority.value_or(0);
  gang.priority = named != nullptr ? named->value : fallback;
  gang.mayPreempt = group.podsMayPreempt && (named == nullptr || named->mayPreempt);
  gang.critical = group.podPriority.value_or(0) >= kCriticalPriority;
}

std::string Groups::queueObstacle(const Symbol& id) const {
  if (id.empty()) return {};
  const QueueEntry* queue = queues_.find(id);
  if (queue == nullptr) return fmt::format("queue \"{}\" does not exist", queueNameOf(id));
  return queue->problem.empty() ? "" : fmt::format("queue \"{}\" is invalid: {}", queueNameOf(id), queue->problem);
}

std::shared_ptr<const dialect::NodeRestriction> Groups::restrictionOf(const Group& group, bool inKaiQueue) {
  const QueueEntry* queue = queues_.find(group.queue);
  dialect::NodeRestriction nodes = queue != nullptr ? queue->spec.nodes : dialect::NodeRestriction();
  if (inKaiQueue || !group.spec->nodePool.empty()) {
    nodes.required.push_back(dialect::kai::nodePoolRequirement(group.spec->nodePool));
  }
  if (nodes.empty()) return nullptr;
  if (group.nodes && *group.nodes == nodes) return group.nodes;
  if (!lastRestriction_ || *lastRestriction_ != nodes) {
    lastRestriction_ = std::make_shared<const dialect::NodeRestriction>(std::move(nodes));
  }
  return lastRestriction_;
}

std::optional<int> Groups::patternLeaf(Group& group, const dialect::Pod& pod) {
  if (!pod.labels) return std::nullopt;
  for (const dialect::LeafPattern& pattern : group.spec->shape.patterns) {
    if (!model::matches(pattern.selector, *pod.labels)) continue;
    dialect::SubgroupSpec leaf = pattern.leaf;
    leaf.name += '/';
    for (const Symbol& key : pattern.keys) leaf.name += fmt::format("{}/", dialect::labelOf(pod, key.view()));
    leaf.name.pop_back();
    const auto [found, added] = group.leaves->byName.emplace(leaf.name, group.leaves->subgroups.size());
    if (added) {
      group.leaves->subgroups.push_back(std::move(leaf));
      engine_->updateGang(group.id, gangOf(group));
    }
    return found->second;
  }
  return std::nullopt;
}

std::variant<int, std::string> Groups::leafOf(const TrackedPod& record) {
  Group& group = *record.group;
  if (group.key.dialect == Dialect::Kueue) return leafInWorkload(record);
  const dialect::Shape& shape = group.spec->shape;
  if (shape.leafOf == nullptr) return 0;
  if (const auto leaf = patternLeaf(group, record.pod)) return *leaf;
  std::string name = shape.leafOf(shape, record.pod);
  if (!group.leaves && name == shape.subgroups[0].name) return 0;
  if (!group.leaves) return name;
  const auto found = group.leaves->byName.find(name);
  if (found == group.leaves->byName.end()) return name;
  return found->second;
}

std::vector<GroupHandle> Groups::takeTouched() {
  for (const GroupHandle& group : touched_) group->touched = false;
  return std::exchange(touched_, {});
}

void Groups::eraseIfUnused(Group& group) {
  if (group.object || group.workload != model::kNone || !group.members.empty() || group.id == model::kNone) return;
  const model::GangId gang = std::exchange(group.id, model::kNone);
  if (group.key.dialect != Dialect::Kueue) {
    engine_->removeGang(gang);
    byGang_[gang] = nullptr;
  }
  groups_.erase(group.key);
}

}  // namespace muster::control
