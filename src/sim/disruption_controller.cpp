#include "sim/disruption_controller.h"

#include <algorithm>

namespace muster::sim {

void DisruptionController::observe(StoredObject& object) {
  if (object.kind->role != control::Role::DisruptionBudget) return;
  auto& budgets = byNamespace_[object.namespaceName];
  auto known = budgets.extract(object.name);
  if (object.gone) return;
  dialect::DisruptionBudget spec = dialect::decodeDisruptionBudget(object.value());
  const auto selection = [](const auto& it) { return model::keyOf(model::PodMatcher{.labels = it.selector}); };
  if (known && selection(known.mapped().spec) == selection(spec)) {
    budgets.insert(std::move(known));
  } else {
    reselected_.insert(object.namespaceName);
  }
  Budget& budget = budgets[object.name];
  budget.object = &object;
  budget.spec = std::move(spec);
  changed_.emplace(object.namespaceName, object.name);
}

void DisruptionController::podChanged(const SimPod& pod) {
  if (byNamespace_.empty()) return;
  const auto budgets = byNamespace_.find(pod.pod.namespaceName);
  if (budgets == byNamespace_.end()) return;
  for (auto& [name, budget] : budgets->second) count(pod, budget);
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
  budget.pods.emplace(pod.serial, pod.holdsNode());
  budget.healthy += pod.holdsNode() ? 1 : 0;
}

void DisruptionController::settle() {
  if (!reselected_.empty()) {
    for (const SimPod& pod : cluster_.pods()) {
      if (!pod.gone && reselected_.contains(pod.pod.namespaceName)) podChanged(pod);
    }
    reselected_.clear();
  }
  while (!changed_.empty()) {
    const auto [namespaceName, name] = changed_.extract(changed_.begin()).value();
    auto& budgets = byNamespace_[namespaceName];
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
