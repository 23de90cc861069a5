#pragma once

#include "sim/scenario.h"

// The nodes that --nodes and traces add.
namespace muster::sim {

// With the labels that a kubelet would set.
model::Node makeNode(const std::string& name, model::Resources allocatable);

class NodeGroup {
 public:
  // Takes COUNT:cpu=64,nvidia.com/gpu=8,label:KEY=VALUE,taint:KEY=VALUE:EFFECT. Throws InputError.
  explicit NodeGroup(std::string_view text);

  size_t count() const { return count_; }
  model::Node nodeNamed(const std::string& name) const;

 private:
  size_t count_ = 0;
  model::Node model_;
};

}  // namespace muster::sim
