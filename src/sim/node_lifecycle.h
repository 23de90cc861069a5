#pragma once

#include <map>
#include <set>

#include "base/deadlines.h"
#include "sim/workloads.h"

namespace muster::sim {

// Stands in for the two controllers that taint a node which does not answer, and delete the pods that a NoExecute
// taint has outlasted.
class NodeLifecycle final : public StandIn {
 public:
  // A cluster's own nodes have the taints that they should have.
  NodeLifecycle(Cluster& cluster, Workloads& workloads, bool addsTaints)
      : cluster_(cluster), workloads_(workloads), addsTaints_(addsTaints) {}

  static bool concerns(const model::Node& node);

  void observe(StoredObject& /*object*/) override {}
  void nodeChanged(const Symbol& name, const model::Node* node) override;
  void podChanged(const SimPod& pod) override;
  void settle() override;

  // muster acts a moment before Kubernetes does. So call this once the controller is at rest. It returns whether it
  // deleted any pod.
  bool deleteDuePods();
  Time nextDeletion() const { return due_.next(); }

 private:
  struct KnownNode {
    model::Node node;
    // Each NoExecute taint came then.
    std::map<Symbol, Time> taintedAt;
    std::set<size_t> pods;
  };

  void completeTaints(KnownNode& known);
  Time deletionOf(const SimPod& pod) const;

  Cluster& cluster_;
  Workloads& workloads_;
  bool addsTaints_;
  HashMap<Symbol, KnownNode> nodes_;
  std::set<Symbol> silent_;
  std::set<Symbol> changed_;
  // These are the serials of pods.
  Deadlines<size_t> due_;
};

}  // namespace muster::sim
