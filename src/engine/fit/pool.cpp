#include "engine/fit/pool.h"

#include "engine/fit/split.h"

namespace muster::engine {

Pool::Pool(Nodes& nodes, std::vector<NodeId> members) : nodes_(nodes), members_(std::move(members)) {
  thread_local uint64_t made = 0;
  serial_ = ++made;
  for (const NodeId node : members_) largest_ = largerOf(largest_, nodes_[node].whole.lanes());
}

Pool::~Pool() = default;

void Pool::catchUp() {
  classOf_.resize(members_.size(), kNone);
  follower_.catchUp(nodes_, members_, [&](size_t at) {
    const NodeId node = members_[at];
    int& slot = classOf_[at];
    if (slot != kNone) {
      if (classes_[slot].fingerprint == nodes_.fingerprint(node)) return;
      leaveClass(slot, node);
    }
    slot = joinClass(node);
  });
}

void Pool::leaveClass(int slot, NodeId node) {
  RoomClass& left = classes_[slot];
  left.nodes.erase(node);
  if (left.nodes.size() > 0) return;
  byFingerprint_.erase(left.fingerprint);
  tree_.clear(slot);
  unusedClasses_.push_back(slot);
}

int Pool::joinClass(NodeId node) {
  const auto [entry, added] = byFingerprint_.try_emplace(nodes_.fingerprint(node), static_cast<int>(classes_.size()));
  if (added) {
    if (unusedClasses_.empty()) {
      classes_.emplace_back();
    } else {
      entry->second = unusedClasses_.back();
      unusedClasses_.pop_back();
    }
    classes_[entry->second].fingerprint = entry->first;
    tree_.set(entry->second, nodes_[node].room.lanes());
  }
  classes_[entry->second].nodes.insert(node);
  return entry->second;
}

int64_t Pool::slots(const Request& request, int64_t enough) {
  int64_t total = 0;
  forEachClass(request, [&](const NodeList& alike) {
    total += std::min(nodes_[alike.lowest()].room.slots(request), enough) * std::ssize(alike);
    return total < enough;
  });
  return total;
}

Split& Pool::split(const Level& level) {
  for (const auto& known : splits_) {
    if (&known->level() == &level) return *known;
  }
  return *splits_.emplace_back(std::make_unique<Split>(nodes_, members_, level));
}

}  // namespace muster::engine
