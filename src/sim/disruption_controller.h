#pragma once

#include <map>
#include <set>

#include "dialect/core/policies.h"
#include "sim/cluster.h"

namespace muster::sim {

// Writes the status of each PodDisruptionBudget.
class DisruptionController final : public StandIn {
 public:
  DisruptionController(Cluster& cluster, Store& store) : cluster_(cluster), store_(store) {}

  void observe(StoredObject& object) override;
  void podChanged(const SimPod& pod) override;
  void settle() override;

 private:
  struct Budget {
    StoredObject* object = nullptr;
    dialect::DisruptionBudget spec;
    // The serials of its pods that have not ended and are not being deleted, and whether each runs.
    HashMap<size_t, bool> pods;
    int healthy = 0;
    // This stands in for the scale of the pods' owners: the most pods at once, less those that have completed.
    int expected = 0;
  };

  void count(const SimPod& pod, Budget& budget);
  void writeStatus(Budget& budget);

  Cluster& cluster_;
  Store& store_;
  HashMap<Symbol, std::map<std::string, Budget>> byNamespace_;
  // The namespaces with a selector that has not been tried on their pods.
  std::set<Symbol> reselected_;
  std::set<std::pair<Symbol, std::string>> changed_;
};

}  // namespace muster::sim
