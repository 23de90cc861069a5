#include "control/admission/workload_index.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "dialect/kueue/conversion.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/queued_job.h"
#include "dialect/kueue/service.h"
#include "dialect/kueue/validation.h"

namespace muster::control::admission {

using manifest::Value;

namespace {

// The result is empty if this job or pod may have that Workload.
std::string obstacleToJoining(const TrackedWorkload& tracked, const ObjectRef& ref, const Value& object) {
  std::string why = tracked.ownership ? kueue::whyNotFor(*tracked.ownership, ref.kind->name, object) : "";
  if (!why.empty() || tracked.members.empty()) return why;
  const ObjectRef& first = tracked.firstMember();
  const bool grouped = ref.kind->role == Role::Pod && !kueue::groupNameOf(object).empty();
  if (grouped && kueue::groupNameOf(object) == tracked.podGroup) return {};
  return fmt::format("is taken by {} {}", first.kind->name, first.name);
}

}  // namespace

TrackedWorkload& WorkloadIndex::track(const Symbol& namespaceName, const std::string& name) {
  const auto [found, added] = byName_.try_emplace({namespaceName, name});
  TrackedWorkload& tracked = found->second;
  if (!added) return tracked;
  tracked.namespaceName = namespaceName;
  tracked.name = name;
  tracked.serial = ++lastSerial_;
  return tracked;
}

TrackedWorkload* WorkloadIndex::find(const WorkloadKey& key) {
  const auto found = byName_.find(key);
  return found == byName_.end() ? nullptr : &found->second;
}

TrackedWorkload* WorkloadIndex::findByJob(const ObjectRef& job) const {
  const auto found = byJob_.find(keyOf(job));
  return found == byJob_.end() ? nullptr : found->second;
}

TrackedWorkload* WorkloadIndex::findByOwner(std::string_view uid) {
  const auto owned = byOwnerUid_.find(uid);
  const auto found = owned == byOwnerUid_.end() ? byName_.end() : byName_.find(owned->second);
  return found == byName_.end() ? nullptr : &found->second;
}

void WorkloadIndex::setWorkload(const ObjectRef& ref, const Value& object, Time arrival) {
  if (const TrackedWorkload* known = find({ref.namespaceName, ref.name});
      known != nullptr && known->workload && known->workload->ref().uid != ref.uid) {
    removeWorkload(ref);
  }
  TrackedWorkload& tracked = track(ref.namespaceName, ref.name);
  touch(tracked);
  const bool added = !tracked.workload;
  if (added && listed_) tracked.notes.priorityRevision = catalog_.revision();
  // A job that went before this Workload came is not known to have been its own.
  if (added) tracked.notes.jobGone = false;
  try {
    if (const kueue::Ownership ownership = kueue::ownershipOf(object); tracked.ownership != ownership) {
      tracked.ownership = ownership;
      ejectStrangers(tracked);
      recallThoseAside(tracked);
    }
    const std::string_view version = object["metadata"]["resourceVersion"].text();
    if (tracked.version != version) tracked.writes.failures = 0;
    tracked.version = version;
    Value workload = object;
    workload.at("kind") = ref.kind->name;
    workload = kueue::toV1beta2(std::move(workload));
    const std::vector<kueue::Violation> violations = kueue::violationsOf(workload);
    adopt(tracked, workload);
    tracked.workload.emplace(ref, std::move(workload), arrival, recent_);
    tracked.malformed.clear();
    if (!violations.empty()) refuseAt(violations[0].line, "{}", violations[0].message);
  } catch (const InputError& error) {
    tracked.malformed = error.what();
    throw;
  }
}

void WorkloadIndex::ejectStrangers(TrackedWorkload& tracked) {
  std::vector<std::pair<ObjectRef, Value>> strangers;
  for (const auto& [name, member] : tracked.members) {
    Value object = member.value();
    if (!kueue::whyNotFor(*tracked.ownership, member.ref().kind->name, object).empty())
      strangers.emplace_back(member.ref(), std::move(object));
  }
  for (const auto& [ref, object] : strangers) detach(tracked, ref);
  if (tracked.members.empty()) tracked.defaulted = false;
  for (const auto& [ref, object] : strangers) setJob(ref, object, 0);
}

// The jobs that stand aside from this Workload try again to join it.
void WorkloadIndex::recallThoseAside(const TrackedWorkload& tracked) {
  const std::string prefix = tracked.name + "/";
  std::vector<StoredObject> jobs;
  for (auto at = byName_.lower_bound({tracked.namespaceName, prefix}); at != byName_.end(); ++at) {
    if (at->first.first != tracked.namespaceName || !at->first.second.starts_with(prefix)) break;
    for (const auto& [name, member] : at->second.members) jobs.push_back(member);
  }
  for (const StoredObject& job : jobs) setJob(job.ref(), job.value(), 0);
}

void WorkloadIndex::adopt(TrackedWorkload& tracked, const Value& workload) {
  const Value& owner = kueue::controllerOf(workload);
  const Kind* kind = findKind(owner["apiVersion"].text(), owner["kind"].text());
  const std::string uid(owner["uid"].text());
  if (uid.empty()) return;
  byOwnerUid_.try_emplace(uid, tracked.namespaceName, tracked.name);
  if (kind == nullptr) return;
  const ObjectRef job{kind, tracked.namespaceName, std::string(owner["name"].text())};
  TrackedWorkload* other = findByJob(job);
  if (other == nullptr || other == &tracked || other->workload || other->writes.underWay > 0 ||
      !tracked.members.empty())
    return;
  if (other->members.size() != 1 || other->members.begin()->second.ref().uid != uid) return;
  tracked.members = std::exchange(other->members, {});
  tracked.podGroup = other->podGroup;
  byJob_[keyOf(job)] = &tracked;
  eraseIfUnused(*other);
}

void WorkloadIndex::removeWorkload(const ObjectRef& ref) {
  TrackedWorkload* tracked = find({ref.namespaceName, ref.name});
  if (tracked == nullptr) return;
  if (tracked->workload) {
    const auto owned = byOwnerUid_.find(kueue::controllerOf(tracked->workload->value())["uid"].text());
    if (owned != byOwnerUid_.end() && owned->second.second == tracked->name) byOwnerUid_.erase(owned);
  }
  tracked->workload.reset();
  tracked->ownership.reset();
  tracked->malformed.clear();
  tracked->grant.reset();
  tracked->preemption.reset();
  tracked->notes.jobGone = false;
  tracked->notes.copiedGeneration = -1;
  touch(*tracked);
  recallThoseAside(*tracked);
  eraseIfUnused(*tracked);
}

bool WorkloadIndex::mayBeQueued(const ObjectRef& ref, const Value& object) const {
  const Value& labels = object["metadata"]["labels"];
  if (ref.kind->role == Role::Pod) {
    return labels[kueue::kManagedLabel].text() == "true" ||
           (kueue::hasGate(object, kueue::kAdmissionGate) && !kueue::awaitsItsService(object));
  }
  if (!labels[kueue::kQueueLabel].isNull() || !labels[kueue::kPrebuiltWorkloadLabel].isNull()) return true;
  if (catalog_.config().manageJobsWithoutQueueName || byOwnerUid_.contains(ref.uid)) return true;
  if (listed_ && catalog_.localQueue(ref.namespaceName, kueue::kDefaultQueue) == nullptr) return false;
  return kueue::mayAwaitAdmission(*dialect::findQueueableKind(ref.kind->group, ref.kind->name), object);
}

TrackedWorkload& WorkloadIndex::placeFor(const ObjectRef& ref, const Value& object) {
  const auto owned = byOwnerUid_.find(ref.uid);
  const std::string name = owned != byOwnerUid_.end() ? owned->second.second
                                                      : kueue::workloadNameFor(ref.kind->group, ref.kind->name, object);
  const TrackedWorkload* named = find({ref.namespaceName, name});
  std::string why = named == nullptr ? "" : obstacleToJoining(*named, ref, object);
  if (name.contains('/')) why = "cannot exist, since its name has a slash";
  if (why.empty()) return track(ref.namespaceName, name);
  TrackedWorkload& aside = track(ref.namespaceName, fmt::format("{}/{}/{}", name, ref.kind->name, ref.name));
  aside.conflict = fmt::format("Workload {} {}", name, why);
  return aside;
}

void WorkloadIndex::setJob(const ObjectRef& ref, const Value& object, Time arrival) {
  TrackedWorkload* tracked = ref.kind->role != Role::Pod || hasPods() ? findByJob(ref) : nullptr;
  if (tracked != nullptr && tracked->members.at(ref.name).ref().uid != ref.uid) {
    removeJob(ref);
    tracked = nullptr;
  }
  const bool committed = tracked != nullptr && tracked->conflict.empty() &&
                         (tracked->workload || tracked->defaulted || tracked->writes.underWay > 0);
  TrackedWorkload* const before = tracked;
  if (!committed) {
    if (before != nullptr) detach(*before, ref);
    tracked = mayBeQueued(ref, object) ? &placeFor(ref, object) : nullptr;
  }
  if (tracked != nullptr) {
    if (!committed) attach(*tracked, ref, object);
    tracked->members.insert_or_assign(ref.name, StoredObject(ref, object, arrival, recent_));
    tracked->notes.jobGone = false;
    touch(*tracked);
  }
  if (before == nullptr || before == tracked) return;
  if (before->members.empty()) recallThoseAside(*before);
  eraseIfUnused(*before);
}

void WorkloadIndex::attach(TrackedWorkload& tracked, const ObjectRef& job, const Value& object) {
  const bool isPod = job.kind->role == Role::Pod;
  pods_ += isPod ? 1 : 0;
  byJob_[keyOf(job)] = &tracked;
  tracked.podGroup = isPod ? kueue::groupNameOf(object) : "";
}

void WorkloadIndex::detach(TrackedWorkload& tracked, const ObjectRef& job) {
  pods_ -= job.kind->role == Role::Pod ? 1 : 0;
  byJob_.erase(keyOf(job));
  tracked.members.erase(job.name);
  touch(tracked);
}

void WorkloadIndex::removeJob(const ObjectRef& ref, bool deleted) {
  TrackedWorkload* tracked = findByJob(ref);
  if (tracked == nullptr) return;
  detach(*tracked, ref);
  tracked->notes.jobGone = deleted && tracked->members.empty();
  if (tracked->members.empty()) recallThoseAside(*tracked);
  eraseIfUnused(*tracked);
}

void WorkloadIndex::dropJob(TrackedWorkload& tracked) {
  while (!tracked.members.empty()) detach(tracked, ObjectRef(tracked.firstMember()));
  tracked.defaulted = false;
  recallThoseAside(tracked);
}

void WorkloadIndex::moveJob(TrackedWorkload& from, TrackedWorkload& to) {
  to.members = std::exchange(from.members, {});
  byJob_[keyOf(to.firstMember())] = &to;
  byOwnerUid_[to.firstMember().uid] = to.key();
  to.defaulted = from.defaulted;
  std::swap(to.id, from.id);
  std::swap(to.linked, from.linked);
  std::swap(to.linkedAs, from.linkedAs);
  if (from.preemption) to.preemption = std::exchange(from.preemption, std::nullopt);
  // What it shed counted against the old size.
  to.shedTo = std::exchange(from.shedTo, {});
  from.grant.reset();
  touch(from);
  touch(to);
}

void WorkloadIndex::eraseIfUnused(TrackedWorkload& tracked) {
  if (tracked.workload || tracked.ownership || !tracked.members.empty() || tracked.writes.underWay > 0 ||
      tracked.id != model::kNone)
    return;
  touched_.erase(tracked.serial);
  timers_.erase({tracked.wakeAt, tracked.serial});
  byName_.erase(tracked.key());
}

void WorkloadIndex::touchAll() {
  for (auto& [key, tracked] : byName_) {
    if (tracked.state != WorkloadState::Finished) touch(tracked);
  }
}

void WorkloadIndex::touchNamespace(const Symbol& name) {
  for (auto& [key, tracked] : in(name)) {
    if (tracked.state != WorkloadState::Finished) touch(tracked);
  }
}

void WorkloadIndex::touchAt(Time time, TrackedWorkload& tracked) {
  if (time >= tracked.wakeAt) return;
  timers_.erase({tracked.wakeAt, tracked.serial});
  tracked.wakeAt = time;
  timers_.emplace(std::pair(time, tracked.serial), &tracked);
}

TrackedWorkload* WorkloadIndex::take(Time now) {
  for (auto due = timers_.begin(); due != timers_.end() && due->first.first <= now; ++due) touch(*due->second);
  timers_.erase(timers_.begin(), timers_.lower_bound({now + 1, 0}));
  if (touched_.empty()) return nullptr;
  TrackedWorkload* tracked = touched_.begin()->second;
  touched_.erase(touched_.begin());
  // Each look sets the timers that still matter.
  timers_.erase({tracked->wakeAt, tracked->serial});
  tracked->wakeAt = kNever;
  return tracked;
}

bool WorkloadIndex::idle() const {
  constexpr int kRoutineFailures = 5;
  const auto keepsFailing = [](const auto& timer) { return timer.second->writes.failures >= kRoutineFailures; };
  return touched_.empty() && std::ranges::all_of(timers_, keepsFailing);
}

Time WorkloadIndex::next() const {
  if (!touched_.empty()) return 0;
  return timers_.empty() ? kNever : timers_.begin()->first.first;
}

}  // namespace muster::control::admission
