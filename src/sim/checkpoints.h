#pragma once

#include <map>
#include <set>

#include "base/deadlines.h"
#include "sim/workload.h"

namespace muster::sim {

// Stands in for the programs of the jobs that say how they save their work. A gang works only while it is whole, and
// goes back to its last checkpoint when a member stops or its node goes silent.
class Checkpoints final : public StandIn {
 public:
  explicit Checkpoints(Cluster& cluster) : cluster_(cluster) {}

  void observe(StoredObject& /*object*/) override {}
  void nodeChanged(const Symbol& name, const model::Node* node) override;
  void podChanged(const SimPod& pod) override;
  void settle() override;
  Time nextWake() const override { return cluster_.knowsRunTimes() ? done_.next() : kNever; }

 private:
  // The pods of a gang share a run.
  struct Run {
    std::set<size_t> members;
    std::set<const Workload*> workloads;
    bool halted = false;
  };
  struct Member {
    std::string run;
    // It and the pods before it in its place have saved so much work.
    Duration saved = 0;
    Time doneAt = kNever;
  };
  // This names a workload, and an index in it.
  using Place = std::pair<std::string, int>;

  void join(const SimPod& pod);
  void leave(const SimPod& pod);
  void work(const SimPod& pod, Time since);
  void halt(const std::string& name);
  bool isWhole(const Run& run) const;

  Cluster& cluster_;
  std::map<std::string, Run> runs_;
  // These are by the pod's serial.
  HashMap<size_t, Member> members_;
  HashMap<Symbol, std::set<size_t>> byNode_;
  std::multimap<Place, Duration> saved_;
  std::set<size_t> started_;
  std::set<std::string> halted_;
  Deadlines<size_t> done_;
};

}  // namespace muster::sim
