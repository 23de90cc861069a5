#pragma once

#include <algorithm>

#include "engine/fit/nodes.h"

namespace muster::engine {

// Keeps node ids ascending in short runs, so that a change costs no more in a long list than in a short one.
class NodeList {
 public:
  NodeList() = default;
  explicit NodeList(NodeId only) : lowest_(only), size_(1) {}

  size_t size() const { return size_; }
  NodeId lowest() const { return lowest_; }

  NodeId operator[](size_t rank) const {
    if (rank-- == 0) return lowest_;
    auto run = runs_.begin();
    for (; rank >= run->size(); ++run) rank -= run->size();
    return (*run)[rank];
  }

  // Gives the nodes to `visit`, lowest first, while it returns true. Returns whether it always did.
  template <typename Visit>
  bool forEach(Visit visit) const {
    if (size_ > 0 && !visit(lowest_)) return false;
    return std::ranges::all_of(runs_, [&](const Run& run) { return std::ranges::all_of(run, visit); });
  }

  void insert(NodeId node) {
    if (size_++ == 0 || node < lowest_) std::swap(node, lowest_);
    if (size_ == 1) return;
    if (runs_.empty()) runs_.emplace_back();
    const auto run = runFor(node);
    run->insert(std::ranges::lower_bound(*run, node), node);
    if (run->size() < kLongestRun) return;
    Run upper(run->begin() + kLongestRun / 2, run->end());
    run->resize(kLongestRun / 2);
    runs_.insert(run + 1, std::move(upper));
  }

  void erase(NodeId node) {
    if (--size_ == 0) return;
    auto run = runs_.begin();
    if (node == lowest_) {
      lowest_ = run->front();
      run->erase(run->begin());
    } else {
      run = runFor(node);
      run->erase(std::ranges::lower_bound(*run, node));
    }
    if (run->empty()) runs_.erase(run);
  }

 private:
  using Run = std::vector<NodeId>;
  static constexpr size_t kLongestRun = 512;

  std::vector<Run>::iterator runFor(NodeId node) {
    return std::partition_point(runs_.begin(), runs_.end() - 1, [&](const Run& run) { return run.back() < node; });
  }

  // The lowest is kept apart from the runs, since it is read the most and is often alone.
  NodeId lowest_ = kNone;
  size_t size_ = 0;
  std::vector<Run> runs_;
};

}  // namespace muster::engine
