#include "engine/fit/pool.h"

#include <cmath>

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
  left.nodes.erase(std::ranges::lower_bound(left.nodes, node, std::greater()));
  if (!left.nodes.empty()) return;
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
  std::vector<NodeId>& alike = classes_[entry->second].nodes;
  alike.insert(std::ranges::lower_bound(alike, node, std::greater()), node);
  return entry->second;
}

int64_t Pool::slots(const Request& request, int64_t enough) {
  int64_t total = 0;
  forEachClass(request, [&](std::span<const NodeId> alike) {
    total += std::min(nodes_[alike.back()].room.slots(request), enough) * std::ssize(alike);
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

double Split::Domain::slots(const Lanes& wanted) const {
  double count = free[kPodsDim];
  for (size_t lane = 0; lane < wanted.size(); ++lane) {
    if (wanted[lane] > 0) count = std::min(count, free[lane] / static_cast<double>(wanted[lane]));
  }
  return std::floor(count + 1e-6);
}

Split::Split(Nodes& nodes, const std::vector<NodeId>& members, const Level& level)
    : nodes_(nodes), members_(members), level_(level), counted_(members.size(), {kNone, {}}) {
  for (size_t at = 0; at < members.size(); ++at) {
    const int domain = level.domainOf(members[at]);
    if (domain == kNone) continue;
    const auto [entry, added] = indexOfDomain_.try_emplace(domain, static_cast<int>(domains_.size()));
    if (added) domains_.push_back({.id = domain});
    domains_[entry->second].members.push_back(members[at]);
    counted_[at].first = entry->second;
  }
}

std::span<const Split::Domain> Split::domains() {
  if (domains_.empty()) return {};
  follower_.catchUp(nodes_, members_, [&](size_t at) {
    auto& [index, before] = counted_[at];
    if (index == kNone) return;
    const Lanes now = nodes_[members_[at]].room.lanes();
    for (size_t lane = 0; lane < now.size(); ++lane)
      domains_[index].free[lane] += static_cast<double>(now[lane] - before[lane]);
    before = now;
  });
  return domains_;
}

const Split::Domain* Split::find(int domain) const {
  const auto found = indexOfDomain_.find(domain);
  return found == indexOfDomain_.end() ? nullptr : &domains_[found->second];
}

Pool* Split::pool(int domain) {
  const auto found = indexOfDomain_.find(domain);
  if (found == indexOfDomain_.end()) return nullptr;
  Domain& chosen = domains_[found->second];
  if (!chosen.pool) chosen.pool = std::make_unique<Pool>(nodes_, chosen.members);
  return chosen.pool.get();
}

}  // namespace muster::engine
