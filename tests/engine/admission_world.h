#pragma once

#include "engine/world.h"

namespace muster::test {

// A queue with GPU quota in each named flavor, in order.
model::Queue flavorQueue(const std::string& name, const std::vector<std::pair<std::string, int>>& quotas,
                         const std::string& parent = {});
model::Queue cohort(const std::string& name, const std::string& parent = {});
model::PodSet gpuPodSet(int count, int gpus, const std::string& name = "main");

// Drives an engine's admission, stands in for jobs' controllers, and checks each decision against the promises.
class AdmissionWorld {
 public:
  struct Job {
    model::Workload spec;
    model::GangId id = model::kNone;
    Duration runFor = kNever;
    // Between the creation of one pod and the next.
    Duration stagger = 0;
    std::vector<model::PodId> pods;
    int made = 0;
    Time nextAt = kNever;
    Time admittedAt = kNever;
    bool finished = false;
  };

  explicit AdmissionWorld(const model::Settings& settings = {}) : engine(settings) {}

  void setNode(const model::Node& node);
  void removeNode(const std::string& name);
  void setQueues(const std::vector<model::Queue>& queues);
  // Each selects the nodes whose label "flavor" is its name.
  void setFlavors(const std::vector<std::string>& names, const std::vector<Symbol>& levels = {});
  // The reference lasts.
  Job& submit(const std::string& name, const std::string& queue, std::vector<model::PodSet> podSets, int priority = 0,
              Duration runFor = kNever);
  // Deletes its pods, and makes them again under the same grant.
  void restart(Job& job);
  // Returns whether nothing more would happen after that.
  bool runFor(Duration duration);

  // "name:flavor" for each with a grant, or "name:flavor*count" if it got fewer pods than it asked for.
  std::string admitted() const;
  std::string nodesOf(const Job& job) const;

  engine::Engine engine;
  Snapshot state;
  std::map<std::string, Job> jobs;
  Time now = kSecond;
  // For its pods to come.
  model::Pod pattern;
  // Whether every pod must be bound the moment it is made.
  bool expectsHeldRoom = true;
  std::vector<std::string> faults;
  std::vector<std::string> log;
  // "victim>claimant".
  std::vector<std::string> preemptions;

 private:
  Job& jobOf(model::GangId id);
  void decide();
  void checkPreemption(const Job& victim, const Job& claimant, const std::map<std::string, Job>& before);
  void checkQuota();
  void advance(Job& job);
  void makePod(Job& job);
  void terminate(Job& job);

  std::map<Symbol, model::Flavor> flavors_;
};

}  // namespace muster::test
