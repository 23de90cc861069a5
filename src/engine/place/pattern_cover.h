#pragma once

#include <array>
#include <map>

#include "engine/place/search_state.h"

namespace muster::engine {

inline constexpr size_t kMostRoles = 3;
using RoleCounts = std::array<int, kMostRoles>;
using RoleWeights = std::array<double, kMostRoles>;

// Subtracts role by role, and stops at zero.
RoleCounts without(RoleCounts pods, const RoleCounts& taken);

// Each of these nodes can hold any one of the patterns, or any part of it.
struct LikeNodes {
  std::vector<RoleCounts> patterns;
  std::vector<NodeId> nodes;
};

// Chooses a pattern for each node so that together they hold the wanted pods. A linear program either proves that
// impossible or gives a mix of patterns that is off by a few pods. An exact search then chooses anew for the last few
// nodes, and for ever more of them until it succeeds.
class PatternCover {
 public:
  // The search spends the steps. It runs out only if several classes have a choice of patterns.
  PatternCover(std::span<const LikeNodes> classes, int64_t& steps) : classes_(classes), steps_(steps) {}

  Outcome solve(const RoleCounts& wanted);
  // These are valid after Placed, and may hold more than was wanted.
  std::map<NodeId, RoleCounts> fillings() const;

 private:
  // This part of all nodes takes the patterns that are worth most by these weights.
  struct Blend {
    RoleWeights weights;
    double part;
  };
  struct CoverLayer {
    NodeId node;
    size_t nodeClass;
    RoleCounts pods;
    // This many earlier nodes of its class got the same blend.
    int repeat;
    // Pods that are left for this node and the later ones can fit only within these bounds.
    double worth = 0;
    RoleCounts most{};
  };

  RoleCounts heldAtBest(const RoleWeights& weights) const;
  std::array<Blend, kMostRoles> relax(const RoleCounts& wanted);
  void round(const std::array<Blend, kMostRoles>& blends);
  void narrowToBand(const RoleCounts& wanted, size_t main);
  Outcome searchFrom(size_t first, RoleCounts wanted, int64_t stopAt);

  std::span<const LikeNodes> classes_;
  int64_t& steps_;
  // By each of these weights all nodes together hold a worth of 1 at most, so they refute any counts worth more.
  std::vector<RoleWeights> bounds_;
  // These are the program's dual values, and each class's patterns that waste little enough by them.
  RoleWeights prices_{};
  std::vector<std::vector<RoleCounts>> choices_;
  std::vector<CoverLayer> layers_;
  // For a layer and the counts of two roles, this is the lowest count of the third that has been searched.
  HashMap<uint64_t, int> searched_;
};

}  // namespace muster::engine
