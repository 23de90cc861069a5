#pragma once

#include "sim/workload.h"

namespace muster::sim {

// Every workload's stand-in. Each follows its object in the store, and a Job that a reconciler reads gets a status.
class Workloads {
  struct Entry;

 public:
  struct Coming {
    Duration arrival = 0;
    Entry* entry = nullptr;
    // Null for the first of its name.
    std::unique_ptr<WorkloadPlan> change;
  };

  // Pending pods that name none of those schedulers, if there are any, are given to the first.
  Workloads(Scenario& scenario, std::vector<std::string> claimingSchedulers, Cluster& cluster, Store& store);

  // By objectKey; null if there is none.
  Workload* find(std::string_view key) const;

  void arrive(PodPlan plan);
  // The scenario's workloads, which it has taken.
  const std::vector<Coming>& coming() const { return coming_; }
  // One of those. Its object is in the store already.
  void arrive(size_t number);
  // A controller has made this Job, or changed its spec. Throws InputError.
  void follow(StoredObject& object, bool isNew);
  // For an operator's pods. With `known`, the plan changes that one, and `why` is for the pods that it loses.
  Workload& keep(WorkloadPlan plan, Workload* known, const Cause& why);
  // The API server refuses the pods of these.
  std::vector<const Workload*> refused() const;
  void claim(PodPlan& plan) const;
  // Gives muster's scheduler name to the pod templates of a job or a Workload that has yet to start.
  void claim(StoredObject& object) const;
  // Any change to an object of the store.
  void observe(StoredObject& object);
  void evict(SimPod& pod, const Cause& why, bool counted);
  // The pod goes at once, although its node is silent.
  void abandon(SimPod& pod, const Cause& why, bool counted);
  // For the pods that this Job or JobSet is about to lose.
  void noteSuspension(const StoredObject& object, Cause why) { suspensions_[object.key] = std::move(why); }
  // Why a job or a queued pod is being stopped.
  Cause whyStopped(const StoredObject& object) const;

  // Until nothing more is due at this instant.
  void settle();
  Time nextWake() const { return wakes_.empty() ? kNever : wakes_.begin()->first; }

 private:
  struct Entry {
    Workload workload;
    size_t number = 0;
    Time wakeAt = kNever;
    StoredObject* object = nullptr;
    std::optional<JobStatus> shown;
    bool discarded = false;
  };

  Entry& add(WorkloadPlan plan);
  std::string keeperKey(const dialect::Pod& pod) const;
  WorkloadPlan decode(const StoredObject& object) const;
  void wake(Entry& entry);
  void discard(Entry& entry);
  void showStatus(Entry& entry);

  std::vector<std::string> claimingSchedulers_;
  bool limitsPods_;
  bool showsEveryStatus_;
  std::vector<std::string>& remarks_;
  Cluster& cluster_;
  Store& store_;
  const control::Kind* jobSetKind_;
  std::deque<Entry> entries_;
  std::vector<Coming> coming_;
  TextMap<Entry*> byKey_;
  TextMap<Entry*> byPodOwner_;
  HashMap<const Workload*, Entry*> byWorkload_;
  std::set<std::pair<Time, size_t>> wakes_;
  // These are the numbers of the entries whose pods the API server refuses.
  std::set<size_t> refused_;
  std::set<size_t> awaitingNames_;
  // Pods of the input whose Job is not in it. A JobSet may yet make that.
  TextMap<std::vector<SimPod*>> orphans_;
  TextMap<Cause> suspensions_;
  // By JobSet, why a Job of it last failed.
  TextMap<std::string> failures_;
};

}  // namespace muster::sim
