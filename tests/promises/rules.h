#pragma once

#include "promises/world.h"

// The design's rules for quota, victims and fit, written for small worlds and without the engine.
namespace muster::promises {

// GPUs by queue and flavor.
using Load = std::vector<std::array<int, 2>>;

int flavorOn(const World& world, int queue, int node);
// Names the limit that the queue, its parent or its cohort passes in that flavor. It is empty if there is none.
std::string limitPassed(const World& world, const Load& load, int queue, int flavor);
// These two look at the queue and its parent. For the second, a parent that `other` shares does not count.
bool insideGuarantee(const World& world, const Load& load, int queue, int flavor);
bool aboveGuarantee(const World& world, const Load& load, int queue, int flavor, int other);
// Names the rule by which the claimant may never evict the victim, whatever the load. It is empty if there is none.
std::string shieldAgainst(const World& world, int claimant, int victim);

struct FreeRoom {
  int gpus = 0;
  int cpus = 0;
};

// Asks whether a job could start in this room, on top of this load.
struct Trial {
  int job = 0;
  // This is by node. A node that takes no pod has none.
  std::vector<FreeRoom> room;
  Load load;
  bool withSurplus = false;
  bool onlyInsideGuarantee = false;
  // If these are given, its roles may have no other flavors.
  std::vector<int> flavors;
};

// These try every choice of flavors, and the first every placement too.
bool canStart(const World& world, Trial trial);
bool quotaAllows(const World& world, const Trial& trial);
bool fitsEmptyCluster(const World& world, int job);

}  // namespace muster::promises
