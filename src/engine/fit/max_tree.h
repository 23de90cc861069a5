#pragma once

#include <algorithm>
#include <limits>

#include "engine/fit/room.h"

namespace muster::engine {

inline bool covers(const Lanes& have, const Lanes& wanted) {
  for (size_t lane = 0; lane < have.size(); ++lane) {
    if (have[lane] < wanted[lane]) return false;
  }
  return true;
}

inline Lanes largerOf(Lanes left, const Lanes& right) {
  for (size_t lane = 0; lane < left.size(); ++lane) left[lane] = std::max(left[lane], right[lane]);
  return left;
}

// Finds the slots whose lanes all reach a bound. Each inner node holds the maxima beneath it.
class MaxTree {
 public:
  void set(size_t slot, const Lanes& lanes) {
    while (slot >= width()) widen();
    size_t at = width() + slot;
    nodes_[at] = lanes;
    for (at /= 2; at >= 1; at /= 2) {
      const Lanes merged = largerOf(nodes_[2 * at], nodes_[2 * at + 1]);
      if (merged == nodes_[at]) break;
      nodes_[at] = merged;
    }
  }
  void clear(size_t slot) { set(slot, kEmpty); }

  // Goes on while visit(slot) returns true.
  template <typename Visit>
  void forEachCovering(const Lanes& wanted, Visit visit) const {
    if (nodes_.empty()) return;
    for (size_t at = 1; at != 0;) {
      if (covers(nodes_[at], wanted)) {
        if (at < width()) {
          at *= 2;
          continue;
        }
        if (!visit(at - width())) return;
      }
      while (at % 2 == 1) at /= 2;
      if (at != 0) ++at;
    }
  }

 private:
  static constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  static constexpr Lanes kEmpty{kLowest, kLowest, kLowest, kLowest, kLowest};

  size_t width() const { return nodes_.size() / 2; }
  void widen() {
    const size_t old = width();
    std::vector<Lanes> wider(std::max<size_t>(4 * old, 2), kEmpty);
    std::copy(nodes_.begin() + old, nodes_.end(), wider.begin() + 2 * old);
    nodes_ = std::move(wider);
    for (size_t at = width() - 1; at >= 1; --at) nodes_[at] = largerOf(nodes_[2 * at], nodes_[2 * at + 1]);
  }

  std::vector<Lanes> nodes_;
};

}  // namespace muster::engine
