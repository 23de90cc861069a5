#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "control/admission/chores.h"
#include "control/admission/workload_index.h"
#include "control/reconciler.h"

namespace muster::control::admission {

// Keeps the Workloads of queued StatefulSets and LeaderWorkerSets, tells each of their pods which one it belongs to,
// and frees a rollout, also a Deployment's, that waits for the quota of the pods which it is to replace.
class Services {
 public:
  Services(Context& context, const kueue::Catalog& catalog, WorkloadIndex& index, StoredObject::Recent& recent)
      : context_(context), catalog_(catalog), index_(index), recent_(recent) {}

  // These two take any owner of pods.
  void observe(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void forget(const ObjectRef& ref);
  void observeWorkload(const ObjectRef& ref, const manifest::Value& workload);
  void observePod(const ObjectRef& ref, const manifest::Value& pod, Time arrival);
  void forgetPod(const Symbol& namespaceName, std::string_view name);
  void noteLook(const TrackedWorkload& tracked);
  void forgetWorkload(const ObjectRef& ref);
  void touchAll();

  void reconcile(Time now);
  Time next() const { return chores_.next(); }

 private:
  // A pod that has not ended, and is not being deleted.
  struct Replica {
    ObjectRef ref;
    // This is the Workload of its group, and is empty for a pod that queues alone.
    std::string workload;
    // This is present until it has been told where it belongs.
    std::optional<StoredObject> unassigned;
    std::optional<int> group;
    std::string revision;
    bool gated = false;
    bool ready = false;
  };
  struct Service {
    std::optional<StoredObject> object;
    std::map<std::string, Replica> replicas;
    std::set<std::string> workloads;
    // These are the number and the hash of each revision, by the name of the object that holds it.
    std::map<std::string, std::pair<int, std::string>> revisions;
    // The Workload with this name has been told whom it supersedes.
    std::string claimant;
    Time lastProgress = 0;
    bool progressed = false;
    std::string lastProblem;
  };
  class ServicePass;

  Service& touch(const std::string& key);
  void reconcile(const std::string& key, Service& service, Time now);
  void freeRollout(const std::string& key, Service& service, Time now);

  Context& context_;
  const kueue::Catalog& catalog_;
  WorkloadIndex& index_;
  StoredObject::Recent& recent_;
  Chores chores_{context_.outbox};
  // The key is KIND/NAMESPACE/NAME. The other maps lead to it.
  std::map<std::string, Service> services_;
  std::map<WorkloadKey, std::string> serviceOfPod_;
  std::map<WorkloadKey, std::string> serviceOfWorkload_;
  std::map<std::string, std::string> serviceOfRevision_;
};

}  // namespace muster::control::admission
