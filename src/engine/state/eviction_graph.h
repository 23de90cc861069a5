#pragma once

#include <set>

#include "engine/state/records.h"

namespace muster::engine {

// Records who has evicted whom, by the gangs' keys. A gang does not evict one that has evicted it, directly or not, so
// no cycle forms. An eviction is forgotten after a day, but a workload keeps its own until forget().
class EvictionGraph {
 public:
  // Says which edges bind a claimant. An edge is recent until a pod ends by itself or a node changes.
  enum class Lookback { RecentEvictions, RecentEvictionsAndRecalls, Evictions, All };

  explicit EvictionGraph(const Time& now) : now_(now) {}

  void add(std::string_view victim, std::string_view claimant, Time at, bool lasting = false);
  // A start, or an eviction of this batch, was taken back.
  void addRecall(std::string_view victim, std::string_view claimant) { link(victim, claimant, now_, true); }
  void takeBack(std::string_view victim, std::string_view claimant);
  void unshield(std::string_view claimant) { vertices_[std::string(claimant)].shieldedUntil = 0; }
  void forget(std::string_view victim) { vertices_.erase(std::string(victim)); }
  void noteOutsideChange() { ++epoch_; }

  // The oldest comes first.
  std::vector<std::string> evictorsOf(std::string_view victim) const;
  std::set<std::string_view> ancestorsOf(std::string_view victim, Lookback lookback) const;
  // This is 0 for a gang that was never a victim, and equal for those with the same evictors.
  uint64_t fingerprintOf(std::string_view victim) const;
  // Shares move while victims leave and come back, which must not cost the claimant its room until then.
  Time shieldOf(std::string_view claimant) const { return find(claimant).shieldedUntil; }

 private:
  struct Edge {
    std::string claimant;
    Time at = 0;
    uint64_t epoch = 0;
    bool recall = false;
  };
  struct Vertex {
    std::vector<Edge> edges;
    Time shieldedUntil = 0;
    bool lasting = false;
  };

  const Vertex& find(std::string_view key) const;
  Vertex& link(std::string_view victim, std::string_view claimant, Time at, bool recall);

  const Time& now_;
  TextMap<Vertex> vertices_;
  uint64_t epoch_ = 0;
  size_t sweepAtSize_ = 0;
};

}  // namespace muster::engine
