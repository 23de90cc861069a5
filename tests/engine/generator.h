#pragma once

#include <random>

#include "engine/world.h"
#include "support/seeds.h"

namespace muster::test {

// Small, crowded clusters from a seed.
class Generator {
 public:
  // What the clusters may contain, drawn from the seed so that each feature also appears without the others.
  struct Features {
    bool podRules;
    bool shares;
    bool topology;
    bool subgroups;
    bool queues;
  };

  explicit Generator(unsigned seed);

  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool oneIn(int chances) { return between(1, chances) == 1; }

  model::Node node(int index);
  model::Needs needs();
  std::vector<model::Queue> queues();
  // With priority 0 unless one is given.
  model::GangId submit(World& world, int mostPods, int priority = 0, Duration runFor = kNever);

  Features features{};

 private:
  model::PodMatcher matcher();
  Symbol topologyKey() { return oneIn(2) ? "kubernetes.io/hostname" : "zone"; }
  model::TopologyConstraint topology();
  std::vector<model::Subgroup> subgroups(int pods);

  std::mt19937 random_;
  int gangsMade_ = 0;
};

}  // namespace muster::test
