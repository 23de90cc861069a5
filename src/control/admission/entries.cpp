#include "control/admission/entries.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/kueue/conversion.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/queued_job.h"
#include "dialect/kueue/validation.h"

namespace muster::control::admission {

using manifest::Value;

namespace {

// Empty if this job or pod may join the entry.
std::string obstacleToJoining(const Entry& entry, const ObjectRef& ref, const Value& object) {
  std::string why = entry.ownership ? kueue::whyNotFor(*entry.ownership, ref.kind->name, object) : "";
  if (!why.empty() || entry.members.empty()) return why;
  const ObjectRef& first = entry.members.begin()->second.ref();
  const bool grouped = ref.kind->role == Role::Pod && !kueue::groupNameOf(object).empty();
  if (grouped && kueue::groupNameOf(object) == entry.podGroup) return {};
  return fmt::format("is taken by {} {}", first.kind->name, first.name);
}

}  // namespace

const Value& controllerOf(const Value& object) {
  static const Value kNoOwner;
  const auto owners = object["metadata"]["ownerReferences"].items();
  const auto found = std::ranges::find_if(owners, [](const Value& owner) { return owner["controller"].boolean(); });
  return found == owners.end() ? kNoOwner : *found;
}

Entry& Entries::entryFor(const Symbol& namespaceName, const std::string& name) {
  const auto [found, added] = entries_.try_emplace({namespaceName, name});
  Entry& entry = found->second;
  if (added) entry = {.namespaceName = namespaceName, .name = name, .serial = ++lastSerial_};
  return entry;
}

Entry* Entries::find(const Key& key) {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : &found->second;
}

Entry* Entries::findByJob(const ObjectRef& job) const {
  const auto found = byJob_.find(keyOf(job));
  return found == byJob_.end() ? nullptr : found->second;
}

void Entries::setWorkload(const ObjectRef& ref, const Value& object, Time arrival) {
  if (const Entry* known = find({ref.namespaceName, ref.name});
      known != nullptr && known->workload && known->workload->ref().uid != ref.uid) {
    removeWorkload(ref);
  }
  Entry& entry = entryFor(ref.namespaceName, ref.name);
  touch(entry);
  const bool added = !entry.workload;
  if (added && listed) entry.priorityRevision = catalogue_.revision();
  // A job that went before this Workload came is not known to have been its own.
  if (added) entry.jobGone = false;
  try {
    if (const kueue::Ownership ownership = kueue::ownershipOf(object); entry.ownership != ownership) {
      entry.ownership = ownership;
      ejectStrangers(entry);
      recallThoseAside(entry);
    }
    const std::string_view version = object["metadata"]["resourceVersion"].text();
    if (std::exchange(entry.version, version) != version) entry.failures = 0;
    Value workload = object;
    workload.at("kind") = ref.kind->name;
    workload = kueue::toV1beta2(std::move(workload));
    const std::vector<kueue::Violation> violations = kueue::violationsOf(workload);
    adopt(entry, workload);
    entry.workload.emplace(ref, std::move(workload), arrival);
    entry.malformed.clear();
    if (!violations.empty()) refuseAt(violations[0].line, "{}", violations[0].message);
  } catch (const InputError& error) {
    entry.malformed = error.what();
    throw;
  }
}

void Entries::ejectStrangers(Entry& entry) {
  std::vector<std::pair<ObjectRef, Value>> strangers;
  for (const auto& [name, member] : entry.members) {
    Value object = member.value();
    if (!kueue::whyNotFor(*entry.ownership, member.ref().kind->name, object).empty())
      strangers.emplace_back(member.ref(), std::move(object));
  }
  for (const auto& [ref, object] : strangers) detach(entry, ref);
  if (entry.members.empty()) entry.defaulted = false;
  for (const auto& [ref, object] : strangers) setJob(ref, object, 0);
}

// The jobs that stand aside from this entry try again to join it.
void Entries::recallThoseAside(const Entry& entry) {
  const std::string prefix = entry.name + "/";
  std::vector<StoredObject> jobs;
  for (auto at = entries_.lower_bound({entry.namespaceName, prefix}); at != entries_.end(); ++at) {
    if (at->first.first != entry.namespaceName || !at->first.second.starts_with(prefix)) break;
    for (const auto& [name, member] : at->second.members) jobs.push_back(member);
  }
  for (const StoredObject& job : jobs) setJob(job.ref(), job.value(), 0);
}

void Entries::adopt(Entry& entry, const Value& workload) {
  const Value& owner = controllerOf(workload);
  const Kind* kind = findKind(owner["apiVersion"].text(), owner["kind"].text());
  const std::string uid(owner["uid"].text());
  if (kind == nullptr || uid.empty()) return;
  byOwnerUid_.try_emplace(uid, entry.namespaceName, entry.name);
  const ObjectRef job{kind, entry.namespaceName, std::string(owner["name"].text())};
  Entry* other = findByJob(job);
  if (other == nullptr || other == &entry || other->workload || other->writes > 0 || !entry.members.empty()) return;
  if (other->members.size() != 1 || other->members.begin()->second.ref().uid != uid) return;
  entry.members = std::exchange(other->members, {});
  entry.podGroup = other->podGroup;
  byJob_[keyOf(job)] = &entry;
  eraseIfUnused(*other);
}

void Entries::removeWorkload(const ObjectRef& ref) {
  Entry* entry = find({ref.namespaceName, ref.name});
  if (entry == nullptr) return;
  if (entry->workload) {
    const auto owned = byOwnerUid_.find(controllerOf(entry->workload->value())["uid"].text());
    if (owned != byOwnerUid_.end() && owned->second.second == entry->name) byOwnerUid_.erase(owned);
  }
  entry->workload.reset();
  entry->ownership.reset();
  entry->malformed.clear();
  entry->grant.reset();
  entry->preemption.reset();
  entry->jobGone = false;
  entry->copiedGeneration = -1;
  touch(*entry);
  recallThoseAside(*entry);
  eraseIfUnused(*entry);
}

bool Entries::mayBeQueued(const ObjectRef& ref, const Value& object) const {
  const Value& labels = object["metadata"]["labels"];
  if (!labels[kueue::kQueueLabel].isNull() || !labels[kueue::kPrebuiltWorkloadLabel].isNull()) {
    if (ref.kind->role != Role::Pod) return true;
  }
  if (ref.kind->role == Role::Pod) {
    return labels[kueue::kManagedLabel].text() == "true" || kueue::hasGate(object, kueue::kAdmissionGate);
  }
  if (catalogue_.config().manageJobsWithoutQueueName || byOwnerUid_.contains(ref.uid)) return true;
  if (listed && catalogue_.localQueue(ref.namespaceName, kueue::kDefaultQueue) == nullptr) return false;
  const kueue::JobKind& kind = *kueue::findJobKind(ref.kind->group, ref.kind->name);
  const Value& status = object["status"];
  const auto admitted = [](const kueue::JobPodSet& podSet) { return kueue::hasAdditions(*podSet.podTemplate); };
  return kueue::isSuspended(kind, object) || (status["startTime"].isNull() && status["conditions"].items().empty()) ||
         std::ranges::any_of(kueue::podSetsOf(kind, object), admitted);
}

Entry& Entries::entryToJoin(const ObjectRef& ref, const Value& object) {
  const auto owned = byOwnerUid_.find(ref.uid);
  const std::string name = owned != byOwnerUid_.end() ? owned->second.second
                                                      : kueue::workloadNameFor(ref.kind->group, ref.kind->name, object);
  const Entry* named = find({ref.namespaceName, name});
  std::string why = named == nullptr ? "" : obstacleToJoining(*named, ref, object);
  if (name.contains('/')) why = "cannot exist, since its name has a slash";
  if (why.empty()) return entryFor(ref.namespaceName, name);
  Entry& aside = entryFor(ref.namespaceName, fmt::format("{}/{}/{}", name, ref.kind->name, ref.name));
  aside.conflict = fmt::format("Workload {} {}", name, why);
  return aside;
}

void Entries::setJob(const ObjectRef& ref, const Value& object, Time arrival) {
  Entry* entry = ref.kind->role != Role::Pod || hasPods() ? findByJob(ref) : nullptr;
  if (entry != nullptr && entry->members.at(ref.name).ref().uid != ref.uid) {
    removeJob(ref);
    entry = nullptr;
  }
  const bool committed =
      entry != nullptr && entry->conflict.empty() && (entry->workload || entry->defaulted || entry->writes > 0);
  Entry* const before = entry;
  if (!committed) {
    if (before != nullptr) detach(*before, ref);
    entry = mayBeQueued(ref, object) ? &entryToJoin(ref, object) : nullptr;
  }
  if (entry != nullptr) {
    if (!committed) attach(*entry, ref, object);
    entry->members.insert_or_assign(ref.name, StoredObject(ref, object, arrival));
    entry->jobGone = false;
    touch(*entry);
  }
  if (before == nullptr || before == entry) return;
  if (before->members.empty()) recallThoseAside(*before);
  eraseIfUnused(*before);
}

void Entries::attach(Entry& entry, const ObjectRef& job, const Value& object) {
  const bool isPod = job.kind->role == Role::Pod;
  pods_ += isPod ? 1 : 0;
  byJob_[keyOf(job)] = &entry;
  entry.podGroup = isPod ? kueue::groupNameOf(object) : "";
}

void Entries::detach(Entry& entry, const ObjectRef& job) {
  pods_ -= job.kind->role == Role::Pod ? 1 : 0;
  byJob_.erase(keyOf(job));
  entry.members.erase(job.name);
  touch(entry);
}

void Entries::removeJob(const ObjectRef& ref, bool deleted) {
  Entry* entry = findByJob(ref);
  if (entry == nullptr) return;
  detach(*entry, ref);
  entry->jobGone = deleted && entry->members.empty();
  if (entry->members.empty()) recallThoseAside(*entry);
  eraseIfUnused(*entry);
}

void Entries::dropJob(Entry& entry) {
  while (!entry.members.empty()) detach(entry, ObjectRef(entry.members.begin()->second.ref()));
  entry.defaulted = false;
  recallThoseAside(entry);
}

void Entries::eraseIfUnused(Entry& entry) {
  if (entry.workload || entry.ownership || !entry.members.empty() || entry.writes > 0 || entry.id != model::kNone)
    return;
  touched_.erase(entry.serial);
  timers_.erase({entry.wakeAt, entry.serial});
  entries_.erase(Key(entry.namespaceName, entry.name));
}

void Entries::touch(const Catalogue::Changes& changes) {
  const auto touchUnlessOver = [&](Entry& entry) {
    if (entry.stage != Queueing::Stage::Finished) touch(entry);
  };
  if (changes.everywhere) {
    for (auto& [key, entry] : entries_) touchUnlessOver(entry);
  }
  for (const Symbol& space : changes.namespaces) {
    for (auto at = entries_.lower_bound({space, ""}); at != entries_.end() && at->first.first == space; ++at) {
      touchUnlessOver(at->second);
    }
  }
}

void Entries::touchAt(Time time, Entry& entry) {
  if (time >= entry.wakeAt) return;
  timers_.erase({std::exchange(entry.wakeAt, time), entry.serial});
  timers_.emplace(std::pair(time, entry.serial), &entry);
}

Entry* Entries::take(Time now) {
  for (auto due = timers_.begin(); due != timers_.end() && due->first.first <= now; ++due) touch(*due->second);
  timers_.erase(timers_.begin(), timers_.lower_bound({now + 1, 0}));
  if (touched_.empty()) return nullptr;
  Entry* entry = touched_.begin()->second;
  touched_.erase(touched_.begin());
  // Each turn sets the timers that still matter.
  timers_.erase({std::exchange(entry->wakeAt, kNever), entry->serial});
  return entry;
}

bool Entries::idle() const {
  constexpr int kRoutineFailures = 5;
  const auto keepsFailing = [](const auto& timer) { return timer.second->failures >= kRoutineFailures; };
  return touched_.empty() && std::ranges::all_of(timers_, keepsFailing);
}

Time Entries::next() const { return !touched_.empty() ? 0 : timers_.empty() ? kNever : timers_.begin()->first.first; }

}  // namespace muster::control::admission
