#pragma once

#include <set>
#include <utility>

#include "base/hash_map.h"
#include "control/controller.h"

namespace muster::control {

// The controller may act on only this part of the cluster. It sees the rest, and counts what that uses.
class Confinement {
 public:
  // Throws InputError for a malformed selector.
  explicit Confinement(const Options& options);

  // A change is announced by Reconciler::peersChanged().
  bool covers(const Symbol& namespaceName) const { return namespaces_.empty() || selects(namespaceName); }
  bool covers(const model::Node& node) const { return model::matches(nodes_, node.labels); }

  void setNamespace(const Symbol& name, const model::Labels& labels);
  void removeNamespace(const Symbol& name);
  // Returns whether a namespace has come in or gone out since the last call.
  bool takeChange() { return std::exchange(changed_, false); }
  bool changed() const { return changed_; }

  // These have the last word on what leaves the controller, whichever part asked for it.
  bool permits(const Write& write);
  bool permits(const Report& report) const;

 private:
  bool selects(const Symbol& namespaceName) const;
  bool coversObject(const ObjectRef& object) const;

  model::Selector nodes_;
  model::Selector namespaces_;
  HashMap<Symbol, bool> selected_;
  bool changed_ = false;
  // The controller must resume the jobs with these uids, even if their namespace has left since it suspended them.
  std::set<std::string> suspended_;
};

}  // namespace muster::control
