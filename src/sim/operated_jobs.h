#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "dialect/owners/operated.h"
#include "sim/cluster.h"
#include "sim/stand_in.h"
#include "sim/workloads.h"

namespace muster::sim {

// Stands in for the operators of Kubeflow's and Ray's jobs, LeaderWorkerSets and Volcano Jobs. It makes their pods,
// follows their suspension, and says when they are ready and when they have ended.
class OperatedJobs final : public StandIn {
 public:
  // It takes only the jobs with these keys.
  OperatedJobs(std::set<std::string> keys, Cluster& cluster, Store& store, Workloads& workloads)
      : keys_(std::move(keys)), cluster_(cluster), store_(store), workloads_(workloads) {}

  bool operates(const std::string& key) const { return keys_.contains(key); }
  void observe(StoredObject& object) override;
  void observeUnlisted(const manifest::Value& object) override;
  void podChanged(const SimPod& pod) override;
  void settle() override;
  Time nextWake() const override;

 private:
  struct Job {
    // This is null for a kind that the store does not keep.
    StoredObject* stored = nullptr;
    manifest::Value object;
    bool specChanged = true;
    dialect::OperatedJob plan;
    // There is one for each of the plan's sets, and it is null until their pods are due.
    std::vector<Workload*> sets;
    StoredObject* podGroup = nullptr;
    Time deadline = kNever;
    bool ended = false;
  };

  void note(const std::string& key, const manifest::Value& object, StoredObject* stored);
  void reconcile(const std::string& key, Job& job);
  void replan(Job& job);
  static bool hasSucceeded(const Job& job);
  void end(Job& job, const Cause& why, bool failed);
  void showProgress(Job& job, bool suspended);
  void show(Job& job, const dialect::FieldTest& test, bool holds, const Cause& why);

  std::set<std::string> keys_;
  Cluster& cluster_;
  Store& store_;
  Workloads& workloads_;
  std::map<std::string, Job> jobs_;
  HashMap<const Workload*, std::string> keyOfSet_;
  std::set<std::string> changed_;
  std::set<std::pair<Time, std::string>> deadlines_;
};

}  // namespace muster::sim
