#pragma once

#include <span>

#include "live_differential/patterns.h"
#include "live_differential/random_cluster.h"

namespace muster::test {

// A feature's name, and the pattern of a pod that uses it. The pod that it is compared with has the same pattern
// without what stands between two % signs, or else no pattern at all.
using Features = std::span<const std::pair<std::string_view, std::string_view>>;

// A cluster whose pods have objects of their own, such as claims. Each pattern is a list of objects. In it, @ is the
// name of the pod or item that they are made for, and ^ its node. One without a kind is merged into the pod.
struct Recipe {
  const Patterns::Parts& parts;
  std::string_view once;
  std::string_view node;
  // In turn, for the bound pods named holder-0, holder-1 and so on.
  std::span<const std::string_view> holdings;
  // No two holders of one of these holdings share a node, since no two claims may have one device.
  std::vector<size_t> exclusiveHoldings;
  // One probe of each feature also has a feature of the other list.
  Features features;
  Features otherFeatures;

  RandomCluster generate(unsigned seed) const;
  std::vector<std::string> featureNames() const;
};

Recipe attachmentRecipe();
Recipe newerDevicesRecipe();

}  // namespace muster::test
