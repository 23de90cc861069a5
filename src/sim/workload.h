#pragma once

#include <map>
#include <set>

#include "sim/cluster.h"

namespace muster::sim {

// What the Job controller would report.
struct JobStatus {
  int active = 0;
  int ready = 0;
  int terminating = 0;
  int succeeded = 0;
  int failed = 0;
  std::optional<Time> started;
  bool suspended = false;
  // As in Kubernetes, these two wait until its pods have left.
  bool complete = false;
  std::string failure;
  // This is a list such as "1,3".
  std::string failedIndexes;

  bool operator==(const JobStatus&) const = default;
};

// Stands in for the controller of one Job, Deployment, ReplicaSet or StatefulSet.
class Workload {
 public:
  // It follows `namesake`, a deleted one, whose pods' names it does not use again.
  Workload(WorkloadPlan plan, Cluster& cluster, const Workload* namesake = nullptr);

  const WorkloadPlan& plan() const { return plan_; }
  // How it ended; empty while it has not.
  const std::string& outcome() const { return outcome_; }
  bool arrived() const { return arrived_; }
  JobStatus status();
  // Some pod that it would have is missing, has no node or is on its way out.
  bool lacksPods() const;

  // The input holds its pods, so it makes none until one of them ends.
  void expectPods() { quiet_ = quiet_ || !plan_.changed; }
  void adopt(SimPod& pod);
  // Both take a new size and template, and `why` for the pods that its suspension removes. No pod is replaced.
  void arrive(std::optional<WorkloadPlan> revised, const Cause& why);
  void update(WorkloadPlan plan, const Cause& why);
  // The pods that it makes at this instant have waited for as long as it was suspended.
  void noteAdmission() { admittedAt_ = cluster_.now(); }
  // It is being deleted. With `forgetPods`, those that have ended leave the result too.
  void discard(const Cause& why, bool asFailed, bool forgetPods);

  void podEvicted(SimPod& pod, bool counted);
  // It was bound, has ended or is gone.
  void podChanged(SimPod& pod);

  // Makes and deletes pods. Returns when to call it again if nothing changes, or kNever.
  Time reconcile();

  // This says why the API server refused the last pod that it tried to make, or is empty.
  const std::string& refusal() const { return refusal_; }
  // It cannot make a pod until another of that name has gone.
  bool awaitsName() const { return awaitsName_; }
  Time waitingSince() const { return suspendedAt_; }
  // Of the pods that it would make if it were not suspended, or if the server took them.
  std::vector<std::string> withheldNames() const;

 private:
  void suspend(const Cause& why);
  void release(SimPod& pod, bool failed);
  void countFailure(int index, bool disrupted);
  void judge();
  void removeLivePods(const Cause& why, bool asFailed);
  int wanted() const;
  void shrink();
  bool mayAddPod() const;
  void grow();
  int takeIndex();

  WorkloadPlan plan_;
  Cluster& cluster_;
  bool arrived_ = false;
  bool quiet_ = false;
  std::string outcome_;
  Time suspendedAt_ = 0;
  Time admittedAt_ = kNever;

  // By serial, with those that have ended.
  std::vector<SimPod*> pods_;
  // Deleted, and perhaps gone by now.
  std::vector<SimPod*> leaving_;
  int held_ = 0;
  int running_ = 0;
  int succeeded_ = 0;
  int failed_ = 0;
  int failuresInARow_ = 0;
  Time backoffEnds_ = 0;
  std::optional<Time> started_;
  size_t namesUsed_ = 0;
  // Indexes below nextIndex_ are in use or done, except the freed ones. Adopted pods use some above it.
  int nextIndex_ = 0;
  std::set<int> freedIndexes_;
  std::set<int> adoptedIndexes_;
  std::map<int, int> indexFailures_;
  std::set<int> failedIndexes_;
  bool complete_ = false;
  // As in the Job's condition; empty unless it failed.
  std::string failure_;
  std::string refusal_;
  bool awaitsName_ = false;
};

}  // namespace muster::sim
