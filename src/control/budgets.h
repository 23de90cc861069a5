#pragma once

#include "control/records.h"
#include "control/timed_engine.h"
#include "dialect/core/policies.h"
#include "model/label_index.h"

namespace muster::control {

struct Budget {
  model::BudgetId id{};
  Symbol name;
  dialect::DisruptionBudget spec;
  int healthy = 0;
  bool touched = false;
};

// Keeps the engine told how many evictions each PodDisruptionBudget allows.
class Budgets {
 public:
  explicit Budgets(TimedEngine& engine) : engine_(engine) {}

  // Without a spec, it removes the name.
  void set(const Symbol& namespaceName, const Symbol& name, std::optional<dialect::DisruptionBudget> spec);
  // These namespaces have got their first budget, so all their pods must be counted.
  std::vector<Symbol> takeNewNamespaces() { return std::exchange(newNamespaces_, {}); }
  // These pods must be counted again, because a selector came, went or changed.
  std::vector<TrackedPod*> takeReselected() { return std::exchange(reselected_, {}); }
  void count(TrackedPod& record);
  void commit();
  bool changed() const {
    return !touched_.empty() || !reselected_.empty() || !newNamespaces_.empty() || !retired_.empty();
  }

 private:
  struct Space {
    HashMap<Symbol, std::unique_ptr<Budget>> byName;
    // Its members are the pods that wait or run.
    model::LabelIndex<Budget*, TrackedPod*> index;
  };

  void touch(Budget& budget);
  void reselect(Space& space, const model::Selector& selector);

  TimedEngine& engine_;
  HashMap<Symbol, Space> byNamespace_;
  // These are removed, but known to pods until the next commit.
  std::vector<std::unique_ptr<Budget>> retired_;
  std::vector<model::BudgetId> freeIds_;
  model::BudgetId nextId_{};
  std::vector<Budget*> touched_;
  std::vector<Symbol> newNamespaces_;
  std::vector<TrackedPod*> reselected_;
};

}  // namespace muster::control
