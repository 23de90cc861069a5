#include "dialect/core/priorities.h"

#include <algorithm>

#include "dialect/core/fields.h"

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

void Priorities::setQuota(const Symbol& namespaceName, std::string_view name, const manifest::Value& quota) {
  manifest::Value terms = manifest::Value::array();
  for (const manifest::Value& scope : quota["spec"]["scopeSelector"]["matchExpressions"].items()) {
    if (scope["scopeName"].text() != "PriorityClass") continue;
    terms.push(
        manifest::Value::object({{"key", "class"}, {"operator", scope["operator"]}, {"values", scope["values"]}}));
  }
  const std::pair key(namespaceName, std::string(name));
  if (terms.items().empty() && !scopes_.contains(key)) return;
  const auto rationed = [this] {
    std::vector<std::string> all = names();
    std::erase_if(all, [this](const std::string& it) { return !isRationed(it); });
    return all;
  };
  const std::vector<std::string> before = rationed();
  scopes_.erase(key);
  if (!terms.items().empty()) scopes_.emplace(key, decodeRequirements(terms));
  changed_ |= rationed() != before;
}

bool Priorities::isRationed(const Symbol& name) const {
  const auto covers = [&](const auto& entry) { return model::matches(entry.second, {{"class", name}}); };
  return name.view().starts_with("system-") || std::ranges::any_of(scopes_, covers);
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
