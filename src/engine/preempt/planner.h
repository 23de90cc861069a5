#pragma once

#include "engine/place/gang_search.h"
#include "engine/preempt/departures.h"
#include "engine/preempt/evictor.h"

namespace muster::engine {

// Where a gang will run once other pods are gone.
struct Plan {
  Grounds grounds = Grounds::Terminating;
  std::vector<Placement> placements;
  // To be evicted, with each gang's together.
  std::vector<PodId> victims;
  // Other pods whose end it waits for.
  std::vector<PodId> awaited;
};

class Planner {
 public:
  Planner(Cluster& cluster, Picker& picker, GangSearch& search)
      : cluster_(cluster), picker_(picker), search_(search), evictor_(cluster) {}

  // Changes nothing. `charge` is the goal's least charge.
  std::optional<Plan> plan(GangId gang, const Demand& demand, const Goal& goal, const Charge& charge, Grounds grounds);
  // The earliest time at which a plan that failed might succeed with nothing else changed. Reading it clears it.
  Time takeRetryTime() { return std::exchange(retryAt_, kNever); }

 private:
  void adopt(const std::vector<Placement>& placements);
  bool findRoom(Victims& victims, bool anyLifted);
  std::vector<std::vector<PodId>> victimsByGang(size_t mark) const;
  void spareVictims(size_t mark, const Victims& victims);
  void sparePartOf(const std::vector<PodId>& members);
  bool spare(std::span<const PodId> pods);
  bool leavesNoWay(PodId victim);
  bool shiftAround(std::span<const PodId> pods);
  void restore(std::span<const PodId> pods);
  bool planHolds();
  bool victimsFitElsewhere(size_t mark);

  Cluster& cluster_;
  Picker& picker_;
  GangSearch& search_;
  Evictor evictor_;
  Departures departures_{cluster_};
  Time retryAt_ = kNever;

  GangId gang_ = kNone;
  const Demand* demand_ = nullptr;
  Goal goal_;
  std::vector<Placement> placements_;
  HashMap<PodId, size_t> placementOf_;
  // Whether each victim is worth a whole new search.
  bool thorough_ = false;
};

}  // namespace muster::engine
