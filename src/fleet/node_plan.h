#pragma once

#include <string>
#include <vector>

#include "fleet/fleet.h"
#include "fleet/node_maker.h"

namespace muster::fleet {

// The writes that take a cluster's nodes to those of a spec. Making a plan changes nothing.
class NodePlan {
 public:
  // Refuses a cluster with real nodes unless the spec allows it, and a name that another's node has taken.
  NodePlan(kube::Client& client, const Spec& spec);

  NodeChanges changes() const;
  // Asks the server whether it would take the first new node.
  void rehearse() const;
  void carryOut() const;

 private:
  void planUpdate(const manifest::Value& wanted, const manifest::Value& existing);

  kube::Client& client_;
  const Spec& spec_;
  std::optional<NodeMaker> maker_;
  std::vector<int> missing_;
  std::vector<kube::Request> updates_;
  int updated_ = 0;
  std::vector<manifest::Value> surplus_;
};

// Deletes the nodes whose metadata this is, with their leases.
void removeNodes(kube::Client& client, const std::vector<manifest::Value>& metadata);

}  // namespace muster::fleet
