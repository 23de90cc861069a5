#pragma once

#include <memory>

#include "engine/fit/max_tree.h"
#include "engine/fit/node_list.h"

namespace muster::engine {

// Tells an index which of its nodes changed since it last asked, at a cost of the fewer of changes and nodes.
class RoomFollower {
 public:
  // Calls changed(position in members). The first call reports them all.
  template <typename Changed>
  void catchUp(const Nodes& nodes, const std::vector<NodeId>& members, Changed changed) {
    if (position_ == nodes.roomChanges().end()) return;
    seen_.resize(members.size());
    const auto check = [&](size_t at) {
      if (seen_[at] == nodes.version(members[at])) return;
      seen_[at] = nodes.version(members[at]);
      changed(at);
    };
    if (const auto recent = nodes.roomChanges().since(position_, members.size() / 2)) {
      for (const NodeId node : *recent) {
        const size_t at = positionOf(members, node);
        if (at < members.size() && members[at] == node) check(at);
      }
    } else {
      for (size_t at = members.size(); at-- > 0;) check(at);
    }
    position_ = nodes.roomChanges().end();
  }

 private:
  static size_t positionOf(const std::vector<NodeId>& members, NodeId node) {
    const auto guess = static_cast<size_t>(node - members.front());
    if (guess < members.size() && members[guess] == node) return guess;
    return std::ranges::lower_bound(members, node) - members.begin();
  }

  uint64_t position_ = 0;
  std::vector<uint32_t> seen_;
};

class Split;

// A pool is a fixed set of nodes, indexed by what is free on them. Nodes with the same room form a class.
class Pool {
 public:
  // The members ascend.
  Pool(Nodes& nodes, std::vector<NodeId> members);
  ~Pool();

  const std::vector<NodeId>& members() const { return members_; }
  bool contains(NodeId node) const { return std::ranges::binary_search(members_, node); }
  // Returns false if no member could hold the request even when empty.
  bool couldEverHold(const Request& request) const { return covers(largest_, request.lanes()); }
  // The serial is unique among all pools that this thread has made.
  uint64_t serial() const { return serial_; }

  // Gives each class with room for the request to visit(its NodeList), while that returns true.
  // No room may change meanwhile.
  template <typename Visit>
  void forEachClass(const Request& request, Visit visit) {
    if (members_.size() <= kScanLimit) {
      for (const NodeId node : members_) {
        if (nodes_[node].room.fits(request) && !visit(NodeList(node))) return;
      }
      return;
    }
    catchUp();
    tree_.forEachCovering(request.lanes(), [&](size_t slot) {
      const NodeList& alike = classes_[slot].nodes;
      return !nodes_[alike.lowest()].room.fits(request) || visit(alike);
    });
  }

  // Counts how many such pods fit, but no further than `enough`.
  int64_t slots(const Request& request, int64_t enough);
  Split& split(const Level& level);

  // Where the filter has preferences, it keeps the members here from the most preferred to the least.
  std::optional<std::vector<std::unique_ptr<Pool>>> tiers;

 private:
  struct RoomClass {
    uint64_t fingerprint = 0;
    NodeList nodes;
  };

  // Up to this size a scan beats an index.
  static constexpr size_t kScanLimit = 16;

  void catchUp();
  void leaveClass(int slot, NodeId node);
  int joinClass(NodeId node);

  Nodes& nodes_;
  std::vector<NodeId> members_;
  uint64_t serial_;
  Lanes largest_{};
  RoomFollower follower_;
  std::vector<int> classOf_;
  std::vector<RoomClass> classes_;
  std::vector<int> unusedClasses_;
  HashMap<uint64_t, int> byFingerprint_;
  MaxTree tree_;
  std::vector<std::unique_ptr<Split>> splits_;
};

}  // namespace muster::engine
