#pragma once

#include "base/hash_map.h"
#include "dialect/core/pod.h"

namespace muster::sim {

// Counts GPUs and TPU chips in thousandths, and stands in for the device plugin: it says which devices a pod gets.
class GpuLedger {
 public:
  struct Device {
    int index = 0;
    // The engine's number for a shared device, or -1 for one that a pod has whole.
    int sharedAs = -1;
    int users = 1;
  };
  struct Count {
    int64_t capacity = 0;
    int64_t allocated = 0;

    double share() const { return capacity == 0 ? 0 : static_cast<double>(allocated) / static_cast<double>(capacity); }
  };
  struct NodeUse {
    model::Node node;
    Count gpus;
    Count tpus;
    // The GPUs in its ResourceSlices.
    int64_t claimable = 0;
    int pods = 0;
    std::vector<Device> devices;
  };
  // What to give back.
  struct Grant {
    int32_t thousandths = 0;
    int32_t tpus = 0;
    std::vector<int> devices;
  };

  void setNode(const model::Node& node);
  void removeNode(const Symbol& name);
  // A null slice removes it.
  void setSlice(const std::string& name, const manifest::Value& slice);
  // `shared` is as in Bind::gpus.
  Grant take(const Symbol& node, const model::Needs& needs, const std::vector<int>& shared);
  void addClaimed(const Symbol& node, int64_t gpus, Grant& grant);
  void giveBack(const Symbol& node, const Grant& grant);

  const Count& gpus() const { return gpus_; }
  const Count& tpus() const { return tpus_; }
  // By name.
  std::vector<const NodeUse*> nodes() const;

 private:
  void recount(NodeUse& use, int64_t moreGpus = 0, int64_t moreTpus = 0);

  // A pod may be bound to a node that is absent, whose entry then has no name.
  HashMap<Symbol, NodeUse> nodes_;
  // Each slice's node, and how many GPUs it has.
  TextMap<std::pair<Symbol, int64_t>> slices_;
  Count gpus_;
  Count tpus_;
};

}  // namespace muster::sim
