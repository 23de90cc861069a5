#pragma once

#include <deque>
#include <functional>
#include <map>

#include "base/hash_map.h"
#include "control/writes.h"

namespace muster::sim {

class StoredObject {
 public:
  const control::Kind* kind = nullptr;
  // As objectKey gives it.
  std::string key;
  Symbol namespaceName;
  std::string name;
  bool gone = false;
  // Pods, which the store does not know of, keep it from going: its own, or the one that it is.
  bool pinned = false;

  const manifest::Value& value() const { return edited_ ? *edited_ : *applied(); }
  // Follow with Store::commit.
  manifest::Value& edit() { return edited_ ? *edited_ : edited_.emplace(*applied()); }
  // As the input last gave it. Null for one that was made during the run.
  const manifest::Value* applied() const;
  // Keeps an unedited object as text, in a fifth of the room, until it is next read. Its fields lose their lines.
  void pack();
  bool packed() const { return !packed_.empty(); }
  // "Job team/train"
  std::string title() const;
  bool deleting() const { return !value()["metadata"]["deletionTimestamp"].isNull(); }

 private:
  friend class Store;

  size_t serial_ = 0;
  manifest::Value* applied_ = nullptr;
  mutable std::string packed_;
  std::optional<manifest::Value> edited_;
  std::vector<std::string> ownerKeys_;
};

// Stands in for the API server and the garbage collector: uids, versions, merge patches, finalizers and owners.
class Store {
 public:
  // Told of each change and each removal. It may change the store.
  using Listener = std::function<void(StoredObject& object)>;
  struct Answer {
    control::WriteOutcome outcome = control::WriteOutcome::Done;
    std::string detail;
  };

  Store(std::function<Time()> now, Listener listener) : now_(std::move(now)), listener_(std::move(listener)) {}

  // Null if there is none. An object keeps its address even once it is gone.
  StoredObject* find(const control::Kind& kind, std::string_view namespaceName, std::string_view name) const;
  // The newest Kueue Workload that it owns, or null.
  StoredObject* workloadOf(const StoredObject& job) const;
  // The first owner of that kind that exists, or null.
  StoredObject* ownerOf(const StoredObject& object, const control::Kind& kind) const;
  const std::deque<StoredObject>& objects() const { return objects_; }

  // The input refers to an owner by this uid, so the owner gets it if it has none.
  void expectUid(std::string key, std::string_view uid) { expectedUids_.try_emplace(std::move(key), uid); }
  // Adds an object of the input, which must outlive the store. Of a later copy it takes what differs from the last, so
  // that what controllers wrote stays. Follow with commit.
  StoredObject& apply(const control::Kind& kind, manifest::Value& object);
  // For one whose name is free. Follow with commit.
  StoredObject& add(const control::Kind& kind, manifest::Value object);
  // The same, with the labels, annotations and spec of a template.
  StoredObject& addFrom(manifest::Value source, const control::Kind& kind, const Symbol& namespaceName,
                        std::string_view name);
  void commit(StoredObject& object);

  Answer carryOut(const control::Create& create);
  Answer carryOut(const control::Patch& patch);
  Answer carryOut(const control::Delete& removal);
  void remove(StoredObject& object, bool foreground);
  // Takes its finalizers off too, as their controllers would.
  void removeAtOnce(StoredObject& object);
  void unpin(StoredObject& object);

 private:
  StoredObject* find(const control::ObjectRef& ref) const;
  std::vector<StoredObject*> dependentsOf(std::string_view ownerKey) const;
  StoredObject& enter(const control::Kind& kind, manifest::Value& metadata);
  void setOwners(StoredObject& object, std::vector<std::string> keys);
  void eraseIfFree(StoredObject& object);
  bool hasOwner(const StoredObject& object) const;

  std::function<Time()> now_;
  Listener listener_;
  std::deque<StoredObject> objects_;
  // Kinds of different groups may share a name, and so a key.
  TextMap<std::vector<StoredObject*>> byKey_;
  TextMap<std::map<size_t, StoredObject*>> dependents_;
  // Apart, since a JobSet may have many other dependents.
  TextMap<StoredObject*> workloads_;
  TextMap<std::string> expectedUids_;
  TextMap<size_t> generatedNames_;
  uint64_t version_ = 0;
};

}  // namespace muster::sim
