#include "control/pods.h"

#include <fmt/core.h>

#include <algorithm>

#include "control/attachments.h"
#include "control/native_groups.h"
#include "control/setbacks.h"
#include "dialect/core/fields.h"
#include "dialect/core/job_annotations.h"

namespace muster::control {
namespace {

std::string waitAfter(const model::Labels& annotations) {
  const std::string_view after = dialect::valueOf(annotations, dialect::kAfterAnnotation);
  if (after.empty()) return {};
  return dialect::waitForPredecessors(after, dialect::valueOf(annotations, dialect::kAfterProblemAnnotation));
}

using model::PodState;

template <typename Shared>
void shareIfEqual(Shared& mine, const Shared& other) {
  if (mine && other && mine != other && *mine == *other) mine = other;
}

PodState stateOf(const TrackedPod& record) {
  if (record.succeeded()) return PodState::Succeeded;
  if (!record.pod.node.empty()) return record.pod.terminating() ? PodState::Terminating : PodState::Bound;
  return record.hold.empty() && record.pod.spec->obstacle.empty() ? PodState::Pending : PodState::Gated;
}

void holdBack(TrackedPod& record, std::string_view reason, model::Pod& pod) {
  record.hold = reason;
  pod.state = PodState::Gated;
  pod.node = {};
}

// This says what has become of the Job that made a pod.
enum class JobFate {
  // The pod is no Job's, or that Job replaces no more pods.
  Over,
  // A Job replaces a failed pod only after a pause, and a JobSet starts a stage only after the last. The gang may have
  // no live member meanwhile.
  GoesOn,
  // The Job runs again from the start: its JobSet has deleted it, or another has its name.
  Restarts,
};

JobFate fateOfJob(const TrackedPod& record, const Owners& owners) {
  if (!dialect::jobCountsSuccessOf(record.pod)) return JobFate::Over;
  const OwnerEntry* job = owners.find(record.pod.namespaceName, record.pod.owner);
  const bool replaced = job == nullptr && !record.owners.empty() && record.owners.front()->owner;
  if (job == nullptr) return replaced ? JobFate::Restarts : JobFate::Over;
  const bool gone = job->deleted || job->owner->deleting;
  if (dialect::kindOf(job->owner->parent).grouping != dialect::Grouping::JobSet) {
    return gone || job->owner->ended ? JobFate::Over : JobFate::GoesOn;
  }
  if (gone) return JobFate::Restarts;
  const OwnerEntry* jobSet = owners.find(record.pod.namespaceName, job->owner->parent);
  return jobSet != nullptr && jobSet->owner->ended ? JobFate::Over : JobFate::GoesOn;
}

}  // namespace

Pods::Pods(const Options& options, const Confinement& confinement, TimedEngine& engine, Agenda& agenda, Outbox& outbox,
           const dialect::Priorities& priorities, Owners& owners, Groups& groups, Budgets& budgets,
           Attachments& attachments, Setbacks& setbacks, NativeGroups& nativeGroups)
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
      nativeGroups_(nativeGroups),
      bindsAllowed_(options.mostBindsUnderWay) {}

TrackedPod* Pods::find(const Symbol& namespaceName, std::string_view name) const {
  const auto found = records_.find(PodName(namespaceName, name));
  return found == records_.end() ? nullptr : found->second.get();
}

bool Pods::schedules(const dialect::Pod& pod) const {
  if (!confinement_.covers(pod.namespaceName)) return false;
  // A static pod belongs to its kubelet.
  if (!dialect::annotationOf(pod, "kubernetes.io/config.mirror").empty()) return false;
  return schedulerNames_.empty() || std::ranges::count(schedulerNames_, pod.spec->schedulerName) > 0;
}

bool Pods::isNominatedByAnother(const dialect::Pod& pod) const {
  return !pod.nominatedNode.empty() && !schedulerNames_.empty() &&
         std::ranges::count(schedulerNames_, pod.spec->schedulerName) == 0;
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
  if (pod.phase == dialect::PodPhase::Succeeded && !pod.terminating()) record->exit = Exit::Succeeded;
  record->nominatedNode = pod.nominatedNode;
  record->announced = record->marked = pod.unschedulableMessage;
  record->pod = std::move(pod);
  if (record->ours && record->pod.spec->invalid) outbox_.problem(record->ref(), record->pod.spec->obstacle);
  agenda_.touch(*record);
  records_.emplace(PodName(record->pod.namespaceName, record->pod.name), record);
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
  if (!record.ours && known.nominatedNode != pod.nominatedNode) agenda_.touch(record);
  known.nominatedNode = std::move(pod.nominatedNode);
  known.unschedulableMessage = std::move(pod.unschedulableMessage);
  if (known.claimNames != pod.claimNames) agenda_.touch(record);
  known.claimNames = std::move(pod.claimNames);

  const auto progress = [&] { return std::tuple(known.phase, known.node, known.started, known.gpus, known.goneBy); };
  const auto before = progress();
  known.phase = pod.phase;
  known.end = std::move(pod.end);
  known.health = std::move(pod.health);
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
  if (!known.finished()) record.exit = Exit::None;
  if (known.phase == dialect::PodPhase::Succeeded && !pod.terminating()) record.exit = Exit::Succeeded;
  if (known.phase == dialect::PodPhase::Failed && !known.terminating()) record.exit = Exit::Failed;
  if (progress() != before) agenda_.touch(record);
}

void Pods::remove(const Symbol& namespaceName, std::string_view name) {
  const auto found = records_.find(PodName(namespaceName, name));
  if (found == records_.end()) return;
  found->second->existence = Existence::Deleted;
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

void Pods::noteStops() {
  std::vector<TrackedPod*> stopped;
  for (const PodHandle& record : agenda_.sorted()) {
    if (record->pod.node.empty()) continue;
    const Whereabouts current = record->currentWhereabouts();
    const bool stops = record->whereabouts == Whereabouts::Placed && current != Whereabouts::Placed;
    const bool ends =
        record->whereabouts == Whereabouts::Leaving && (current == Whereabouts::Finished || record->removed());
    if (stops || ends) stopped.push_back(record.get());
  }
  setbacks_.note(std::move(stopped), now_);
}

std::vector<GroupHandle> Pods::commit(Time now) {
  now_ = now;
  noteStops();
  for (const PodHandle& record : agenda_.sorted()) {
    if (record->removed()) retire(*record);
    if (!record->needsGrouping || record->existence == Existence::Deleted) continue;
    regroup(*record);
    groups_.noteAnnotations(*record);
  }
  recallFromJobs();
  groups_.commit();
  attachments_.commit(now);
  for (const PodHandle& record : agenda_.take()) {
    budgets_.count(*record);
    groups_.count(*record);
    if (record->existence != Existence::Deleted) offer(*record);
  }
  recallFromStore();
  std::vector<GroupHandle> touched = groups_.takeTouched();
  for (const GroupHandle& group : touched) {
    if (group->remembered > 0 && group->waiting + group->placed == 0) forgetRemembered(*group);
    groups_.timers().noteSuccesses(*group);
    if (group->keptUntil <= now) groups_.eraseIfUnused(*group);
  }
  for (const GroupHandle& group : setbacks_.takeExpired(now)) {
    if (!group->touched) groups_.eraseIfUnused(*group);
  }
  return touched;
}

void Pods::regroup(TrackedPod& record) {
  const dialect::Pod& pod = record.pod;
  record.needsGrouping = false;
  if (record.storedLeaf) return;
  record.belonging = Belonging::Settled;
  if (record.ours) owners_.attach(record);
  const dialect::OwnerChain owners = owners_.chainOf(record);
  const auto tree = pod.spec->schedulingGroup.empty() ? nullptr : nativeGroups_.enter(record);
  const Group* admitted = record.ours ? groups_.workloadGroupOf(record, owners) : nullptr;
  const std::optional<GroupKey> key = admitted != nullptr ? admitted->key : dialect::podGroupNamedBy(pod);
  if (key && !dialect::cleansUpAfter(pod, owners)) {
    groups_.join(record, *key);
    return;
  }
  if (!record.ours) return groups_.leave(record);

  if (!tree && record.ownersKnown() && dialect::skipsGrouping(pod, owners)) record.belonging = Belonging::NameAwaited;
  const bool alone = record.belonging != Belonging::Settled;
  const dialect::AutomaticGroup automatic =
      dialect::automaticGroup(pod, alone || tree ? dialect::OwnerChain() : owners);
  Group& group =
      groups_.join(record, tree && !alone ? dialect::nativeKey(*tree) : dialect::automaticKey(pod, automatic));
  const auto specOfGroup = [&] {
    dialect::GroupSpec spec = dialect::automaticGroupSpec(pod, owners, automatic);
    if (tree && !alone) tree->applyTo(spec);
    return spec;
  };
  const bool undefined = group.definer == nullptr || (group.definer->removed() && !record.removed());
  if (undefined || (dialect::namesQueue(pod) && !dialect::namesQueue(group.definer->pod))) {
    dialect::GroupSpec spec = specOfGroup();
    const bool losesQueue = !group.spec->queue.name.empty() && spec.queue.name.empty() && group.members.size() > 1;
    if (losesQueue) return;
    group.definer = &record;
    groups_.setSpec(group, std::move(spec));
  } else if (group.definer == &record) {
    groups_.setSpec(group, specOfGroup());
  }
}

// Kubernetes collects finished pods, but a replacement for a failed member still needs them to make up the minimum.
void Pods::retire(TrackedPod& record) {
  Group* group = record.group;
  const bool counts = record.ours && record.succeeded() && group != nullptr;
  if (!counts || fateOfJob(record, owners_) == JobFate::Restarts) return discard(record);
  if (record.remembered()) return;
  if (group->minimumPods <= 1 || group->remembered >= group->minimumPods) return discard(record);
  record.existence = Existence::Remembered;
  ++group->remembered;
}

void Pods::discard(TrackedPod& record) {
  withdraw(record);
  owners_.detach(record);
  groups_.forgetWorkloadOf(record);
  if (!record.pod.spec->schedulingGroup.empty()) nativeGroups_.leave(record);
  groups_.leave(record);
  if (record.remembered()) record.existence = Existence::Deleted;
}

PodHandle Pods::rememberedPod(dialect::Pod pod) {
  auto record = std::make_shared<TrackedPod>();
  record->serial = ++lastSerial_;
  record->pod = std::move(pod);
  record->ours = true;
  record->existence = Existence::Remembered;
  record->exit = Exit::Succeeded;
  return record;
}

void Pods::recallFromJobs() {
  for (const dialect::SucceededPods& expected : std::exchange(expectedSuccesses_, {})) {
    const OwnerEntry* job = owners_.find(expected.example.namespaceName, expected.example.owner);
    // Only the pods that muster schedules are beneath their owners.
    if (job == nullptr || (job->pods.empty() && !schedules(expected.example))) continue;
    if (fateOfJob(*rememberedPod(expected.example), owners_) != JobFate::GoesOn) continue;
    std::vector<const dialect::Pod*> existing;
    for (const TrackedPod* record : job->pods) {
      if (record->succeeded()) existing.push_back(&record->pod);
    }
    for (dialect::Pod& pod : expected.missingFrom(existing)) {
      const PodHandle record = rememberedPod(std::move(pod));
      agenda_.touch(*record);
      regroup(*record);
    }
  }
}

void Pods::recallFromStore() {
  for (const auto& [key, successes] : groups_.timers().restoredSuccesses()) {
    const Group* group = groups_.find(key);
    if (group == nullptr || group->waiting + group->placed == 0) continue;
    for (const std::string& leaf : groups_.timers().missingSuccesses(*group)) {
      const PodHandle record = rememberedPod({.namespaceName = key.namespaceName,
                                              .spec = group->members[0]->pod.spec,
                                              .phase = dialect::PodPhase::Succeeded});
      record->storedLeaf = leaf;
      groups_.join(*record, key);
      offer(*record);
    }
  }
}

void Pods::forgetRemembered(Group& group) {
  for (const PodHandle& member : std::vector(group.members)) {
    if (member->remembered() && fateOfJob(*member, owners_) != JobFate::GoesOn) discard(*member);
  }
}

void Pods::withdraw(TrackedPod& record) {
  if (record.id == model::kNone) return;
  byId_[record.id] = nullptr;
  engine_->removePod(std::exchange(record.id, model::kNone));
}

std::string Pods::holdOn(TrackedPod& record, int leaf, dialect::OwnerChain owners) {
  if (!record.ownersKnown()) {
    const OwnerKey& owner = record.owners.back()->key;
    return fmt::format("waiting to read its owner, {} {}", owner.kind.view(), owner.name.view());
  }
  if (record.belonging == Belonging::NameAwaited) return dialect::awaitedGroupName();
  if (std::string wait = waitAfter(record.pod.spec->annotations); !wait.empty()) return wait;
  for (size_t index = 0; index < owners.size(); ++index) {
    if (std::string wait = waitAfter(owners[index]->annotations); !wait.empty()) return wait;
    if (!owners[index]->suspended && !record.owners[index]->suspending) continue;
    return fmt::format("its {} {} is suspended", owners[index]->self.kind.view(), owners[index]->self.name.view());
  }
  if (record.bindAgainAt > now_)
    return fmt::format("its bind failed, and will be tried again: {}", record.bindFailure.view());
  if (!record.pod.spec->schedulingGroup.empty()) {
    if (std::string why = nativeGroups_.obstacleTo(record); !why.empty()) return why;
  }
  const Group& group = *record.group;
  if (const GangTimers::BackOff* backOff = groups_.timers().backOffOf(group);
      backOff != nullptr && backOff->until > now_) {
    agenda_.touchAt(backOff->until, record);
    return fmt::format("its gang was {}; it starts again at {}", backOff->why, formatTimestamp(backOff->until));
  }
  return dialect::unhonouredConstraint(record.pod, owners, group.key, group.subgroups(), leaf, !group.obstacle.empty());
}

void Pods::offer(TrackedPod& record) {
  const Whereabouts whereabouts = record.currentWhereabouts();
  const dialect::OwnerChain owners = owners_.chainOf(record);
  int leaf = 0;
  record.hold = {};
  record.setAside = false;
  if (!record.pod.spec->schedulingGroup.empty()) nativeGroups_.noteChange(record);
  if (record.ours) {
    const auto found = groups_.leafOf(record);
    if (const auto* missing = std::get_if<std::string>(&found)) {
      const GroupKey& key = record.group->key;
      record.setAside = true;
      record.hold = fmt::format("Pod references subgroup \"{}\", which does not exist in {} {}/{}", *missing,
                                key.kind(), key.namespaceName.view(), key.name);
    } else {
      leaf = std::get<int>(found);
      if (whereabouts == Whereabouts::Waiting) record.hold = holdOn(record, leaf, owners);
    }
  }
  const bool takesRoom = whereabouts == Whereabouts::Placed || whereabouts == Whereabouts::Leaving;
  const bool countsForGang =
      record.ours && !record.setAside && (whereabouts == Whereabouts::Waiting || record.succeeded());
  const bool nominated = whereabouts == Whereabouts::Waiting && isNominatedByAnother(record.pod);
  if (!takesRoom && !countsForGang && !nominated) return withdraw(record);

  model::Pod pod = describe(record, leaf, owners);
  if (nominated) {
    pod.state = PodState::Bound;
    pod.node = record.pod.nominatedNode;
    pod.timeLimit = kNever;
    pod.onlyNominated = true;
  } else if (attachments_.concerns(*record.pod.spec) && !record.removed()) {
    addAttachments(record, pod);
  }
  if (pod.state == PodState::Pending) {
    const std::string obstacle = groups_.missingQuota(record, *pod.needs);
    if (!obstacle.empty()) holdBack(record, obstacle, pod);
  }
  if (countsForGang && record.succeeded() && record.group->minimumPods > 1 && !record.group->key.ofWorkload()) {
    record.group->hasSuccessesToStore |= !dialect::jobCountsSuccessOf(record.pod);
  }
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
  model::Pod described = dialect::translatePod(record.pod, owners);
  described.needs = needsOf(record);
  described.state = stateOf(record);
  if (!record.ours || record.setAside) return described;

  const Group& group = *record.group;
  described.gang = group.id;
  described.subgroup = leaf;
  if (described.state == PodState::Pending) described.node = record.nominatedNode;
  described.taskPriority = dialect::taskPriorityOf(record.pod, group.key, priorities_);
  described.essential = dialect::isEssential(record.pod, priorities_);
  described.drainable = record.ownersKnown() && record.evictAgainAt <= now_ && record.budgets.size() <= 1;
  described.evictable = described.drainable && !group.shielded && record.belonging == Belonging::Settled &&
                        dialect::allowsEviction(record.pod, owners);
  if (record.budgets.size() == 1) described.budget = record.budgets.front()->id;
  return described;
}

void Pods::addAttachments(TrackedPod& record, model::Pod& pod) {
  Attachments::Resolved resolved = attachments_.resolve(record, std::move(pod.needs));
  pod.needs = std::move(resolved.needs);
  pod.devices = std::move(resolved.devices);
  if (resolved.usesChannel && record.ours) groups_.preferClique(*record.group);
  // Consolidation moves only what is recreated.
  if (resolved.tiedToNode) pod.recreated = false;
  if (pod.state == PodState::Pending && !resolved.obstacle.empty()) holdBack(record, resolved.obstacle, pod);
}

model::Explanation Pods::ownObstacle(const TrackedPod& record) {
  const std::string_view message = record.pod.spec->obstacle.empty() ? record.hold.view() : record.pod.spec->obstacle;
  if (message.empty()) return {};
  const bool lacksGroup = record.pod.spec->obstacle.empty() && record.belonging != Belonging::Settled;
  return {.blocker = lacksGroup ? model::Blocker::MissingMembers : model::Blocker::Constraint,
          .message = std::string(message)};
}

}  // namespace muster::control
