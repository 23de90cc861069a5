#include "control/owners.h"

#include <algorithm>

namespace muster::control {
namespace {

using dialect::Owner;
using dialect::OwnerReference;

// Owner references can form a cycle.
constexpr size_t kLongestChain = 8;

OwnerKey ownerKey(const Symbol& namespaceName, const Symbol& apiVersion, const Symbol& kind, const Symbol& name) {
  return {namespaceName, dialect::apiGroupOf(apiVersion.view()), kind, name};
}

OwnerKey ownerKey(const OwnerRequest& request) {
  return ownerKey(request.namespaceName, request.apiVersion, request.kind, request.name);
}

const Owner* knownOwner(const OwnerEntry& entry, const Symbol& uid) {
  if (entry.owner && (uid.empty() || entry.owner->self.uid.empty() || entry.owner->self.uid == uid))
    return &*entry.owner;
  const auto found = std::ranges::find_if(entry.unreadable, [&](const auto& it) { return it->self.uid == uid; });
  return found == entry.unreadable.end() ? nullptr : found->get();
}

const Owner* addUnreadable(OwnerEntry& entry, const OwnerReference& reference) {
  const Owner standIn{.self = reference, .created = kNever};
  return entry.unreadable.emplace_back(std::make_unique<Owner>(standIn)).get();
}

}  // namespace

ObjectRef OwnerEntry::ref() const {
  return {findKind(owner->self.apiVersion.view(), key.kind.view()), key.namespaceName, key.name.str(),
          owner->self.uid.str()};
}

OwnerEntry& Owners::entryFor(const OwnerKey& key) {
  std::shared_ptr<OwnerEntry>& entry = entries_[key];
  if (!entry) {
    entry = std::make_shared<OwnerEntry>();
    entry->key = key;
  }
  return *entry;
}

OwnerEntry* Owners::find(const OwnerKey& key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : found->second.get();
}

OwnerEntry* Owners::find(const Symbol& namespaceName, const OwnerReference& reference) const {
  OwnerEntry* entry = find(ownerKey(namespaceName, reference.apiVersion, reference.kind, reference.name));
  if (entry == nullptr || !entry->owner) return nullptr;
  return reference.uid.empty() || entry->owner->self.uid == reference.uid ? entry : nullptr;
}

OwnerEntry& Owners::set(const Symbol& namespaceName, Owner owner, bool fetched) {
  OwnerEntry& entry = entryFor(ownerKey(namespaceName, owner.self.apiVersion, owner.self.kind, owner.self.name));
  // An object that is applied again keeps its place in line.
  if (entry.owner && !entry.deleted && entry.owner->self.uid == owner.self.uid) owner.created = entry.owner->created;
  if (entry.owner && entry.owner->self.uid != owner.self.uid && !entry.pods.empty())
    addUnreadable(entry, entry.owner->self);
  entry.deleted = false;
  entry.fetched = fetched;
  answer(entry, owner.self.uid);
  answer(entry, {});
  if (entry.owner != owner) {
    entry.owner = std::move(owner);
    regroupPods(entry);
  }
  return entry;
}

std::shared_ptr<OwnerEntry> Owners::remove(const OwnerKey& key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return nullptr;
  std::shared_ptr<OwnerEntry> entry = found->second;
  entry->deleted = true;
  for (TrackedPod* record : entry->pods) {
    if (record->remembered()) agenda_.touch(*record);
  }
  if (entry->pods.empty()) entries_.erase(found);
  return entry;
}

void Owners::answer(OwnerEntry& entry, const Symbol& uid) {
  const size_t answered = std::erase(entry.asked, uid);
  openQuestions_ -= answered;
  if (answered > 0) regroupPods(entry);
}

void Owners::markUnreadable(const OwnerRequest& request) {
  if (!awaits(request)) return;
  OwnerEntry& entry = *find(ownerKey(request));
  addUnreadable(entry, {request.apiVersion, request.kind, request.name, request.uid});
  answer(entry, request.uid);
}

bool Owners::awaits(const OwnerRequest& request) const {
  const OwnerEntry* entry = find(ownerKey(request));
  return entry != nullptr && std::ranges::count(entry->asked, request.uid) > 0;
}

void Owners::regroupPods(const OwnerEntry& entry) {
  for (TrackedPod* record : entry.pods) agenda_.regroup(*record);
}

const Owner* Owners::lookFor(OwnerEntry& entry, const OwnerReference& reference) {
  if (const Owner* owner = knownOwner(entry, reference.uid)) return owner;
  if (std::ranges::count(entry.asked, reference.uid) == 0) {
    entry.asked.push_back(reference.uid);
    ++openQuestions_;
    outbox_.want({reference.apiVersion, reference.kind, entry.key.namespaceName, reference.name, reference.uid});
  }
  return nullptr;
}

void Owners::attach(TrackedPod& record) {
  const std::vector<OwnerEntry*> before = std::exchange(record.owners, {});
  record.belonging = Belonging::Settled;
  for (OwnerReference next = record.pod.owner; !next.kind.empty() && record.owners.size() < kLongestChain;) {
    next = dialect::nextOwner(record.pod, next);
    OwnerEntry& entry = entryFor(ownerKey(record.pod.namespaceName, next.apiVersion, next.kind, next.name));
    if (std::ranges::count(record.owners, &entry) > 0) break;
    entry.pods.insert(&record);
    record.owners.push_back(&entry);
    const Owner* owner = lookFor(entry, next);
    if (owner == nullptr) record.belonging = Belonging::OwnerUnread;
    next = owner != nullptr ? owner->parent : OwnerReference();
  }
  for (OwnerEntry* entry : before) {
    if (std::ranges::count(record.owners, entry) == 0) leave(*entry, record);
  }
}

void Owners::detach(TrackedPod& record) {
  for (OwnerEntry* entry : std::exchange(record.owners, {})) leave(*entry, record);
}

void Owners::leave(OwnerEntry& entry, TrackedPod& record) {
  entry.pods.erase(&record);
  if (!entry.pods.empty()) return;
  entry.pods = {};
  entry.unreadable.clear();
  openQuestions_ -= std::exchange(entry.asked, {}).size();
  if (!entry.owner || entry.deleted || entry.fetched) entries_.erase(OwnerKey(entry.key));
}

dialect::OwnerChain Owners::chainOf(const TrackedPod& record) {
  chain_.clear();
  const OwnerReference* next = &record.pod.owner;
  for (const OwnerEntry* entry : record.owners) {
    const Owner* owner = knownOwner(*entry, next->kind == entry->key.kind ? next->uid : Symbol());
    if (owner == nullptr) break;
    chain_.push_back(owner);
    next = &owner->parent;
  }
  return chain_;
}

}  // namespace muster::control
