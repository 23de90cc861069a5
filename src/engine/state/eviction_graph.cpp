#include "engine/state/eviction_graph.h"

#include "base/mix.h"

namespace muster::engine {
namespace {

constexpr Duration kEdgeLasts = 24 * kHour;
constexpr Duration kShieldAfterEvicting = 5 * kMinute;
constexpr size_t kMostEdges = 1000;

}  // namespace

const EvictionGraph::Vertex& EvictionGraph::find(std::string_view key) const {
  static const Vertex none;
  const auto found = vertices_.empty() ? vertices_.end() : vertices_.find(key);
  return found == vertices_.end() ? none : found->second;
}

EvictionGraph::Vertex& EvictionGraph::link(std::string_view victim, std::string_view claimant, Time at, bool recall) {
  if (vertices_.size() > sweepAtSize_) {
    boost::unordered::erase_if(vertices_, [&](const auto& entry) {
      const Vertex& it = entry.second;
      return !it.lasting && (it.edges.empty() ? it.shieldedUntil : it.edges.back().at) + kEdgeLasts < now_;
    });
    sweepAtSize_ = 2 * vertices_.size();
  }
  Vertex& vertex = vertices_[std::string(victim)];
  std::erase_if(vertex.edges, [&](const Edge& it) {
    return it.claimant == claimant ? it.recall || !recall : it.recall && it.epoch != epoch_;
  });
  if (vertex.edges.size() == kMostEdges) vertex.edges.erase(vertex.edges.begin());
  vertex.edges.push_back({std::string(claimant), at, epoch_, recall});
  return vertex;
}

void EvictionGraph::add(std::string_view victim, std::string_view claimant, Time at, bool lasting) {
  link(victim, claimant, at, false).lasting |= lasting;
  Time& shield = vertices_[std::string(claimant)].shieldedUntil;
  shield = std::max(shield, at + kShieldAfterEvicting);
}

void EvictionGraph::takeBack(std::string_view victim, std::string_view claimant) {
  for (Edge& edge : vertices_[std::string(victim)].edges) edge.recall |= edge.claimant == claimant;
}

std::vector<std::string> EvictionGraph::evictorsOf(std::string_view victim) const {
  std::vector<std::string> keys;
  for (const Edge& edge : find(victim).edges) {
    if (!edge.recall) keys.push_back(edge.claimant);
  }
  return keys;
}

std::set<std::string_view> EvictionGraph::ancestorsOf(std::string_view victim, Lookback lookback) const {
  const bool withRecalls = lookback == Lookback::RecentEvictionsAndRecalls || lookback == Lookback::All;
  std::set<std::string_view> keys;
  for (std::vector unread{victim}; !unread.empty();) {
    const Vertex& vertex = find(unread.back());
    unread.pop_back();
    for (const auto& [claimant, at, epoch, recall] : vertex.edges) {
      const bool stands = lookback >= Lookback::Evictions && (vertex.lasting || at + kEdgeLasts >= now_);
      const bool binds = recall ? withRecalls && epoch == epoch_ : stands || epoch == epoch_;
      if (binds && keys.insert(claimant).second) unread.emplace_back(claimant);
    }
  }
  return keys;
}

uint64_t EvictionGraph::fingerprintOf(std::string_view victim) const {
  uint64_t hash = 0;
  for (const Edge& edge : find(victim).edges) hash = mix(hash, TextHash()(edge.claimant), edge.epoch, edge.recall);
  return hash;
}

}  // namespace muster::engine
