#include "control/groups.h"

#include <algorithm>

#include "control/attachments.h"
#include "control/owners.h"
#include "control/pod_forecasts.h"
#include "dialect/core/fields.h"
#include "dialect/dra/drivers.h"
#include "dialect/owners/recovery.h"

namespace muster::control {
namespace {

using dialect::GroupSpec;
using model::Blocker;

// The result is the name if the group no longer has such a leaf.
dialect::LeafOrName leafNamed(const std::vector<dialect::SubgroupSpec>& subgroups, const Symbol& name) {
  const auto found = std::ranges::find(subgroups, name.view(), &dialect::SubgroupSpec::name);
  const int index = static_cast<int>(found - subgroups.begin());
  if (found == subgroups.end() || std::ranges::count(subgroups, index, &dialect::SubgroupSpec::parent) > 0)
    return name.str();
  return index;
}

// A user would edit this object to mend the group.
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
               const dialect::Directories& directories, Attachments& attachments, PodForecasts& forecasts,
               QuotaCheck quotaCheck)
    : requireQueue_(options.requireQueue),
      engine_(engine),
      agenda_(agenda),
      outbox_(outbox),
      brakes_(brakes),
      directories_(directories),
      attachments_(attachments),
      forecasts_(forecasts),
      quotaCheck_(std::move(quotaCheck)) {}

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

void Groups::setGang(Group& group, model::GangId id) {
  group.id = id;
  if (id >= std::ssize(byGang_)) byGang_.resize(id + 1);
  byGang_[id] = &group;
}

void Groups::touch(Group& group) {
  if (!group.touched) touched_.push_back(group.shared_from_this());
  group.touched = true;
}

void Groups::markStale(Group& group) {
  group.stale = true;
  touch(group);
}

Group& Groups::define(ObjectRef ref, std::optional<GroupSpec> spec, std::string_view problem) {
  Group& group = groupFor(podGroupKey(ref));
  if (!group.object || group.object->ref.uid != ref.uid) {
    group.object = std::make_unique<StatusHolder>(StatusHolder{.ref = std::move(ref)});
    markStale(group);
  } else if (spec && group.malformed.empty()) {
    spec->created = group.created;
  }
  if (group.malformed.view() != problem) markStale(group);
  group.malformed = problem;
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
  if (group.created != spec.created) markStale(group);
  group.created = std::exchange(spec.created, 0);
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
  for (const auto& [serial, watch] : withTemplates_) {
    if (Group* group = find(watch.key)) markStale(*group);
  }
}

void Groups::lookUpAllAgain() {
  for (const auto& [key, group] : groups_) markStale(*group);
}

void Groups::forgetPodPriorities() {
  for (const auto& [key, group] : groups_) {
    group->memberPriority = {};
    for (const PodHandle& member : group->members) agenda_.regroup(*member);
  }
}

Group& Groups::join(TrackedPod& record, const GroupKey& key) {
  Group& group = groupFor(key);
  if (record.group != &group) {
    leave(record);
    if (group.members.empty()) group.memberPriority = {};
    group.remembered += record.remembered() ? 1 : 0;
    record.group = &group;
    record.memberIndex = group.members.size();
    group.members.push_back(record.shared_from_this());
  }
  if (record.ours && group.memberPriority.add(directories_.priorities.of(*record.pod.spec))) markStale(group);
  return group;
}

void Groups::leave(TrackedPod& record) {
  Group* group = record.group;
  if (group == nullptr) return;
  group->waiting -= record.whereabouts == Whereabouts::Waiting ? 1 : 0;
  group->placed -= record.whereabouts == Whereabouts::Placed ? 1 : 0;
  group->remembered -= record.remembered() ? 1 : 0;
  record.whereabouts = Whereabouts::Absent;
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
  const Whereabouts now = record.ours ? record.currentWhereabouts() : Whereabouts::Absent;
  const Whereabouts before = std::exchange(record.whereabouts, now);
  group.waiting += int{now == Whereabouts::Waiting} - int{before == Whereabouts::Waiting};
  group.placed += int{now == Whereabouts::Placed} - int{before == Whereabouts::Placed};
  touch(group);
}

void Groups::commit() {
  for (const model::GangId id : engine_.untimed().takeReshapedWorkloads()) {
    if (Group* group = ofGang(id)) markStale(*group);
  }
  if (!std::ranges::is_sorted(touched_, {}, &Group::serial)) std::ranges::sort(touched_, {}, &Group::serial);
  for (const GroupHandle& group : touched_) {
    const bool reread = std::exchange(group->recoveryChanged, false);
    if (reread) readRecovery(*group);
    if (group->stale) rebuild(*group);
    const bool hasGang = group->linked || !group->key.ofWorkload();
    if (reread && hasGang) engine_->setRecovery(group->id, group->recovery());
  }
}

void Groups::noteAnnotations(const TrackedPod& record) {
  if (record.group == nullptr || record.group->recoveryChanged) return;
  const auto states = [](const OwnerEntry* it) { return it->owner && dialect::statesRecovery(it->owner->annotations); };
  if (!record.group->statedRecovery && !dialect::statesRecovery(record.pod.spec->annotations) &&
      std::ranges::none_of(record.owners, states))
    return;
  record.group->recoveryChanged = true;
  touch(*record.group);
}

void Groups::setAnnotations(Group& group, model::Labels annotations) {
  if (!dialect::statesRecovery(annotations)) annotations.clear();
  if (group.object->annotations == annotations) return;
  group.object->annotations = std::move(annotations);
  group.recoveryChanged = true;
  touch(group);
}

void Groups::readRecovery(Group& group) {
  dialect::RecoveryReader reader;
  const TrackedPod* last = nullptr;
  for (const PodHandle& member : group.members) {
    if (last != nullptr && last->pod.spec == member->pod.spec && last->owners == member->owners) continue;
    last = member.get();
    reader.add(last->pod.spec->annotations);
    for (const OwnerEntry* entry : last->owners) {
      if (entry->owner) reader.add(entry->owner->annotations);
    }
  }
  if (group.object) reader.add(group.object->annotations);
  group.stale |= reader.recovery().spares != group.recovery().spares;
  group.statedRecovery = reader.found() ? std::make_unique<const model::Recovery>(reader.recovery()) : nullptr;
  if (std::exchange(group.recoveryNotice, reader.notice()).view() == reader.notice() || reader.notice().empty()) return;
  const std::optional<ObjectRef> object = definingObject(group);
  if (object || last != nullptr) outbox_.problem(object ? *object : last->ref(), reader.notice());
}

void Groups::rebuild(Group& group) {
  group.stale = false;
  if (group.key.ofWorkload()) return adoptWorkload(group);
  const bool reshaped = std::exchange(group.reshaped, false);
  const dialect::Shape& shape = group.spec->shape;
  if (reshaped) group.leaves = shape.subgroups.size() > 1 ? std::make_unique<dialect::Leaves>(shape) : nullptr;
  const auto forMembers = [&] {
    return std::tuple(group.nodes, group.shielded, group.obstacle.empty(), group.queue.empty());
  };
  const auto before = forMembers();
  model::Gang gang = gangOf(group);
  if (group.id == model::kNone) {
    setGang(group, engine_->addGang(std::move(gang)));
    timers_.remind(group);
  } else {
    engine_->updateGang(group.id, std::move(gang));
  }
  if (!reshaped && before == forMembers()) return;
  for (const PodHandle& member : group.members) agenda_.touch(*member);
}

model::Gang Groups::gangOf(Group& group) {
  dialect::TranslatedGang translated =
      dialect::translateGang(group.key, *group.spec, group.subgroups(), group.memberPriority, directories_);
  model::Gang& gang = translated.gang;
  gang.created = group.created;
  if (group.statedRecovery) gang.spares = group.statedRecovery->spares;
  gang.owner = group.key.ofLonePod() && group.definer != nullptr ? group.definer->pod.owner.uid : group.key.ownerUid;
  group.queue = gang.queue;
  group.minimumPods = translated.minimumPods;
  group.preemptible = translated.preemptible;
  group.shielded = translated.shielded;
  setRestriction(group, std::move(translated.nodes));
  setObstacle(group, translated.fault, gang);
  if (!gang.templates.empty()) foreseeTemplates(group, gang);
  const auto hasLevels = [](const model::Subgroup& it) { return !it.topology.levels.empty(); };
  if (group.usesChannel && std::ranges::none_of(gang.subgroups, hasLevels))
    gang.subgroups[0].topology = {.levels = {dialect::dra::kCliqueLabel}, .preferred = 0};
  return std::move(gang);
}

// A Workload's gang has its topology from admission.
void Groups::preferClique(Group& group) {
  if (std::exchange(group.usesChannel, true) || group.key.ofWorkload() || group.key.ofLonePod()) return;
  engine_->updateGang(group.id, gangOf(group));
}

void Groups::foreseeTemplates(Group& group, model::Gang& gang) {
  TemplateWatch& watch = withTemplates_.try_emplace(group.serial, group.key).first->second;
  if (!watch.watcher) watch.watcher = std::make_shared<std::function<void()>>([this, &group] { markStale(group); });
  const Symbol& space = group.key.namespaceName;
  const std::vector<manifest::Value>& sources = group.spec->shape.podTemplates;
  const manifest::Value owner =
      group.definer != nullptr ? dialect::encodeController(group.definer->pod.owner) : manifest::Value();
  model::SharedNeeds needs;
  for (size_t at = 0; at < sources.size(); ++at) {
    if (at == 0 || sources[at] != sources[at - 1]) {
      const PodForecasts::Forecast forecast = forecasts_.foresee(space, sources[at], owner, watch.watcher);
      const std::shared_ptr<const dialect::PodSpec> spec = dialect::decodePod(forecast.pod, space.view()).spec;
      const Attachments::Resolved resolved =
          attachments_.resolveTemplate(space, *spec, group.nodes ? group.nodes->applyTo(*spec->needs) : spec->needs);
      needs = resolved.needs;
      group.usesChannel |= resolved.usesChannel;
      // Nobody is evicted for a gang whose later members may never come.
      if (forecast.awaited || !forecast.why.empty() || !resolved.missingClaim.empty()) gang.preemptionDelay = kNever;
    }
    gang.templates[at].needs = needs;
  }
}

void Groups::setObstacle(Group& group, const std::string& fault, model::Gang& gang) {
  const Symbol before = group.obstacle;
  gang.frozen = true;
  group.blocker = Blocker::Constraint;
  if (!group.key.automatic() && !group.object) {
    group.obstacle = fmt::format("waiting for PodGroup {}, which does not exist", gang.name);
    group.blocker = Blocker::MissingMembers;
  } else if (!group.malformed.empty()) {
    group.obstacle = fmt::format("PodGroup {} is invalid: {}", gang.name, group.malformed.view());
  } else if (!fault.empty()) {
    group.obstacle = group.key.automatic() ? fault : fmt::format("PodGroup {}: {}", gang.name, fault);
    const auto object = group.obstacle != before ? definingObject(group) : std::nullopt;
    if (object) outbox_.problem(*object, fault);
  } else {
    gang.frozen = false;
    group.obstacle = directories_.queues.obstacleOf(group.queue);
    group.blocker = group.obstacle.empty() ? Blocker::None : Blocker::Queue;
  }
}

void Groups::setRestriction(Group& group, dialect::NodeRestriction nodes) {
  if (nodes.empty()) return group.nodes.reset();
  if (group.nodes && *group.nodes == nodes) return;
  if (!lastRestriction_ || *lastRestriction_ != nodes) {
    lastRestriction_ = std::make_shared<const dialect::NodeRestriction>(std::move(nodes));
  }
  group.nodes = lastRestriction_;
}

dialect::LeafOrName Groups::leafOf(const TrackedPod& record) {
  Group& group = *record.group;
  if (record.storedLeaf) return leafNamed(group.subgroups(), *record.storedLeaf);
  if (group.key.ofWorkload()) return leafInWorkload(record);
  if (!group.leaves) return dialect::onlyLeafOf(group.spec->shape, record.pod);
  const size_t before = group.subgroups().size();
  dialect::LeafOrName leaf = group.leaves->leafOf(group.spec->shape, record.pod);
  if (group.subgroups().size() != before) engine_->updateGang(group.id, gangOf(group));
  return leaf;
}

std::vector<GroupHandle> Groups::takeTouched() {
  for (const GroupHandle& group : touched_) group->touched = false;
  return std::exchange(touched_, {});
}

void Groups::eraseIfUnused(Group& group) {
  if (group.object || group.linked || !group.members.empty() || group.id == model::kNone) return;
  const model::GangId gang = std::exchange(group.id, model::kNone);
  if (!group.key.ofWorkload()) {
    engine_->removeGang(gang);
    byGang_[gang] = nullptr;
  }
  if (!withTemplates_.empty()) withTemplates_.erase(group.serial);
  groups_.erase(group.key);
}

model::Explanation Groups::explain(const Group& group) {
  if (!group.obstacle.empty()) return {.blocker = group.blocker, .message = group.obstacle.str()};
  if (group.id == model::kNone) return {};
  if (group.linked) {
    const model::Workload& workload = engine_.untimed().workload(group.id);
    if (!workload.grant || workload.evicting) {
      return {.blocker = Blocker::Quota, .message = fmt::format("its Workload {} is not admitted", group.key.name)};
    }
  }
  model::Explanation held = brakes_.explainGang(group.id);
  return held.message.empty() ? engine_.untimed().explain(group.id) : held;
}

void Groups::beforeDecision() {
  timers_.applyRestored([this](const GroupKey& key) { return find(key); });
}

// Admission keeps the history of a Workload's gang.
void Groups::afterDecision(const model::Decisions& decisions, Time now) {
  for (const model::Eviction& eviction : decisions.evictions) {
    if (eviction.claimant != model::kNone) timers_.noteEdge(eviction, now);
    const Group* group = ofGang(eviction.gang);
    if (group != nullptr && !group->linked) timers_.noteEviction(*group, eviction, now);
  }
  std::vector<std::pair<const Group*, Time>> stale;
  for (const auto& [id, since] : engine_.untimed().staleGangs()) {
    const Group* group = ofGang(id);
    if (group != nullptr && !group->linked) stale.emplace_back(group, since);
  }
  timers_.noteStale(stale);
  std::vector<std::pair<GroupKey, model::GangHistory>> healing;
  for (auto& [id, history] : engine_.untimed().healing()) {
    if (const Group* group = ofGang(id)) healing.emplace_back(group->key, std::move(history));
  }
  timers_.noteHealing(std::move(healing));
  timers_.forgetOld(now);
}

}  // namespace muster::control
