#pragma once

#include <map>

#include "control/timed_engine.h"
#include "dialect/group.h"
#include "dialect/topology.h"
#include "dialect/volcano/hyper_node.h"

namespace muster::control {

// The nodes, and the objects that say how they are connected.
class Topologies {
 public:
  explicit Topologies(TimedEngine& engine) : engine_(engine) {}

  // Both return whether anything changed.
  bool setNode(model::Node node);
  bool removeNode(const Symbol& name);
  // Null if there is none.
  const model::Node* findNode(const Symbol& name) const;
  const HashMap<Symbol, model::Node>& nodes() const { return nodes_; }
  // These go over whatever the node's object says.
  void withhold(const Symbol& name, model::Withheld why, Time until);
  void release(const Symbol& name, model::Withheld why);
  bool isWithheld(const model::Node& node, Time now) const;
  // The nodes that have lost accelerators since the last call, with what they had.
  std::map<Symbol, model::Amount> takeShrunk() { return std::exchange(shrunk_, {}); }
  // Without a topology, it removes the name.
  void setTopology(dialect::Dialect dialect, const Symbol& name, std::optional<dialect::Topology> topology);
  // Throws InputError.
  void setHyperNode(const manifest::Value& object);
  void removeHyperNode(std::string_view name);
  // Returns whether groups must look their levels up again.
  bool commit();
  bool changed() const { return changed_ || hyperNodesChanged_ || withheldChanged_; }

  // Throws InputError, naming what does not exist.
  model::TopologyConstraint resolve(const dialect::TopologyRequest& request) const;

 private:
  void tellEngine(const model::Node& node);
  const dialect::Topology& topologyFor(const dialect::TopologyRequest& request) const;

  TimedEngine& engine_;
  HashMap<Symbol, model::Node> nodes_;
  HashMap<Symbol, std::pair<model::Withheld, Time>> withheld_;
  std::map<Symbol, model::Amount> shrunk_;
  std::map<Symbol, dialect::Topology> kai_;
  std::map<Symbol, dialect::Topology> kueue_;
  dialect::volcano::HyperNodeTree hyperNodes_;
  bool changed_ = false;
  bool hyperNodesChanged_ = false;
  bool withheldChanged_ = false;
};

}  // namespace muster::control
