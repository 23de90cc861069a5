#pragma once

#include "base/hash_map.h"
#include "control/admission/catalogue.h"
#include "control/admission/stored_object.h"
#include "dialect/kueue/ownership.h"

namespace muster::control::admission {

// A Workload and its job. Either may be absent.
struct Entry {
  Symbol namespaceName;
  std::string name;
  // The order of arrival, which is the order of all work on entries.
  uint64_t serial = 0;
  std::optional<StoredObject> workload;
  std::string version;
  std::string malformed;
  // The job, or its pods, by name.
  std::map<std::string, StoredObject> members;
  // The pod group that they form; empty for any other job.
  std::string podGroup;
  // Known even of a Workload that is malformed.
  std::optional<kueue::Ownership> ownership;
  // Why its job may not have the Workload that it names. Such a job stands aside in an entry of its own, named
  // WORKLOAD/KIND/JOB, where nothing that it does can touch that Workload.
  std::string conflict;
  // Its job was seen to go.
  bool jobGone = false;
  // Its job names no queue, and gets the default.
  bool defaulted = false;
  // Changes to its WorkloadPriorityClass up to this revision of the catalogue are dealt with.
  uint64_t priorityRevision = 0;

  // What the engine has decided, until the Workload's status shows it.
  std::optional<model::Grant> grant;
  std::optional<kueue::Cause> preemption;

  int writes = 0;
  int failures = 0;
  size_t lastWrites = 0;
  Time retryAt = 0;
  Time wakeAt = kNever;
  // Since when a write that can wait has been due.
  Time choreSince = kNever;
  // The generation of its job that its pod sets were last made from.
  int64_t copiedGeneration = -1;
  std::string lastProblem;

  // The rest is as of its last turn.
  model::GangId id = model::kNone;
  bool linked = false;
  bool usesVolumes = false;
  bool queued = false;
  Queueing::Stage stage = Queueing::Stage::Waiting;
  bool active = true;
  int64_t generation = 0;
  Symbol localQueue;
  Symbol clusterQueue;
  Time created = 0;
  // Why it asks for no quota, or is not admitted with the quota it has.
  kueue::Cause hold;
  double precedence = 0;

  // Its QuotaReserved condition while it waits.
  kueue::Cause shown;
  Time reportedAt = 0;
  Time reportAt = kNever;
};

// Pairs jobs with Workloads, and keeps the list of those to look at.
class Entries {
 public:
  using Key = std::pair<Symbol, std::string>;

  explicit Entries(const Catalogue& catalogue) : catalogue_(catalogue) {}

  // Both throw InputError, having recorded the object.
  void setWorkload(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void setJob(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void removeWorkload(const ObjectRef& ref);
  // Unless it was `deleted`, muster has only lost sight of it.
  void removeJob(const ObjectRef& ref, bool deleted = true);
  // Forgets a job that turns out to be in no queue.
  void dropJob(Entry& entry);
  void eraseIfUnused(Entry& entry);

  Entry* find(const Key& key);
  Entry* findByJob(const ObjectRef& job) const;
  bool hasPods() const { return pods_ > 0; }
  std::map<Key, Entry>& all() { return entries_; }

  void touch(Entry& entry) { touched_.emplace(entry.serial, &entry); }
  void touch(const Catalogue::Changes& changes);
  // Keeps the earlier of two times.
  void touchAt(Time time, Entry& entry);
  // The next to look at, or null.
  Entry* take(Time now);
  Time next() const;
  // Whether all timers are of writes that keep failing.
  bool idle() const;

  // Once the first lists are in, an unlabelled job is kept only where a default queue could take it.
  bool listed = false;

 private:
  using JobKey = std::tuple<const Kind*, Symbol, std::string>;
  static JobKey keyOf(const ObjectRef& job) { return {job.kind, job.namespaceName, job.name}; }

  Entry& entryFor(const Symbol& namespaceName, const std::string& name);
  bool mayBeQueued(const ObjectRef& ref, const manifest::Value& object) const;
  Entry& entryToJoin(const ObjectRef& ref, const manifest::Value& object);
  void ejectStrangers(Entry& entry);
  void recallThoseAside(const Entry& entry);
  void adopt(Entry& entry, const manifest::Value& workload);
  void attach(Entry& entry, const ObjectRef& job, const manifest::Value& object);
  void detach(Entry& entry, const ObjectRef& job);

  const Catalogue& catalogue_;
  std::map<Key, Entry> entries_;
  std::map<JobKey, Entry*> byJob_;
  // Another version of Kueue may have named a job's Workload differently.
  TextMap<Key> byOwnerUid_;
  size_t pods_ = 0;
  uint64_t lastSerial_ = 0;
  std::map<uint64_t, Entry*> touched_;
  std::map<std::pair<Time, uint64_t>, Entry*> timers_;
};

// Null if it has none.
const manifest::Value& controllerOf(const manifest::Value& object);

}  // namespace muster::control::admission
