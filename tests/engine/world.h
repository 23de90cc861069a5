#pragma once

#include "engine/checker.h"
#include "engine/engine.h"

namespace muster::test {

// A node of 64 CPUs and 110 pod slots, labelled with its host name.
model::Node gpuNode(const std::string& name, int gpus, model::Labels labels = {});
model::Needs gpuNeeds(int gpus, int cpus = 1);
model::Queue gpuQueue(const std::string& name, double quota, double limit = model::kUnlimited, double weight = 1);

// Drives an engine, stands in for the kubelet and for pods' owners, and checks each decision against the promises.
class World {
 public:
  explicit World(const model::Settings& settings = {}) : engine(settings) {}

  void setNode(const model::Node& node);
  // Its pods go with it.
  void removeNode(const std::string& name);
  void setQueues(const std::vector<model::Queue>& queues);
  void setBudget(model::BudgetId id, int allowed);
  model::GangId addGang(model::Gang gang);
  model::PodId addPod(model::Pod pod, Duration runFor = kNever);
  void removePod(model::PodId id);
  // A gang of like pods, all of which it needs unless `gang` has another minimum than 1. `pattern` gives their fields.
  model::GangId submit(model::Gang gang, int pods, const model::Needs& needs, model::Pod pattern = {},
                       Duration runFor = kNever);

  void decide();
  // Returns whether nothing more would happen after that.
  bool runFor(Duration duration);

  std::vector<model::PodId> podsOf(model::GangId gang, model::PodState state = model::PodState::Bound) const;
  // The nodes of its bound pods, by rank, joined by spaces.
  std::string nodesOf(model::GangId gang) const;

  engine::Engine engine;
  Snapshot state;
  Time now = kSecond;
  std::vector<std::string> faults;
  // Every decision, in order.
  std::vector<std::string> log;
  std::vector<model::Eviction> evictions;
  std::map<model::PodId, Symbol> nominated;

 private:
  void applyBinding(const model::Binding& binding, const model::Decisions& batch);
  void applyEviction(const model::Eviction& eviction, const Snapshot& before);
  void checkGrounds(const model::Eviction& eviction, const Snapshot& before);
  Time nextEnd() const;
  void endDuePods();

  std::map<model::PodId, Duration> runFor_;
  std::map<model::BudgetId, int> budgets_;
};

}  // namespace muster::test
