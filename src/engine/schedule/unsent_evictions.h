#pragma once

#include "engine/schedule/holds.h"

namespace muster::engine {

// Nobody has heard of the current batch's evictions, so those that a later decision makes needless are taken back.
class UnsentEvictions {
 public:
  UnsentEvictions(Cluster& cluster, Planner& planner, EvictionGate& gate, Holds& holds)
      : cluster_(cluster), planner_(planner), gate_(gate), holds_(holds) {}

  // Takes back the evictions that may rest on the recalled gangs' starts. These two return whether there were any.
  bool takeBackAfter(std::span<const GangId> recalled);
  // Takes back those whose claimant has lost its held room, or has started without it.
  bool takeBackUnclaimed();
  // A gang plans for its minimum and for its surplus in turn, and a later victim may leave room for all of it.
  void spareFor(GangId claimant);

 private:
  // Returns the claimants.
  std::set<GangId> takeBackPlans(const std::function<bool(const model::Eviction&)>& needless);

  Cluster& cluster_;
  Planner& planner_;
  EvictionGate& gate_;
  Holds& holds_;
  uint64_t checkedAtVersion_ = 0;
};

}  // namespace muster::engine
