#include "control/pods.h"

#include <fmt/core.h>

#include <algorithm>

#include "control/attachments.h"
#include "control/setbacks.h"
#include "dialect/core/fields.h"
#include "dialect/kai/kai.h"
#include "dialect/owners/unhonoured.h"

namespace muster::control {
namespace {

using dialect::Dialect;
using model::PodState;

template <typename Shared>
void shareIfEqual(Shared& mine, const Shared& other) {
  if (mine && other && mine != other && *mine == *other) mine = other;
}

PodState stateOf(const TrackedPod& record) {
  if (record.completed) return PodState::Succeeded;
  if (!record.pod.node.empty()) return record.pod.terminating() ? PodState::Terminating : PodState::Bound;
  return record.hold.empty() && record.pod.spec->obstacle.empty() ? PodState::Pending : PodState::Gated;
}

// A Job replaces a failed pod only after a pause, in which its gang may have no live member.
bool mayBeRefilled(const TrackedPod& record) {
  if (!record.group->automatic() || record.owners.empty()) return false;
  const OwnerEntry& entry = *record.owners.front();
  return entry.owner && !entry.deleted && entry.owner->kind->grouping == dialect::Grouping::Job &&
         record.owners.size() == 1;
}

}  // namespace

Pods::Pods(const Options& options, const Confinement& confinement, TimedEngine& engine, Agenda& agenda, Outbox& outbox,
           const Priorities& priorities, Owners& owners, Groups& groups, Budgets& budgets, Attachments& attachments,
           Setbacks& setbacks)
    : schedulerNames_(options.schedulerNames.begin(), options.schedulerNames.end()),
      confinement_(confinement),
      engine_(engine),
      agenda_(agenda),
      outbox_(outbox),
      priorities_(priorities),
      owners_(owners),
      groups_(groups),
      budgets_(budgets),
      attachments_(attachments),
      setbacks_(setbacks),
      bindsAllowed_(options.mostBindsUnderWay) {}

TrackedPod* Pods::find(const Symbol& namespaceName, std::string_view name) const {
  const auto found = records_.find(Key(namespaceName, name));
  return found == records_.end() ? nullptr : found->second.get();
}

bool Pods::schedules(const dialect::Pod& pod) const {
  if (!confinement_.covers(pod.namespaceName)) return false;
  // A static pod belongs to its kubelet.
  if (!dialect::annotationOf(pod, "kubernetes.io/config.mirror").empty()) return false;
  return schedulerNames_.empty() || std::ranges::count(schedulerNames_, pod.spec->schedulerName) > 0;
}

void Pods::shareWithLast(dialect::Pod& pod) {
  shareIfEqual(pod.spec, lastSpec_);
  shareIfEqual(pod.labels, lastLabels_);
  lastSpec_ = pod.spec;
  lastLabels_ = pod.labels;
}

void Pods::set(dialect::Pod pod) {
  TrackedPod* known = find(pod.namespaceName, pod.name);
  if (known != nullptr && known->pod.uid == pod.uid) return update(*known, std::move(pod));
  if (known != nullptr) remove(pod.namespaceName, pod.name);

  shareWithLast(pod);
  auto record = std::make_shared<TrackedPod>();
  record->serial = ++lastSerial_;
  record->ours = schedules(pod);
  record->completed = pod.phase == dialect::PodPhase::Succeeded && !pod.terminating();
  record->nominatedNode = pod.nominatedNode;
  record->announced = record->marked = pod.unschedulableMessage;
  record->pod = std::move(pod);
  if (record->ours && record->pod.spec->invalid) outbox_.problem(record->ref(), record->pod.spec->obstacle);
  agenda_.touch(*record);
  records_.emplace(Key(record->pod.namespaceName, record->pod.name), record);
}

void Pods::update(TrackedPod& record, dialect::Pod pod) {
  dialect::Pod& known = record.pod;
  shareIfEqual(pod.spec, known.spec);
  shareIfEqual(pod.labels, known.labels);
  if (record.ours && pod.spec->invalid && pod.spec->obstacle != known.spec->obstacle) {
    outbox_.problem(record.ref(), pod.spec->obstacle);
  }
  // A Job lets go of a pod that muster has unlabelled, which remains one of its gang until it is gone.
  if (pod.terminating() && pod.owner.kind.empty()) pod.owner = known.owner;
  if (pod.spec != known.spec || pod.labels != known.labels || pod.owner != known.owner) agenda_.regroup(record);
  known.spec = std::move(pod.spec);
  known.labels = std::move(pod.labels);
  known.owner = std::move(pod.owner);
  known.resourceVersion = std::move(pod.resourceVersion);
  known.nominatedNode = std::move(pod.nominatedNode);
  known.unschedulableMessage = std::move(pod.unschedulableMessage);
  if (std::exchange(known.claimNames, pod.claimNames) != pod.claimNames) agenda_.touch(record);

  const auto progress = [&] { return std::tuple(known.phase, known.node, known.started, known.gpus, known.goneBy); };
  const auto before = progress();
  known.phase = pod.phase;
  known.end = std::move(pod.end);
  // The watch can lag behind muster's own writes.
  if (!pod.node.empty()) {
    record.bindAssumed = false;
    known.node = std::move(pod.node);
    known.started = pod.started;
    known.boundByMuster = pod.boundByMuster;
    known.gpus = std::move(pod.gpus);
  }
  if (pod.terminating()) {
    record.evictionAssumed = false;
    known.goneBy = pod.goneBy;
  }
  // The API server lets a finished pod be set running again, and it then takes room.
  if (!known.finished()) record.completed = record.failed = false;
  record.completed |= known.phase == dialect::PodPhase::Succeeded && !pod.terminating();
  record.failed |= known.phase == dialect::PodPhase::Failed && !known.terminating();
  if (progress() != before) agenda_.touch(record);
}

void Pods::remove(const Symbol& namespaceName, std::string_view name) {
  const auto found = records_.find(Key(namespaceName, name));
  if (found == records_.end()) return;
  found->second->removed = true;
  agenda_.touch(*found->second);
  records_.erase(found);
}

void Pods::forEach(const std::function<void(TrackedPod&)>& visit) const {
  for (const auto& [key, record] : records_) visit(*record);
}

void Pods::touchNamespaces(const std::vector<Symbol>& namespaces) {
  if (namespaces.empty()) return;
  for (const auto& [key, record] : records_) {
    if (std::ranges::count(namespaces, key.first) > 0) agenda_.touch(*record);
  }
}

void Pods::reconsiderOwnership() {
  std::vector<TrackedPod*> changed;
  for (const auto& [key, record] : records_) {
    if (record->ours != schedules(record->pod)) changed.push_back(record.get());
  }
  std::ranges::sort(changed, {}, &TrackedPod::serial);
  for (TrackedPod* record : changed) {
    discard(*record);
    record->ours = !record->ours;
    if (record->ours && record->pod.spec->invalid) outbox_.problem(record->ref(), record->pod.spec->obstacle);
    agenda_.regroup(*record);
  }
}

std::vector<GroupHandle> Pods::commit(Time now) {
  now_ = now;
  std::vector<TrackedPod*> stopped;
  for (const PodHandle& record : agenda_.sorted()) {
    if (record->pod.node.empty()) continue;
    const Presence current = record->currentPresence();
    const bool stops = record->presence == Presence::Placed && current != Presence::Placed;
    const bool ends = record->presence == Presence::Leaving && (current == Presence::Finished || record->removed);
    if (stops || ends) stopped.push_back(record.get());
  }
  setbacks_.note(std::move(stopped), now);
  for (const PodHandle& record : agenda_.sorted()) {
    if (record->removed) {
      retire(*record);
    } else if (std::exchange(record->needsGrouping, false)) {
      regroup(*record);
    }
  }
  groups_.commit();
  attachments_.commit(now);
  for (const PodHandle& record : agenda_.take()) {
    budgets_.count(*record);
    groups_.count(*record);
    if (!record->removed || record->remembered) offer(*record);
  }
  std::vector<GroupHandle> touched = groups_.takeTouched();
  for (const GroupHandle& group : touched) {
    if (group->remembered > 0 && group->waiting + group->placed == 0) forgetCompleted(*group);
    if (group->keptUntil <= now) groups_.eraseIfUnused(*group);
  }
  for (const GroupHandle& group : setbacks_.takeExpired(now)) {
    if (!group->touched) groups_.eraseIfUnused(*group);
  }
  return touched;
}

void Pods::regroup(TrackedPod& record) {
  const dialect::Pod& pod = record.pod;
  if (record.ours) owners_.attach(record);
  record.mustNameGroup = false;
  if (const Group* admitted = record.ours ? groups_.workloadGroupOf(record) : nullptr) {
    groups_.join(record, admitted->key);
    return;
  }
  if (const dialect::GroupName named = dialect::groupNamedBy(pod); named.dialect != Dialect::Core) {
    groups_.join(record, {named.dialect, pod.namespaceName, std::string(named.name)});
    return;
  }
  if (!record.ours) return groups_.leave(record);

  const dialect::OwnerChain owners = owners_.chainOf(record);
  record.mustNameGroup = dialect::skipsGrouping(pod, owners);
  const bool alone = record.mustNameGroup || !record.ownersKnown;
  const dialect::AutomaticGroup automatic = dialect::automaticGroup(pod, alone ? dialect::OwnerChain() : owners);
  GroupKey key{.namespaceName = pod.namespaceName, .name = automatic.name};
  if (automatic.owner != nullptr) {
    key.ownerKind = automatic.owner->self.kind;
    key.ownerUid = automatic.owner->self.uid;
  }
  Group& group = groups_.join(record, key);
  if (group.definer == nullptr || (dialect::namesQueue(pod) && !dialect::namesQueue(group.definer->pod))) {
    const bool losesQueue = group.spec->queue.dialect != Dialect::Core && group.members.size() > 1;
    dialect::GroupSpec spec = dialect::automaticGroupSpec(pod, owners, automatic);
    if (losesQueue && spec.queue.dialect == Dialect::Core) return;
    group.definer = &record;
    groups_.setSpec(group, std::move(spec));
  } else if (group.definer == &record) {
    groups_.setSpec(group, dialect::automaticGroupSpec(pod, owners, automatic));
  }
}

// Kubernetes collects finished pods, but a replacement for a failed member still needs them to make up the minimum.
void Pods::retire(TrackedPod& record) {
  if (record.remembered) return;
  Group* group = record.group;
  if (record.ours && record.completed && group != nullptr && group->minimumPods > 1 &&
      group->remembered < group->minimumPods) {
    record.remembered = true;
    ++group->remembered;
    if (group->definer == &record) group->definer = nullptr;
  } else {
    discard(record);
  }
}

void Pods::discard(TrackedPod& record) {
  withdraw(record);
  owners_.detach(record);
  groups_.forgetWorkloadOf(record);
  groups_.leave(record);
}

void Pods::forgetCompleted(Group& group) {
  for (const PodHandle& member : std::vector(group.members)) {
    if (member->remembered && !mayBeRefilled(*member)) discard(*member);
  }
}

void Pods::withdraw(TrackedPod& record) {
  if (record.id == model::kNone) return;
  byId_[record.id] = nullptr;
  engine_->removePod(std::exchange(record.id, model::kNone));
}

std::string Pods::holdOn(const TrackedPod& record, int leaf, dialect::OwnerChain owners) const {
  if (!record.ownersKnown) {
    const OwnerKey& owner = record.owners.back()->key;
    return fmt::format("waiting to read its owner, {} {}", owner.kind.view(), owner.name.view());
  }
  if (record.mustNameGroup) {
    return fmt::format("waiting for a pod-group-name annotation that names its PodGroup, since {} is set",
                       dialect::kai::kSkipGroupingAnnotation);
  }
  for (size_t index = 0; index < owners.size(); ++index) {
    if (!owners[index]->suspended && !record.owners[index]->suspending) continue;
    return fmt::format("its {} {} is suspended", owners[index]->self.kind.view(), owners[index]->self.name.view());
  }
  if (record.bindAgainAt > now_)
    return fmt::format("its bind failed, and will be tried again: {}", record.bindFailure.view());
  if (record.group->key.dialect == Dialect::Kueue) return dialect::unhonouredRequest(record.pod, owners, {}, -1);
  std::string annotation = dialect::unhonouredExclusivity(record.pod, record.group->subgroups()[leaf]);
  if (!annotation.empty() || !record.group->obstacle.empty()) return annotation;
  return dialect::unhonouredRequest(record.pod, owners, record.group->subgroups(), leaf);
}

void Pods::offer(TrackedPod& record) {
  const Presence presence = record.currentPresence();
  const dialect::OwnerChain owners = owners_.chainOf(record);
  int leaf = 0;
  record.hold = {};
  record.setAside = false;
  if (record.ours) {
    const auto found = groups_.leafOf(record);
    if (const auto* missing = std::get_if<std::string>(&found)) {
      const GroupKey& key = record.group->key;
      record.setAside = true;
      record.hold = fmt::format("Pod references subgroup \"{}\", which does not exist in {} {}/{}", *missing,
                                record.group->automatic()       ? key.ownerKind.view()
                                : key.dialect == Dialect::Kueue ? "Workload"
                                                                : "PodGroup",
                                key.namespaceName.view(), key.name);
    } else {
      leaf = std::get<int>(found);
      if (presence == Presence::Waiting) record.hold = holdOn(record, leaf, owners);
    }
  }
  const bool takesRoom = presence == Presence::Placed || presence == Presence::Leaving;
  const bool countsForGang = record.ours && !record.setAside && (presence == Presence::Waiting || record.completed);
  if (!takesRoom && !countsForGang) return withdraw(record);

  model::Pod pod = describe(record, leaf, owners);
  if (record.pod.spec->usesAttachments()) addAttachments(record, pod);
  groups_.holdIfUnqueued(record, pod);
  if (record.id == model::kNone) {
    record.id = engine_->addPod(std::move(pod));
    if (record.id >= std::ssize(byId_)) byId_.resize(record.id + 1);
    byId_[record.id] = &record;
    return;
  }
  const model::Pod& known = engine_.untimed().pod(record.id);
  // The engine has chosen devices for a share that another scheduler bound.
  if (takesRoom && pod.gpus.empty() && pod.node == known.node && pod.needs == known.needs) pod.gpus = known.gpus;
  if (pod != known) engine_->updatePod(record.id, std::move(pod));
}

model::SharedNeeds Pods::needsOf(const TrackedPod& record) {
  const model::SharedNeeds& needs = record.pod.spec->needs;
  if (!record.ours || !record.group->nodes) return needs;
  if (lastNarrowed_.needs != needs || lastNarrowed_.nodes != record.group->nodes) {
    lastNarrowed_ = {needs, record.group->nodes, record.group->nodes->applyTo(*needs)};
  }
  return lastNarrowed_.result;
}

model::Pod Pods::describe(const TrackedPod& record, int leaf, dialect::OwnerChain owners) {
  constexpr int kUnlabelledTaskPriority = -1'000'000'000;
  const dialect::Pod& pod = record.pod;
  const dialect::PodSpec& spec = *pod.spec;
  model::Pod described{.namespaceName = pod.namespaceName,
                       .name = pod.name,
                       .labels = pod.labels,
                       .needs = needsOf(record),
                       .state = stateOf(record),
                       .node = pod.node,
                       .gpus = pod.gpus,
                       .created = pod.created,
                       .started = pod.started,
                       .boundByMuster = pod.boundByMuster,
                       .goneBy = pod.terminating() ? pod.goneBy : 0,
                       .gracePeriod = spec.gracePeriod,
                       .timeLimit = spec.timeLimit,
                       .evictable = false,
                       .recreated = !pod.owner.kind.empty()};
  for (const dialect::Owner* owner : owners) described.timeLimit = std::min(described.timeLimit, owner->timeLimit);
  described.neverEnds = spec.restartsAlways && described.timeLimit == kNever;
  if (!record.ours || record.setAside) return described;

  const Group& group = *record.group;
  described.gang = group.id;
  described.subgroup = leaf;
  if (described.state == PodState::Pending) described.node = record.nominatedNode;
  const bool byPodPriority = group.key.dialect == Dialect::Volcano || group.key.dialect == Dialect::Coscheduling;
  described.taskPriority = dialect::parseInteger(dialect::labelOf(pod, "kai.scheduler/task-priority"))
                               .value_or(byPodPriority ? priorities_.of(spec).value : kUnlabelledTaskPriority);
  const bool shielded = !group.preemptible && (group.queue.empty() || group.spec->queue.dialect != Dialect::Kai);
  described.drainable = record.ownersKnown && record.evictAgainAt <= now_ && record.budgets.size() <= 1;
  described.essential = priorities_.of(spec).value >= kCriticalPriority || dialect::kindOf(pod.owner).neverEvicted;
  described.evictable =
      described.drainable && !shielded && !record.mustNameGroup && dialect::allowsEviction(pod, owners);
  if (record.budgets.size() == 1) described.budget = record.budgets.front()->id;
  return described;
}

void Pods::addAttachments(TrackedPod& record, model::Pod& pod) {
  Attachments::Resolved resolved = attachments_.resolve(record, std::move(pod.needs));
  pod.needs = std::move(resolved.needs);
  pod.devices = std::move(resolved.devices);
  // Consolidation moves only what is recreated.
  if (resolved.tiedToNode) pod.recreated = false;
  if (pod.state != PodState::Pending || resolved.obstacle.empty()) return;
  record.hold = resolved.obstacle;
  pod.state = PodState::Gated;
  pod.node = {};
}

model::Explanation Pods::ownObstacle(const TrackedPod& record) {
  const std::string_view message = record.pod.spec->obstacle.empty() ? record.hold.view() : record.pod.spec->obstacle;
  if (message.empty()) return {};
  const bool lacksGroup = record.pod.spec->obstacle.empty() && (record.mustNameGroup || !record.ownersKnown);
  return {.blocker = lacksGroup ? model::Blocker::MissingMembers : model::Blocker::Constraint,
          .message = std::string(message)};
}

model::Explanation Pods::explainGroup(const Group& group) {
  if (!group.obstacle.empty()) return {.blocker = group.blocker, .message = group.obstacle.str()};
  if (group.workload != model::kNone) {
    const model::Workload& workload = engine_.untimed().workload(group.workload);
    if (!workload.grant || workload.evicting)
      return {.blocker = model::Blocker::Quota,
              .message = fmt::format("its Workload {} is not admitted", group.key.name)};
  }
  return groups_.explain(group);
}

}  // namespace muster::control
