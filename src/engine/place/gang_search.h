#pragma once

#include "engine/place/search_state.h"

namespace muster::engine {

// Places a gang's pods together or not at all. It tries greedily first. Where that fails without proof, it solves a
// gang of few roles by counting, and backtracks over any other.
class GangSearch {
 public:
  GangSearch(Cluster& cluster, Picker& picker) : search_(cluster, picker) {}

  // Leaves the placed pods seated as running, in the journal. Any other outcome changes nothing.
  Outcome run(GangId gang, const Demand& demand, const Goal& goal, RoomMaker* maker = nullptr);
  const std::vector<Placement>& placements() const { return search_.placements; }
  // Returns the queue limits that the last run met.
  const std::vector<Breach>& breaches() const { return search_.breaches; }

  // Returns a lower bound on what the goal costs its queue, which is empty if members are missing.
  Charge leastCharge(GangId gang, const Demand& demand, const Goal& goal);

  struct Shortfall {
    int needed = 0;
    int placed = 0;
    // These are the first pod that found no place, and the limit that stopped it, if one did.
    PodId stuck = kNone;
    Breach breach;
  };
  // Seats as much of the goal as fits, topology aside, and leaves it in the journal.
  Shortfall placeWhatFits(GangId gang, const Demand& demand, const Goal& goal);

 private:
  bool placeMindingSpares(GangId gang, const Demand& demand, const Goal& goal);

  SearchState search_;
};

}  // namespace muster::engine
