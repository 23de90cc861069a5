#pragma once

#include <functional>

#include "engine/state/records.h"

namespace muster::engine {

// A goal is what a search is to place.
struct Goal {
  enum class Aim { Minimum, OneMore, Everything };

  Aim kind = Aim::Minimum;
  // Under OneMore, this leaf is to gain a pod, with whatever else that takes.
  int leaf = kNone;
  // If this is set, pods that only have room held count as placed.
  bool withHeld = false;
};

// Follows a search through a gang's tree of minimums: what is still needed, and whether it can still be had.
class Tally {
 public:
  struct Branch {
    int parent = kNone;
    int minPods = 0;
    int minChildren = 0;
    // These count the pods beneath it that are placed, still available, and placed by this search.
    int have = 0;
    int open = 0;
    int fresh = 0;
    // The leaves that must be filled still lack this many.
    int owed = 0;
    int okChildren = 0;
    int ableChildren = 0;
    int startedChildren = 0;
    // A branch is forced if the goal names it, and mandatory if it is forced or every ancestor needs all its children.
    bool forced = false;
    bool mandatory = false;
    // No fewer new pods satisfy it.
    int cost = 0;
    // These are in the order to try them.
    std::vector<int> children;
    std::vector<int> groups;

    bool ok() const { return have >= minPods && okChildren >= minChildren; }
    bool able() const { return have + open >= minPods && ableChildren >= minChildren; }
    // A live branch must end satisfied.
    bool live() const { return forced || fresh > 0; }
  };

  void reset(const GangRecord& gang, const Demand& demand, const Goal& goal);
  const Branch& operator[](int part) const { return branches_[part]; }
  int open(int group) const { return open_[group]; }
  int taken(int group) const { return taken_[group]; }

  // Counts `pods` of the group as placed, or as not available. A negative count takes that back.
  void take(int group, int pods);
  void withhold(int group, int pods);
  // Tries the group, and the subgroups above it, before their siblings. Returns false if it already came first.
  bool promote(int group);

  bool done() const { return unfinished_ == 0; }
  bool doomed() const { return doomed_ > 0; }
  // Says whether the goal still calls for this subgroup to be satisfied.
  bool needed(int part) const;
  bool needsPodFrom(int group) const;
  // Returns a lower bound on the pods that satisfying the subgroup takes from the chosen groups.
  int leastPods(int part, const std::function<bool(int group)>& chosen) const;

 private:
  void change(int leaf, int have, int open);
  void report(int part, int sign);
  int owedBy(const Branch& leaf) const;
  void arrange(int part);
  std::pair<int, int> leastAndOthers(int part, const std::function<bool(int)>& chosen) const;

  const Demand* demand_ = nullptr;
  std::vector<Branch> branches_;
  std::vector<int> open_;
  std::vector<int> taken_;
  std::vector<double> hardness_;
  int unfinished_ = 0;
  int doomed_ = 0;
};

}  // namespace muster::engine
