#pragma once

#include <algorithm>
#include <functional>

#include "engine/fit/nodes.h"

namespace muster::engine {

// Node ids, descending, with spare room at both ends: nodes fill in order, so they leave one end and join the other.
class NodeList {
 public:
  std::span<const NodeId> view() const { return std::span(store_).subspan(first_); }

  void insert(NodeId node) {
    const auto [before, after] = around(node);
    if (after <= before) {
      store_.insert(store_.end() - after, node);
      return;
    }
    if (first_ == 0) store_.insert(store_.begin(), first_ = before + after, kNone);
    const auto start = store_.begin() + first_--;
    *std::copy(start, start + before, start - 1) = node;
  }

  void erase(NodeId node) {
    const auto [before, after] = around(node);
    if (after <= before + 1) {
      store_.erase(store_.end() - after);
    } else {
      const auto start = store_.begin() + first_++;
      std::copy_backward(start, start + before, start + before + 1);
    }
    if (first_ > 4 * (before + after)) store_.erase(store_.begin(), store_.begin() + std::exchange(first_, 0));
  }

 private:
  // How many are larger than the node, and how many are not.
  std::pair<ptrdiff_t, ptrdiff_t> around(NodeId node) const {
    const std::span<const NodeId> all = view();
    const ptrdiff_t before = std::ranges::lower_bound(all, node, std::greater()) - all.begin();
    return {before, std::ssize(all) - before};
  }

  std::vector<NodeId> store_;
  ptrdiff_t first_ = 0;
};

}  // namespace muster::engine
