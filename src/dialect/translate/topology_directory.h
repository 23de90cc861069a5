#pragma once

#include <map>
#include <string_view>

#include "dialect/group.h"
#include "dialect/topology.h"
#include "dialect/volcano/hyper_node.h"

namespace muster::dialect {

// Every dialect's objects that say how nodes are connected.
class TopologyDirectory {
 public:
  // This throws InputError.
  void set(Dialect dialect, const Symbol& name, const manifest::Value& object);
  void remove(Dialect dialect, const Symbol& name);
  bool changed() const { return changed_ || labelsChanged_; }
  // Until the next commit, the labels that addLabels() gives may be out of date.
  bool labelsChanged() const { return labelsChanged_; }
  // Call this after changes, before the two below.
  void commit();

  // Some dialects' levels are no labels of the node's own.
  void addLabels(model::Node& node) const { hyperNodes_.addLabels(node); }
  // This throws InputError, naming what does not exist.
  model::TopologyConstraint resolve(const TopologyRequest& request) const;

 private:
  const Topology& topologyFor(const TopologyRequest& request) const;

  std::map<Symbol, Topology> kai_;
  std::map<Symbol, Topology> kueue_;
  volcano::HyperNodeTree hyperNodes_;
  bool changed_ = false;
  bool labelsChanged_ = false;
};

}  // namespace muster::dialect
