#pragma once

#include "engine/fit/pod_rules.h"

namespace muster::engine {

// Tracks how many volumes each node can attach, and which of them one pod has to itself.
class Volumes {
 public:
  explicit Volumes(const Nodes& nodes) : nodes_(nodes) {}

  // The limits are by driver. A driver that is not listed has no limit there.
  void setLimits(const Symbol& node, model::Resources limits);
  // The volumes must stay in place while they are counted.
  void count(const std::vector<model::Volume>& volumes, NodeId node, int sign);
  Refusal check(const std::vector<model::Volume>& volumes, NodeId node) const;

 private:
  const Nodes& nodes_;
  HashMap<Symbol, model::Resources> limits_;
  HashMap<NodeId, std::vector<const model::Volume*>> mounted_;
  HashMap<Symbol, int> exclusiveUsers_;
};

}  // namespace muster::engine
