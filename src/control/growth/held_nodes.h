#pragma once

#include <map>
#include <set>
#include <vector>

#include "control/outbox.h"
#include "control/topologies.h"

namespace muster::control {

// A node on which room is held looks idle to an autoscaler. This annotates it for as long as the hold lasts.
class HeldNodes {
 public:
  HeldNodes(Outbox& outbox, const Topologies& nodes) : outbox_(outbox), nodes_(nodes) {}

  void observe(const Symbol& name, const manifest::Value& node);
  bool any() const { return !marked_.empty(); }
  void update(const std::vector<Symbol>& held);

 private:
  void annotate(const Symbol& name, manifest::Value annotations);

  Outbox& outbox_;
  const Topologies& nodes_;
  // These two have the annotations of the nodes that muster has marked, and of the others that have any of the same.
  std::map<Symbol, manifest::Value> marked_;
  std::map<Symbol, manifest::Value> keptByOthers_;
  std::set<Symbol> heldBefore_;
  // A node whose write was refused stays here until it changes.
  std::set<Symbol> written_;
};

}  // namespace muster::control
