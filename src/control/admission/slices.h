#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "control/admission/child_jobs.h"
#include "control/admission/chores.h"
#include "control/admission/workload_index.h"
#include "control/reconciler.h"

namespace muster::control::admission {

// Resizes elastic jobs. Of a job's slices, one is current and has the job, at most one asks to replace it, and the rest
// are retired. This also lifts the gates of as many pods as the current one has quota for.
class Slices {
 public:
  Slices(Context& context, const kueue::Catalog& catalog, WorkloadIndex& index, const ChildJobs& children,
         StoredObject::Recent& recent)
      : context_(context), catalog_(catalog), index_(index), children_(children), recent_(recent) {}

  void observeWorkload(const ObjectRef& ref, const manifest::Value& workload);
  void observeJob(const ObjectRef& ref);
  // Call this while the index still has it.
  void forgetWorkload(const ObjectRef& ref);
  void observePod(const ObjectRef& ref, const manifest::Value& pod, Time arrival);
  void forgetPod(const Symbol& namespaceName, std::string_view name);

  // Gives each slice its part, before any is looked at.
  void settleRoles();
  void noteLook(const TrackedWorkload& tracked);
  // Writes what follows from the looks.
  void resize(Time now);
  // This is the slice that asks for quota for that gated pod, or is null.
  TrackedWorkload* growthFor(const Symbol& namespaceName, const std::string& pod) const;
  Time next() const { return unsettled_.empty() ? chores_.next() : 0; }

 private:
  struct Member {
    std::string podSet;
    std::string cluster;
    int rank = 0;
    // This is absent once the gate is off.
    std::optional<StoredObject> gated;
    ObjectRef ref;
  };
  using MembersByName = std::map<std::string, Member>;
  struct Job {
    Symbol namespaceName;
    std::set<std::string> slices;
    std::string current;
    std::string growth;
    std::string chain;
  };
  struct Look;

  void settleRoles(const std::string& uid, Job& job);
  void resize(const std::string& uid, const Job& job, Time now);
  void letPodsRun(Look& look, size_t index, int places);
  void askForGrowth(Look& look, const Job& job);
  void retireOldCluster(Look& look, const TrackedWorkload& growth, Time now);

  Context& context_;
  const kueue::Catalog& catalog_;
  WorkloadIndex& index_;
  const ChildJobs& children_;
  StoredObject::Recent& recent_;
  Chores chores_{context_.outbox};
  // These three hold the uids of jobs.
  std::map<std::string, Job> jobs_;
  std::set<std::string> unsettled_;
  std::map<WorkloadKey, std::string> jobOfChain_;
  // These are the live pods of each chain, and the chain of each.
  std::map<WorkloadKey, MembersByName> members_;
  std::map<WorkloadKey, std::string> chainOfPod_;
};

}  // namespace muster::control::admission
