#pragma once

#include "base/hash_map.h"
#include "dialect/core/pod.h"

namespace muster::sim {

// Counts GPUs in thousandths, and stands in for the device plugin: it says which devices a pod gets.
class GpuLedger {
 public:
  struct Device {
    int index = 0;
    // The engine's number for a shared device, or -1 for one that a pod has whole.
    int sharedAs = -1;
    int users = 1;
  };
  struct NodeUse {
    model::Node node;
    int64_t capacity = 0;
    int64_t allocated = 0;
    int pods = 0;
    std::vector<Device> devices;
  };
  // What to give back.
  struct Grant {
    int64_t thousandths = 0;
    std::vector<int> devices;
  };

  void setNode(const model::Node& node);
  void removeNode(const Symbol& name);
  Grant take(const dialect::Pod& pod);
  void giveBack(const Symbol& node, const Grant& grant);

  int64_t capacity() const { return capacity_; }
  int64_t allocated() const { return allocated_; }
  // By name.
  std::vector<const NodeUse*> nodes() const;

 private:
  void change(NodeUse& use, int64_t capacity, int64_t allocated);

  // A pod may be bound to a node that is absent, whose entry then has no name.
  HashMap<Symbol, NodeUse> nodes_;
  int64_t capacity_ = 0;
  int64_t allocated_ = 0;
};

}  // namespace muster::sim
