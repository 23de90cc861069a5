#pragma once

#include <map>
#include <set>
#include <string>

#include "sim/stand_in.h"
#include "sim/workloads.h"

namespace muster::sim {

// Stands in for the DaemonSet controller: each node that suits a DaemonSet gets one of its pods.
class DaemonSets final : public StandIn {
 public:
  // It takes only the DaemonSets with these keys.
  DaemonSets(std::set<std::string> keys, Cluster& cluster, Workloads& workloads)
      : keys_(std::move(keys)), cluster_(cluster), workloads_(workloads) {}

  void observe(StoredObject& /*object*/) override {}
  void observeUnlisted(const manifest::Value& object) override;
  void nodeChanged(const Symbol& name, const model::Node* node) override;
  void settle() override;

 private:
  struct DaemonSet {
    PodPlan pod;
    // These are by node.
    std::map<Symbol, std::string> pods;
    size_t namesUsed = 0;
  };

  void addPod(DaemonSet& set, const model::Node& node);

  std::set<std::string> keys_;
  Cluster& cluster_;
  Workloads& workloads_;
  std::map<std::string, DaemonSet> sets_;
  std::map<Symbol, model::Node> nodes_;
  std::set<Symbol> changedNodes_;
};

}  // namespace muster::sim
