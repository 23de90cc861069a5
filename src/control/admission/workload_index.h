#pragma once

#include <functional>
#include <ranges>

#include "base/hash_map.h"
#include "control/admission/custodian.h"
#include "control/controller.h"
#include "dialect/core/resource_quota.h"
#include "dialect/kueue/ownership.h"
#include "dialect/objects/stored_object.h"

namespace muster::control::admission {

using dialect::StoredObject;

// This is a namespace and a name.
using WorkloadKey = std::pair<Symbol, std::string>;

// How the writes for one Workload are going.
struct WriteProgress {
  int underWay = 0;
  int failures = 0;
  // This is a hash of the last writes.
  size_t last = 0;
  Time retryAt = 0;
  // A write that can wait has been due since then.
  Time postponedSince = kNever;
  std::string lastProblem;
};

// What a namespace's ResourceQuotas, or the job of a slice, have against a Workload for now.
struct QuotaShortage {
  // This is empty if they have room for its pods.
  std::string why;
  bool evictionsMayEndIt = false;

  bool operator==(const QuotaShortage&) const = default;
};

// A Workload and its job. Either may be absent.
struct TrackedWorkload : WorkloadFacts {
  // All work on Workloads follows this order of arrival.
  uint64_t serial = 0;
  std::optional<StoredObject> workload;
  std::string version;
  // This is known even of a Workload that is malformed.
  std::optional<kueue::Ownership> ownership;
  // This holds the job, or its pods, by name.
  std::map<std::string, StoredObject> members;
  // The members form this pod group. It is empty for any other job.
  std::string podGroup;
  WriteProgress writes;
  Time wakeAt = kNever;

  // The engine knows it by this id. If it is linked, its pods join that gang.
  model::GangId id = model::kNone;
  bool linked = false;
  // This is the job of a duplicate.
  std::optional<ObjectRef> claimedJob;
  // What it needs or costs follows from volumes or devices.
  bool usesVolumes = false;
  // Its pods name it so. Only a slice has another name than its own.
  std::string linkedAs;
  // The engine has evicted pods of it, so it is to shrink to these counts. This is empty at any other time.
  std::vector<int> shedTo;
  // It is part of a rollout that is stuck, and may evict the Workloads with these uids.
  std::vector<std::string> supersedes;
  // This is a PodForecasts::Watcher.
  std::shared_ptr<std::function<void()>> watcher;
  // While it waits in a namespace that has a ResourceQuota, its first pods would cost this.
  bool underQuota = false;
  std::vector<dialect::QuotaCharge> quotaCharges;
  QuotaShortage shortage;
  // This says why it may evict less than its queue allows.
  std::string restraint;
  double precedence = 0;

  // These are as of the last look at it.
  bool queued = false;
  WorkloadState state = WorkloadState::Missing;
  Queueing::Stage stage = Queueing::Stage::Waiting;
  kueue::Cause obstacle;
  int64_t generation = 0;
  Symbol localQueue;
  Symbol clusterQueue;

  // Its QuotaReserved condition says this while it waits.
  kueue::Cause shown;
  Time reportedAt = 0;
  Time reportAt = kNever;

  WorkloadKey key() const { return {namespaceName, name}; }
  const ObjectRef& firstMember() const { return members.begin()->second.ref(); }
};

// Pairs jobs with Workloads, and keeps the list of those to look at. A job that may not have the Workload that it names
// stands aside under the name WORKLOAD/KIND/JOB, where nothing that it does can touch that Workload.
class WorkloadIndex {
 public:
  WorkloadIndex(const kueue::Catalog& catalog, StoredObject::Recent& recent) : catalog_(catalog), recent_(recent) {}

  // Both record a malformed object, and then throw InputError.
  void setWorkload(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void setJob(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void removeWorkload(const ObjectRef& ref);
  // Unless the job was `deleted`, muster has only lost sight of it.
  void removeJob(const ObjectRef& ref, bool deleted = true);
  // Forgets a job that turns out to be in no queue.
  void dropJob(TrackedWorkload& tracked);
  // The job, and the engine's id with it, goes from one of its Workloads to another.
  void moveJob(TrackedWorkload& from, TrackedWorkload& to);
  void eraseIfUnused(TrackedWorkload& tracked);
  // Once the first lists are in, an unlabelled job is kept only where a default queue could take it.
  void markListed() { listed_ = true; }

  TrackedWorkload* find(const WorkloadKey& key);
  TrackedWorkload* findByJob(const ObjectRef& job) const;
  TrackedWorkload* findByOwner(std::string_view uid);
  bool hasPods() const { return pods_ > 0; }
  std::map<WorkloadKey, TrackedWorkload>& all() { return byName_; }

  auto in(const Symbol& namespaceName) {
    const auto isInside = [namespaceName](const auto& entry) { return entry.first.first == namespaceName; };
    return std::ranges::subrange(byName_.lower_bound({namespaceName, ""}), byName_.end()) |
           std::views::take_while(isInside);
  }

  void touch(TrackedWorkload& tracked) { touched_.emplace(tracked.serial, &tracked); }
  // These two leave out the Workloads that have finished.
  void touchAll();
  void touchNamespace(const Symbol& name);
  // The earlier of two times is kept.
  void touchAt(Time time, TrackedWorkload& tracked);
  // The result is the next one to look at, or null.
  TrackedWorkload* take(Time now);
  Time next() const;
  // The result is true if all timers are of writes that keep failing.
  bool idle() const;

 private:
  using JobKey = std::tuple<const Kind*, Symbol, std::string>;
  static JobKey keyOf(const ObjectRef& job) { return {job.kind, job.namespaceName, job.name}; }

  TrackedWorkload& track(const Symbol& namespaceName, const std::string& name);
  bool mayBeQueued(const ObjectRef& ref, const manifest::Value& object) const;
  TrackedWorkload& placeFor(const ObjectRef& ref, const manifest::Value& object);
  void ejectStrangers(TrackedWorkload& tracked);
  void recallThoseAside(const TrackedWorkload& tracked);
  void adopt(TrackedWorkload& tracked, const manifest::Value& workload);
  void attach(TrackedWorkload& tracked, const ObjectRef& job, const manifest::Value& object);
  void detach(TrackedWorkload& tracked, const ObjectRef& job);

  const kueue::Catalog& catalog_;
  StoredObject::Recent& recent_;
  std::map<WorkloadKey, TrackedWorkload> byName_;
  std::map<JobKey, TrackedWorkload*> byJob_;
  // Another version of Kueue may have named a job's Workload differently.
  TextMap<WorkloadKey> byOwnerUid_;
  size_t pods_ = 0;
  bool listed_ = false;
  uint64_t lastSerial_ = 0;
  std::map<uint64_t, TrackedWorkload*> touched_;
  std::map<std::pair<Time, uint64_t>, TrackedWorkload*> timers_;
};

}  // namespace muster::control::admission
