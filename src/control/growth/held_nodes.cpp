#include "control/growth/held_nodes.h"

#include "dialect/core/autoscalers.h"

namespace muster::control {

using manifest::Value;

void HeldNodes::observe(const Symbol& name, const Value& node) {
  static const Value kAllAnnotations = dialect::annotationsToHold({});
  marked_.erase(name);
  keptByOthers_.erase(name);
  written_.erase(name);
  Value own;
  for (const auto& [key, ignored] : kAllAnnotations.members()) {
    if (const Value& value = node["metadata"]["annotations"][key]; !value.isNull()) own.at(key) = value;
  }
  if (!own.isNull()) (own[dialect::kHeldAnnotation].isNull() ? keptByOthers_ : marked_)[name] = own;
}

void HeldNodes::annotate(const Symbol& name, Value annotations) {
  if (!written_.insert(name).second) return;
  Value patch;
  patch.at("metadata").at("annotations") = std::move(annotations);
  outbox_.send(Patch{{&kindFor(Role::Node), {}, name.str()}, std::move(patch)});
}

void HeldNodes::update(const std::vector<Symbol>& held) {
  std::erase_if(marked_, [&](const auto& entry) {
    const model::Node* node = nodes_.findNode(entry.first);
    return node == nullptr || node->outside;
  });
  // Most holds end within a moment, as the real pods come.
  const std::set<Symbol> before = std::exchange(heldBefore_, {held.begin(), held.end()});
  for (const Symbol& name : held) {
    if (marked_.contains(name) || !before.contains(name)) continue;
    const auto kept = keptByOthers_.find(name);
    annotate(name, dialect::annotationsToHold(kept == keptByOthers_.end() ? Value() : kept->second));
  }
  for (const auto& [name, annotations] : marked_) {
    if (!heldBefore_.contains(name)) annotate(name, dialect::annotationsToRelease(annotations));
  }
}

}  // namespace muster::control
