#include "sim/disruption_controller.h"

#include <algorithm>

namespace muster::sim {

void DisruptionController::observe(StoredObject& object) {
  if (object.kind->role != control::Role::DisruptionBudget) return;
  const auto [entry, isFirst] = byNamespace_.try_emplace(object.namespaceName);
  Space& space = entry->second;
  for (auto pod = cluster_.pods().begin(); isFirst && pod != cluster_.pods().end(); ++pod) {
    if (pod->pod.namespaceName == object.namespaceName) podChanged(*pod);
  }
  auto known = space.byName.extract(object.name);
  if (known) space.index.removeSelector(known.mapped().spec.selector, &known.mapped());
  if (object.gone) return;
  dialect::DisruptionBudget spec = dialect::decodeDisruptionBudget(object.value());
  const auto selection = [](const auto& it) { return model::keyOf(model::PodMatcher{.labels = it.selector}); };
  const bool samePods = known && selection(known.mapped().spec) == selection(spec);
  if (samePods) space.byName.insert(std::move(known));
  Budget& budget = space.byName[object.name];
  budget.object = &object;
  budget.spec = std::move(spec);
  space.index.addSelector(budget.spec.selector, &budget);
  for (const SimPod* pod : samePods ? std::vector<const SimPod*>() : space.index.membersFor(budget.spec.selector))
    podChanged(*pod);
  changed_.emplace(object.namespaceName, object.name);
}

void DisruptionController::nodeChanged(const Symbol& name, const model::Node* node) {
  const bool changed = node != nullptr && !node->ready ? silent_.insert(name).second : silent_.erase(name) > 0;
  if (!changed || byNamespace_.empty()) return;
  for (const SimPod& pod : cluster_.pods()) {
    if (pod.holdsNode() && pod.pod.node == name) podChanged(pod);
  }
}

void DisruptionController::podChanged(const SimPod& pod) {
  const auto entry = byNamespace_.find(pod.pod.namespaceName);
  if (entry == byNamespace_.end()) return;
  Space& space = entry->second;
  const auto labels = model::orNoLabels(pod.pod.labels);
  space.index.setMember(&pod, pod.live() && !pod.pod.terminating() ? labels : nullptr);
  std::vector<Budget*> budgets = space.index.ownersFor(*labels);
  // Its labels may have changed since these counted it.
  for (const std::string& name : space.budgetsOfPod[pod.serial]) {
    const auto known = space.byName.find(name);
    if (known != space.byName.end() && std::ranges::count(budgets, &known->second) == 0)
      budgets.push_back(&known->second);
  }
  space.budgetsOfPod.erase(pod.serial);
  for (Budget* budget : budgets) {
    count(pod, *budget);
    if (budget->pods.contains(pod.serial)) space.budgetsOfPod[pod.serial].push_back(budget->object->name);
  }
}

void DisruptionController::count(const SimPod& pod, Budget& budget) {
  static const model::Labels kUnlabelled;
  const bool counts = pod.live() && !pod.pod.terminating() &&
                      model::matches(budget.spec.selector, pod.pod.labels ? *pod.pod.labels : kUnlabelled);
  const auto known = budget.pods.find(pod.serial);
  if (known == budget.pods.end() && !counts) return;
  changed_.emplace(pod.pod.namespaceName, budget.object->name);
  if (known != budget.pods.end()) {
    budget.healthy -= known->second ? 1 : 0;
    budget.expected -= pod.pod.phase == dialect::PodPhase::Succeeded ? 1 : 0;
    budget.pods.erase(known);
  }
  if (!counts) return;
  const bool healthy = pod.holdsNode() && !silent_.contains(pod.pod.node);
  budget.pods.emplace(pod.serial, healthy);
  budget.healthy += healthy ? 1 : 0;
}

void DisruptionController::settle() {
  while (!changed_.empty()) {
    const auto [namespaceName, name] = changed_.extract(changed_.begin()).value();
    auto& budgets = byNamespace_[namespaceName].byName;
    if (const auto found = budgets.find(name); found != budgets.end()) writeStatus(found->second);
  }
}

void DisruptionController::writeStatus(Budget& budget) {
  budget.expected = std::max(budget.expected, static_cast<int>(budget.pods.size()));
  const int desired = budget.spec.desiredHealthy(budget.expected);
  StoredObject& object = *budget.object;
  manifest::Value status = manifest::Value::object({{"observedGeneration", object.value()["metadata"]["generation"]},
                                                    {"desiredHealthy", desired},
                                                    {"disruptionsAllowed", std::max(budget.healthy - desired, 0)}});
  if (status == object.value()["status"]) return;
  object.edit().at("status") = std::move(status);
  store_.commit(object);
}

}  // namespace muster::sim
