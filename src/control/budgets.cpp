#include "control/budgets.h"

#include <algorithm>

namespace muster::control {

void Budgets::touch(Budget& budget) {
  if (!budget.touched) touched_.push_back(&budget);
  budget.touched = true;
}

void Budgets::set(const Symbol& namespaceName, const Symbol& name, std::optional<dialect::DisruptionBudget> spec) {
  auto& budgets = byNamespace_[namespaceName];
  auto found = std::ranges::find(budgets, name, &Budget::name);
  const auto selection = [](const auto& it) { return model::keyOf(model::PodMatcher{.labels = it.selector}); };
  const bool samePods = spec && found != budgets.end() && selection(*spec) == selection((*found)->spec);
  if (!samePods && std::ranges::count(reselected_, namespaceName) == 0) reselected_.push_back(namespaceName);
  if (!spec) {
    if (found != budgets.end()) {
      retired_.push_back(std::move(*found));
      budgets.erase(found);
    }
    if (budgets.empty()) byNamespace_.erase(namespaceName);
    return;
  }
  if (found == budgets.end()) {
    if (freeIds_.empty()) freeIds_.push_back(std::exchange(nextId_, model::BudgetId{nextId_ + 1}));
    found = budgets.insert(found, std::make_unique<Budget>(Budget{.id = freeIds_.back(), .name = name}));
    freeIds_.pop_back();
  }
  (*found)->spec = std::move(*spec);
  touch(**found);
}

void Budgets::count(TrackedPod& record) {
  for (Budget* budget : record.budgets) {
    budget->healthy -= record.countedHealthy ? 1 : 0;
    touch(*budget);
  }
  record.budgets.clear();
  const Whereabouts whereabouts = record.currentWhereabouts();
  const bool counts = whereabouts == Whereabouts::Waiting || whereabouts == Whereabouts::Placed;
  record.countedHealthy = whereabouts == Whereabouts::Placed && record.pod.phase == dialect::PodPhase::Running;
  const auto budgets = byNamespace_.find(record.pod.namespaceName);
  if (!counts || budgets == byNamespace_.end()) return;
  static const model::Labels kUnlabelled;
  for (const auto& budget : budgets->second) {
    if (!model::matches(budget->spec.selector, record.pod.labels ? *record.pod.labels : kUnlabelled)) continue;
    record.budgets.push_back(budget.get());
    budget->healthy += record.countedHealthy ? 1 : 0;
    touch(*budget);
  }
}

void Budgets::commit() {
  for (Budget* budget : std::exchange(touched_, {})) {
    budget->touched = false;
    const dialect::DisruptionBudget& spec = budget->spec;
    // The status does not yet know of the evictions that are under way.
    const int allowed = std::min(spec.reportedAllowed, budget->healthy - spec.reportedDesiredHealthy);
    engine_->setBudget(budget->id, std::max(allowed, 0));
  }
  for (const auto& budget : std::exchange(retired_, {})) freeIds_.push_back(budget->id);
}

}  // namespace muster::control
