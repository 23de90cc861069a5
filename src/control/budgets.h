#pragma once

#include "control/records.h"
#include "control/timed_engine.h"
#include "dialect/core/policies.h"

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
  // Returns the namespaces whose pods must be counted again, because a selector came, went or changed.
  std::vector<Symbol> takeReselected() { return std::exchange(reselected_, {}); }
  void count(TrackedPod& record);
  void commit();
  bool changed() const { return !touched_.empty() || !reselected_.empty(); }

 private:
  void touch(Budget& budget);

  TimedEngine& engine_;
  HashMap<Symbol, std::vector<std::unique_ptr<Budget>>> byNamespace_;
  // These are removed, but known to pods until the next commit.
  std::vector<std::unique_ptr<Budget>> retired_;
  std::vector<model::BudgetId> freeIds_;
  model::BudgetId nextId_{};
  std::vector<Budget*> touched_;
  std::vector<Symbol> reselected_;
};

}  // namespace muster::control
