#include "control/confinement.h"

#include "dialect/core/autoscalers.h"
#include "dialect/core/fields.h"
#include "dialect/core/selector_text.h"

namespace muster::control {
namespace {

template <typename Action>
const ObjectRef& subjectOf(const Action& action) {
  if constexpr (requires { action.pod; }) {
    return action.pod;
  } else if constexpr (requires { action.workload; }) {
    return action.workload;
  } else {
    return action.object;
  }
}

template <typename... Actions>
const ObjectRef& subjectOf(const std::variant<Actions...>& action) {
  return std::visit([](const auto& each) -> const ObjectRef& { return subjectOf(each); }, action);
}

}  // namespace

Confinement::Confinement(const Options& options)
    : nodes_(dialect::decodeRequirements(dialect::parseSelectorText(options.nodeSelector))),
      namespaces_(dialect::decodeRequirements(dialect::parseSelectorText(options.namespaceSelector))) {}

// A pod can overtake its namespace, whose labels may then rule it out.
bool Confinement::selects(const Symbol& namespaceName) const {
  const auto found = selected_.find(namespaceName);
  return found != selected_.end() && found->second;
}

void Confinement::setNamespace(const Symbol& name, const model::Labels& labels) {
  if (namespaces_.empty()) return;
  const bool before = selects(name);
  selected_[name] = model::matches(namespaces_, labels);
  changed_ |= selects(name) != before;
}

void Confinement::removeNamespace(const Symbol& name) {
  const bool before = covers(name);
  selected_.erase(name);
  changed_ |= covers(name) != before;
}

bool Confinement::coversObject(const ObjectRef& object) const {
  return object.namespaceName.empty() || covers(object.namespaceName);
}

bool Confinement::permits(const Write& write) {
  if (namespaces_.empty()) return true;
  const ObjectRef& subject = subjectOf(write.action);
  if (std::holds_alternative<Resume>(write.action) && suspended_.erase(subject.uid) > 0) return true;
  if (subject.namespaceName.view() == dialect::kPlaceholderNamespace && dialect::isPlaceholderName(subject.name))
    return true;
  if (!coversObject(subject)) return false;
  if (std::holds_alternative<Suspend>(write.action)) suspended_.insert(subject.uid);
  return true;
}

bool Confinement::permits(const Report& report) const {
  if (namespaces_.empty() && nodes_.empty()) return true;
  const ObjectRef& subject = subjectOf(report);
  // The events of the brakes are about muster's own ConfigMap.
  if (subject.kind->name == "ConfigMap") return true;
  // These queues are shared with the scheduler of the rest, and muster's figures would be of its own part only.
  const bool shared = subject.kind->role == Role::Queue;
  return !shared && coversObject(subject);
}

}  // namespace muster::control
