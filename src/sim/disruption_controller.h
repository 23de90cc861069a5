#pragma once

#include <map>
#include <set>

#include "dialect/core/policies.h"
#include "model/label_index.h"
#include "sim/cluster.h"

namespace muster::sim {

// Writes the status of each PodDisruptionBudget.
class DisruptionController final : public StandIn {
 public:
  DisruptionController(Cluster& cluster, Store& store) : cluster_(cluster), store_(store) {}

  void observe(StoredObject& object) override;
  void nodeChanged(const Symbol& name, const model::Node* node) override;
  void podChanged(const SimPod& pod) override;
  void settle() override;

 private:
  struct Budget {
    StoredObject* object = nullptr;
    dialect::DisruptionBudget spec;
    // The serials of its pods that have not ended and are not being deleted, and whether each is healthy.
    HashMap<size_t, bool> pods;
    int healthy = 0;
    // This stands in for the scale of the pods' owners: the most pods at once, less those that have completed.
    int expected = 0;
  };

  struct Space {
    std::map<std::string, Budget> byName;
    // Its members are the pods that have not ended and are not being deleted.
    model::LabelIndex<Budget*, const SimPod*> index;
    // The budgets that count each of them.
    HashMap<size_t, std::vector<std::string>> budgetsOfPod;
  };

  void count(const SimPod& pod, Budget& budget);
  void writeStatus(Budget& budget);

  Cluster& cluster_;
  Store& store_;
  std::map<Symbol, Space> byNamespace_;
  std::set<std::pair<Symbol, std::string>> changed_;
  // Kubernetes marks the pods on these nodes as not ready.
  std::set<Symbol> silent_;
};

}  // namespace muster::sim
