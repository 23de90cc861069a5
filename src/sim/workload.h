#pragma once

#include <map>
#include <set>

#include "sim/cluster.h"

namespace muster::sim {

// Stands in for the controller of one Job, JobSet, Deployment, ReplicaSet or StatefulSet.
class Workload {
 public:
  Workload(WorkloadPlan plan, Cluster& cluster);

  const WorkloadPlan& plan() const { return plan_; }
  // How it ended; empty while it has not.
  const std::string& outcome() const { return outcome_; }

  // The input holds its pods, so it makes none until one of them ends.
  void expectPods() { quiet_ = quiet_ || !plan_.changed; }
  void adopt(SimPod& pod, int set);
  void arrive();
  // A new size, template or spec.suspend. Pods that run are not replaced.
  void update(WorkloadPlan plan);

  void suspend(std::string_view reason, std::string_view message);
  void resume();
  void podEvicted(SimPod& pod, bool counted);
  // It was bound, has ended or is gone.
  void podChanged(SimPod& pod);

  // Makes and deletes pods. Returns when to call it again if nothing changes, or kNever.
  Time reconcile();

  // The pods that it would have if it were not waiting for its turn.
  std::vector<dialect::Pod> withheldPods() const;

 private:
  // What one set has done so far.
  struct Tally {
    // By serial, with those that have ended.
    std::vector<SimPod*> pods;
    int held = 0;
    int running = 0;
    int succeeded = 0;
    int failed = 0;
    int failuresInARow = 0;
    Time backoffEnds = 0;
    std::optional<Time> started;
    size_t namesUsed = 0;
    // Indexes below nextIndex are in use or done, except the freed ones. Adopted pods use some above it.
    int nextIndex = 0;
    std::set<int> freedIndexes;
    std::set<int> adoptedIndexes;
    std::map<int, int> indexFailures;
    int failedIndexes = 0;
    bool complete = false;
    // As in the Job's condition; empty unless it failed.
    std::string failure;
  };

  void release(SimPod& pod, bool failed);
  void countFailure(int set, int index, bool disrupted);
  void judge(int set);
  bool handleFailure();
  bool handleSuccess();
  void removeLivePods(std::string_view reason, const std::string& message, bool asFailed);
  bool reached(const Dependency& dependency) const;
  int wanted(int set) const;
  void shrink(int set);
  void grow(int set);
  int takeIndex(int set);

  WorkloadPlan plan_;
  Cluster& cluster_;
  std::vector<Tally> tallies_;
  bool arrived_ = false;
  bool quiet_ = false;
  std::string outcome_;
};

}  // namespace muster::sim
