#include "dialect/core/priorities.h"

namespace muster::dialect {

Priorities::Priorities()
    : classes_{{"system-cluster-critical", {.value = kCriticalPriority}},
               {"system-node-critical", {.value = kCriticalPriority + 1000}}} {}

void Priorities::set(const Symbol& name, const std::optional<PriorityClass>& priorityClass) {
  const PriorityClass* known = find(name);
  if (known != nullptr ? *known == priorityClass : !priorityClass) return;
  changed_ = true;
  classes_.erase(name);
  if (priorityClass) classes_.emplace(name, *priorityClass);
  // Of several defaults, Kubernetes takes the lowest.
  default_ = nullptr;
  for (const auto& [key, candidate] : classes_) {
    if (candidate.globalDefault && (default_ == nullptr || candidate.value < default_->value)) default_ = &candidate;
  }
}

std::vector<std::string> Priorities::names() const {
  std::vector<std::string> names;
  names.reserve(classes_.size());
  for (const auto& [name, priorityClass] : classes_) names.push_back(name.str());
  return names;
}

const PriorityClass* Priorities::find(const Symbol& name) const {
  if (name.empty()) return nullptr;
  const auto found = classes_.find(name);
  return found == classes_.end() ? nullptr : &found->second;
}

PriorityClass Priorities::of(const PodSpec& pod) const {
  const PriorityClass* named = find(pod.priorityClassName);
  if (named == nullptr && !pod.priority) named = default_;
  const PriorityClass stated = named != nullptr ? *named : PriorityClass();
  return {.value = pod.priority.value_or(stated.value), .mayPreempt = pod.mayPreempt.value_or(stated.mayPreempt)};
}

}  // namespace muster::dialect
