#pragma once

#include <vector>

#include "sim/autoscaler/provisioner.h"

namespace muster::sim {

// GKE's label for the nodes that it made for a request.
inline constexpr std::string_view kNodeRequestLabel = "autoscaling.gke.io/provisioning-request";

// First fit: onto the nodes that were offered, and then onto those that pools could gain.
class Provisioner::Packing {
 public:
  enum class Growth : uint8_t { None, ForPods, ForRequest, FromEmpty };

  Packing(Provisioner& owner, Growth growth);

  static void addUse(model::Resources& used, const model::Needs& needs, int64_t count);

  // The nodes of one request, or with no id those of none.
  void offerNodesOf(std::string_view requestId);
  // Whether every pod found room.
  bool place(const std::vector<Demand>& demands);
  bool needsNodes() const;
  void addNodes(std::string_view requestId);
  void keepNodesInUse();

 private:
  struct Bin {
    const model::Node* node = nullptr;
    model::Resources used;
    bool chosen = false;
  };

  // Returns how many are left.
  int64_t fill(const model::Needs& needs, int64_t count, size_t from);

  Provisioner& owner_;
  std::vector<Bin> bins_;
  // For each pool.
  std::vector<std::vector<int>> vacant_;
  std::vector<int64_t> gained_;
};

}  // namespace muster::sim
