#include "engine/place/pattern_cover.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "base/mix.h"

namespace muster::engine {
namespace {

constexpr double kRounding = 1e-10;
constexpr int kMostPivots = 100;
constexpr int64_t kStepsToWiden = 1'000'000;

double worthOf(const RoleWeights& weights, const RoleCounts& pods) {
  return weights[0] * pods[0] + weights[1] * pods[1] + weights[2] * pods[2];
}

RoleCounts bestBy(const RoleWeights& weights, const std::vector<RoleCounts>& patterns) {
  return std::ranges::max(patterns, {}, [&](const RoleCounts& it) { return worthOf(weights, it); });
}

RoleWeights onlyRole(size_t role, double weight = 1) {
  RoleWeights weights{};
  weights[role] = weight;
  return weights;
}

RoleCounts mostOfEach(const std::vector<RoleCounts>& patterns) {
  return {bestBy(onlyRole(0), patterns)[0], bestBy(onlyRole(1), patterns)[1], bestBy(onlyRole(2), patterns)[2]};
}

}  // namespace

RoleCounts without(RoleCounts pods, const RoleCounts& taken) {
  for (size_t role = 0; role < kMostRoles; ++role) pods[role] = std::max(pods[role] - taken[role], 0);
  return pods;
}

Outcome PatternCover::solve(const RoleCounts& wanted) {
  for (size_t role = bounds_.size(); role < kMostRoles; ++role)
    bounds_.push_back(onlyRole(role, 1 / std::max<double>(heldAtBest(onlyRole(role))[role], 0.5)));
  const auto refutes = [&](const RoleWeights& bound) { return worthOf(bound, wanted) > 1 + kRounding; };
  if (std::ranges::any_of(bounds_, refutes)) return Outcome::NoRoom;
  const std::array<Blend, kMostRoles> blends = relax(wanted);
  if (refutes(prices_)) {
    bounds_.push_back(prices_);
    return Outcome::NoRoom;
  }

  const double spare = 1 + kRounding - worthOf(prices_, wanted);
  choices_.clear();
  std::vector<size_t> undecided;
  for (const LikeNodes& like : classes_) {
    std::vector<RoleCounts>& patterns = choices_.emplace_back(like.patterns);
    std::ranges::stable_sort(patterns, std::greater(), [&](const RoleCounts& it) { return worthOf(prices_, it); });
    const double least = worthOf(prices_, patterns.front()) - spare;
    std::erase_if(patterns, [&](const RoleCounts& it) { return worthOf(prices_, it) < least; });
    if (patterns.size() > 1) undecided.push_back(choices_.size() - 1);
  }
  round(blends);

  searched_.clear();
  const int64_t stopAt = steps_ - kStepsToWiden;
  for (size_t open = 1; steps_ > stopAt; open += 1 + open / 2) {
    const size_t first = layers_.size() - std::min(open, layers_.size());
    const Outcome outcome = searchFrom(first, wanted, stopAt);
    if (outcome == Outcome::Placed || (outcome == Outcome::NoRoom && first == 0)) return outcome;
  }
  searched_.clear();
  if (!undecided.empty())
    narrowToBand(wanted, std::ranges::max(undecided, {}, [&](size_t it) { return classes_[it].nodes.size(); }));
  return searchFrom(0, wanted, undecided.size() > 1 ? 0 : std::numeric_limits<int64_t>::min());
}

std::map<NodeId, RoleCounts> PatternCover::fillings() const {
  std::map<NodeId, RoleCounts> byNode;
  for (const CoverLayer& layer : layers_) byNode[layer.node] = layer.pods;
  return byNode;
}

RoleCounts PatternCover::heldAtBest(const RoleWeights& weights) const {
  RoleCounts total{};
  for (const LikeNodes& like : classes_) {
    const RoleCounts best = bestBy(weights, like.patterns);
    for (size_t role = 0; role < kMostRoles; ++role) total[role] += best[role] * static_cast<int>(like.nodes.size());
  }
  return total;
}

// Finds the smallest part of the nodes that would hold the pods if nodes could be divided. This is the revised simplex
// method with a row for each role, and with columns that heldAtBest generates.
std::array<PatternCover::Blend, kMostRoles> PatternCover::relax(const RoleCounts& wanted) {
  std::array<RoleWeights, kMostRoles> inverse{bounds_[0], bounds_[1], bounds_[2]};
  std::array<Blend, kMostRoles> blends{};
  for (size_t row = 0; row < kMostRoles; ++row) blends[row].weights = inverse[row];
  for (int pivots = 0;; ++pivots) {
    for (size_t at = 0; at < kMostRoles; ++at) {
      blends[at].part = worthOf(inverse[at], wanted);
      prices_[at] = std::max(inverse[0][at] + inverse[1][at] + inverse[2][at], 0.0);
    }
    RoleCounts column = heldAtBest(prices_);
    const double worth = worthOf(prices_, column);
    if (worth <= 1 + kRounding || pivots == kMostPivots) {
      for (double& price : prices_) price /= std::max(worth, 1.0);
      return blends;
    }
    for (size_t role = 0; role < kMostRoles; ++role) column[role] = prices_[role] > 0 ? column[role] : 0;
    const RoleWeights step{worthOf(inverse[0], column), worthOf(inverse[1], column), worthOf(inverse[2], column)};
    const size_t leaving = std::ranges::min({0, 1, 2}, {}, [&](int row) {
      return step[row] > kRounding ? blends[row].part / step[row] : std::numeric_limits<double>::infinity();
    });
    blends[leaving].weights = prices_;
    for (size_t role = 0; role < kMostRoles; ++role) {
      const double scaled = inverse[leaving][role] / step[leaving];
      for (size_t row = 0; row < kMostRoles; ++row) inverse[row][role] -= step[row] * scaled;
      inverse[leaving][role] = scaled;
    }
  }
}

// Gives each node the blend that keeps the running total closest to the program's. The last layers then get a few
// nodes of every class and blend, since those are what the search may have to trade.
void PatternCover::round(const std::array<Blend, kMostRoles>& blends) {
  layers_.clear();
  const double parts = blends[0].part + blends[1].part + blends[2].part;
  RoleWeights behind{};
  for (size_t index = 0; index < classes_.size(); ++index) {
    std::array<RoleCounts, kMostRoles> patterns{};
    for (size_t at = 0; at < kMostRoles; ++at) patterns[at] = bestBy(blends[at].weights, classes_[index].patterns);
    std::array<int, kMostRoles> repeats{};
    for (const NodeId node : classes_[index].nodes) {
      for (size_t role = 0; role < kMostRoles; ++role) {
        for (size_t at = 0; at < kMostRoles; ++at) behind[role] += blends[at].part / parts * patterns[at][role];
      }
      const int chosen = std::ranges::min({0, 1, 2}, {}, [&](int at) {
        const RoleCounts& pods = patterns[at];
        return std::pair(blends[at].part < kRounding,
                         std::hypot(behind[0] - pods[0], behind[1] - pods[1], behind[2] - pods[2]));
      });
      for (size_t role = 0; role < kMostRoles; ++role) behind[role] -= patterns[chosen][role];
      layers_.push_back({node, index, patterns[chosen], repeats[chosen]++});
    }
  }
  std::ranges::stable_sort(layers_, {}, [&](const CoverLayer& it) {
    return std::tuple(choices_[it.nodeClass].size() > 1, -it.repeat, choices_[it.nodeClass].size());
  });
  std::vector<RoleCounts> mostOn;
  mostOn.reserve(choices_.size());
  for (const std::vector<RoleCounts>& patterns : choices_) mostOn.push_back(mostOfEach(patterns));
  double worth = 0;
  RoleCounts most{};
  for (CoverLayer& layer : std::views::reverse(layers_)) {
    worth += worthOf(prices_, choices_[layer.nodeClass].front());
    for (size_t role = 0; role < kMostRoles; ++role) most[role] += mostOn[layer.nodeClass][role];
    layer.worth = worth;
    layer.most = most;
  }
}

// By the Steinitz lemma, the main class's nodes in any solution can be ordered so that their running total is never
// more than three nodes' worth behind its average. Searching only those orders keeps the work linear in the nodes.
void PatternCover::narrowToBand(const RoleCounts& wanted, size_t main) {
  for (size_t role = 0; role < kMostRoles; ++role) {
    const int mostOnOne = mostOfEach(choices_[main])[role];
    const auto nodes = static_cast<double>(classes_[main].nodes.size());
    const double mostOnOthers = layers_.front().most[role] - nodes * mostOnOne;
    std::vector<double> pace;
    pace.reserve(choices_.size());
    for (const auto& patterns : choices_) pace.push_back(bestBy(onlyRole(role, -1), patterns)[role]);
    pace[main] = (wanted[role] - mostOnOthers) / nodes;
    double left = wanted[role] + 3 * mostOnOne + 0.5;
    for (CoverLayer& layer : layers_) {
      layer.most[role] = static_cast<int>(std::clamp<double>(left, 0, layer.most[role]));
      left -= pace[layer.nodeClass];
    }
  }
}

// Keeps the patterns before the first layer, and tries all choices from there on, depth first.
Outcome PatternCover::searchFrom(size_t first, RoleCounts wanted, int64_t stopAt) {
  for (const CoverLayer& kept : std::span(layers_).first(first)) wanted = without(wanted, kept.pods);
  // For each open layer, the path has the pods that are left for it and its next choice.
  std::vector<std::pair<RoleCounts, size_t>> path;
  for (RoleCounts left = wanted; left != RoleCounts{};) {
    if (--steps_ <= stopAt) return Outcome::OutOfSteps;
    const size_t at = first + path.size();
    if (at < layers_.size() && without(left, layers_[at].most) == RoleCounts{} &&
        worthOf(prices_, left) <= layers_[at].worth + kRounding) {
      int& lowest = searched_.try_emplace(mix(at, left[0], left[1]), left[2] + 1).first->second;
      if (left[2] < lowest) path.emplace_back(left, 0);
      lowest = std::min(lowest, left[2]);
    }
    while (!path.empty() && path.back().second == choices_[layers_[first + path.size() - 1].nodeClass].size())
      path.pop_back();
    if (path.empty()) return Outcome::NoRoom;
    CoverLayer& layer = layers_[first + path.size() - 1];
    layer.pods = choices_[layer.nodeClass][path.back().second++];
    left = without(path.back().first, layer.pods);
  }
  return Outcome::Placed;
}

}  // namespace muster::engine
