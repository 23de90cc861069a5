#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include "control/outbox.h"
#include "control/records.h"
#include "dialect/owners/grouping.h"

namespace muster::control {

struct OwnerKey {
  Symbol namespaceName;
  Symbol apiGroup;
  Symbol kind;
  Symbol name;

  bool operator==(const OwnerKey&) const = default;
  friend size_t hash_value(const OwnerKey& key) { return hash_value(key.name) ^ hash_value(key.namespaceName) << 1; }
};

struct OwnerEntry : std::enable_shared_from_this<OwnerEntry> {
  OwnerKey key;
  // A deleted owner stays until its pods are gone, so that they remain one gang.
  std::optional<dialect::Owner> owner;
  bool deleted = false;
  // Nothing watches the owner, so it is forgotten with its last pod.
  bool fetched = false;
  // These uids are being looked for, and these stand in for the owners that could not be read.
  std::vector<Symbol> asked;
  std::vector<std::unique_ptr<dialect::Owner>> unreadable;
  // These pods are beneath the owner, in no order.
  boost::unordered_flat_set<TrackedPod*> pods;
  // This holds from muster's decision to suspend the owner until it is resumed.
  bool suspending = false;
  bool refusesSuspension = false;

  // The kind is null for one that kinds() does not list.
  ObjectRef ref() const;
};

// This keeps the objects above pods, and which pods are beneath each.
class Owners {
 public:
  Owners(Agenda& agenda, Outbox& outbox) : agenda_(agenda), outbox_(outbox) {}

  OwnerEntry& set(const Symbol& namespaceName, dialect::Owner owner, bool fetched);
  // The result is null if the owner was unknown.
  std::shared_ptr<OwnerEntry> remove(const OwnerKey& key);
  void markUnreadable(const OwnerRequest& request);
  bool awaits(const OwnerRequest& request) const;
  bool awaitsAny() const { return openQuestions_ > 0; }
  OwnerEntry* find(const OwnerKey& key) const;
  // The result is null unless that very object has been read. It may have been deleted since.
  OwnerEntry* find(const Symbol& namespaceName, const dialect::OwnerReference& reference) const;

  // The owners come in no order.
  void forEach(const std::function<void(const OwnerEntry&)>& visit) const {
    for (const auto& [key, entry] : entries_) visit(*entry);
  }

  // This walks up from the pod, and sets its `owners` and `belonging`.
  void attach(TrackedPod& record);
  void detach(TrackedPod& record);
  // The chain goes as far as it is known, and is valid until the next call.
  dialect::OwnerChain chainOf(const TrackedPod& record);
  void regroupPods(const OwnerEntry& entry);

 private:
  OwnerEntry& entryFor(const OwnerKey& key);
  const dialect::Owner* lookFor(OwnerEntry& entry, const dialect::OwnerReference& reference);
  void answer(OwnerEntry& entry, const Symbol& uid);
  void leave(OwnerEntry& entry, TrackedPod& record);

  Agenda& agenda_;
  Outbox& outbox_;
  HashMap<OwnerKey, std::shared_ptr<OwnerEntry>> entries_;
  size_t openQuestions_ = 0;
  std::vector<const dialect::Owner*> chain_;
};

}  // namespace muster::control
