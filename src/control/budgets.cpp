#include "control/budgets.h"

#include <algorithm>

namespace muster::control {

void Budgets::touch(Budget& budget) {
  if (!budget.touched) touched_.push_back(&budget);
  budget.touched = true;
}

void Budgets::reselect(Space& space, const model::Selector& selector) {
  std::ranges::copy(space.index.membersFor(selector), std::back_inserter(reselected_));
}

void Budgets::set(const Symbol& namespaceName, const Symbol& name, std::optional<dialect::DisruptionBudget> spec) {
  if (!byNamespace_.contains(namespaceName)) {
    if (!spec) return;
    newNamespaces_.push_back(namespaceName);
  }
  Space& space = byNamespace_[namespaceName];
  std::unique_ptr<Budget>& budget = space.byName[name];
  const auto selection = [](const auto& it) { return model::keyOf(model::PodMatcher{.labels = it.selector}); };
  const bool samePods = spec && budget && selection(*spec) == selection(budget->spec);
  if (budget && !samePods) {
    space.index.removeSelector(budget->spec.selector, budget.get());
    reselect(space, budget->spec.selector);
  }
  if (!spec) {
    if (budget) retired_.push_back(std::move(budget));
    space.byName.erase(name);
    if (space.byName.empty()) byNamespace_.erase(namespaceName);
    return;
  }
  if (!budget) {
    if (freeIds_.empty()) freeIds_.push_back(std::exchange(nextId_, model::BudgetId{nextId_ + 1}));
    budget = std::make_unique<Budget>(Budget{.id = freeIds_.back(), .name = name});
    freeIds_.pop_back();
  }
  if (!samePods) {
    space.index.addSelector(spec->selector, budget.get());
    reselect(space, spec->selector);
  }
  budget->spec = std::move(*spec);
  touch(*budget);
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
  const auto space = byNamespace_.find(record.pod.namespaceName);
  if (space == byNamespace_.end()) return;
  const auto labels = counts && !record.removed() ? model::orNoLabels(record.pod.labels) : nullptr;
  space->second.index.setMember(&record, labels);
  if (!labels) return;
  for (Budget* budget : space->second.index.ownersFor(*labels)) {
    if (!model::matches(budget->spec.selector, *labels)) continue;
    record.budgets.push_back(budget);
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
