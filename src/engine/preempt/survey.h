#pragma once

#include "engine/place/room_maker.h"

namespace muster::engine {

struct PricedNode {
  Loss loss;
  NodeId node;
};

// Nodes in order of what room for one more pod would cost there. Few searches read past the first ones, so the rest
// stay unsorted.
class Survey {
 public:
  explicit Survey(const Nodes& nodes) : nodes_(nodes) {}

  bool cheaper(const PricedNode& left, const PricedNode& right) const;
  void fill(std::vector<PricedNode> offers);
  // This returns null past the last one. The result lasts until the next call.
  const PricedNode* at(size_t rank);
  // Gives the first `count` nodes a new price.
  void reprice(size_t count, const std::function<Loss(NodeId)>& priceOf);

 private:
  auto dearer() const {
    return [this](const PricedNode& left, const PricedNode& right) { return cheaper(right, left); };
  }

  const Nodes& nodes_;
  std::vector<PricedNode> sorted_;
  std::vector<PricedNode> heap_;
};

}  // namespace muster::engine
