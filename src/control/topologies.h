#pragma once

#include <map>
#include <set>

#include "control/timed_engine.h"
#include "dialect/translate/topology_directory.h"

namespace muster::control {

// This keeps the nodes, and the objects that say how they are connected.
class Topologies {
 public:
  explicit Topologies(TimedEngine& engine) : engine_(engine) {}

  // Both return whether anything changed.
  bool setNode(model::Node node);
  bool removeNode(const Symbol& name);
  // The result is null if there is none.
  const model::Node* findNode(const Symbol& name) const;
  const HashMap<Symbol, model::Node>& nodes() const { return nodes_; }
  // These go over whatever the node's object says.
  void withhold(const Symbol& name, model::Withheld why, Time until);
  void release(const Symbol& name, model::Withheld why);
  bool isWithheld(const model::Node& node, Time now) const;
  // These nodes have lost accelerators since the last call. With each goes what it had.
  std::map<Symbol, model::Amount> takeShrunk() { return std::exchange(shrunk_, {}); }
  // These nodes have gone silent, come back, been removed, or changed what they say of faults since the last call.
  std::set<Symbol> takeHealthChanges() { return std::exchange(healthChanges_, {}); }
  // These were ready, and have gone silent since the last call.
  std::vector<Symbol> takeFallen() { return std::exchange(fallen_, {}); }
  // The engine then counts so many faults against the node.
  void setFaults(const Symbol& name, int faults);
  dialect::TopologyDirectory& directory() { return directory_; }
  // This returns whether groups must look their levels up again.
  bool commit();
  bool changed() const { return directory_.changed() || withheldChanged_; }

 private:
  void tellEngine(const model::Node& node);

  TimedEngine& engine_;
  HashMap<Symbol, model::Node> nodes_;
  HashMap<Symbol, std::pair<model::Withheld, Time>> withheld_;
  std::map<Symbol, model::Amount> shrunk_;
  std::set<Symbol> healthChanges_;
  std::vector<Symbol> fallen_;
  HashMap<Symbol, int> faults_;
  dialect::TopologyDirectory directory_;
  bool withheldChanged_ = false;
};

}  // namespace muster::control
