#pragma once

#include "engine/preempt/planner.h"
#include "engine/templates/stand_ins.h"

namespace muster::engine {

// The gang that a workload would be under some grant. It is in the cluster, frozen, for as long as this lives.
class Rehearsal {
 public:
  Rehearsal(Cluster& cluster, model::Gang gang);
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;
  ~Rehearsal();

  GangId gang() const { return gang_; }
  // These change nothing but the placements, and those only on success.
  bool fits(GangSearch& search);
  // Where it would be once the pods that it returns have ended.
  std::optional<std::vector<PodId>> fitsOnceOthersEnd(Planner& planner, GangSearch& search);
  std::span<const Placement> placements() const { return placements_; }
  std::vector<StandIns::Spot> spots() const;

  // Takes the room of the placements for good, beside whoever is there. No trial may be open, now or when it ends.
  void hold(Presence presence);
  // In the journal.
  void lift();
  bool holdsOnUsableNodes() const;

 private:
  Cluster& cluster_;
  GangId gang_;
  std::vector<Placement> placements_;
  Demand demand_;
  bool held_ = false;
};

}  // namespace muster::engine
