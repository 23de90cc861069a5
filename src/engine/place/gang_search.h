#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include "engine/place/picker.h"
#include "engine/place/room_maker.h"
#include "engine/place/tally.h"

namespace muster::engine {

enum class Outcome { Placed, MissingMembers, NoRoom, OutOfSteps };

// Places a gang's pods together or not at all: greedily, and where that fails without proof, by backtracking.
class GangSearch {
 public:
  GangSearch(Cluster& cluster, Picker& picker) : cluster_(cluster), picker_(picker) {}

  // Leaves the placed pods seated as running, in the journal. Any other outcome changes nothing.
  Outcome run(GangId gang, const Demand& demand, const Goal& goal, RoomMaker* maker = nullptr);
  const std::vector<Placement>& placements() const { return placements_; }
  // The queue limits that the last run met.
  const std::vector<Breach>& breaches() const { return breaches_; }

  // A lower bound on what the goal costs its queue. Empty if members are missing.
  Charge leastCharge(GangId gang, const Demand& demand, const Goal& goal);

  struct Shortfall {
    int needed = 0;
    int placed = 0;
    // The first pod that found no place, and the limit that stopped it, if one did.
    PodId stuck = kNone;
    Breach breach;
  };
  // Seats as much of the goal as fits, topology aside, and leaves it in the journal.
  Shortfall placeWhatFits(GangId gang, const Demand& demand, const Goal& goal);

 private:
  // A subgroup's pods stay inside one domain of a level. Without a level, anywhere.
  struct Scope {
    const Level* level = nullptr;
    int domain = kNone;
    // Of the level, in the subgroup's constraint.
    int index = -1;
  };
  struct Checkpoint {
    size_t mark;
    size_t placements;
    size_t scopes;
  };

  // gang_search.cpp
  void begin(GangId gang, const Demand& demand, const Goal& goal, RoomMaker* maker);
  Checkpoint checkpoint() const { return {cluster_.mark(), placements_.size(), scoped_.size()}; }
  void rewind(const Checkpoint& to);
  const Group& group(int index) const { return demand_->groups[index]; }
  PodId nextPod(int index) const { return group(index).pods[group(index).next + tally_.taken(index)]; }
  bool greedyPasses();
  bool fill(int part);
  bool fillInside(int part);
  bool topUp(int part, int shortPart);
  int placeRun(int index, int wanted);
  bool placeTogether(Pool& pool, int index, int wanted);
  int placeIn(Pool& pool, int index, int wanted, bool makeRoom);
  bool withinLimits(PodId pod, NodeId node);
  void seat(int index, NodeId node, DeviceSet devices, Pool* pool);
  bool claimsTieNodes() const;
  bool greedyIsExact() const;

  // gang_search_bounds.cpp
  bool provablyShort();
  int leastOf(const Shape& shape) const;
  bool lacksSlots(const Shape& shape);
  bool lacksScarceResource(const Shape& shape);
  bool lacksAllowance(std::span<const Shape* const> shapes);
  bool lacksTotal(std::span<const Shape* const> shapes);

  // gang_search_topology.cpp
  const model::TopologyConstraint& topology(int part) const { return gang_->spec.subgroups[part].topology; }
  const Level& levelAt(const model::TopologyConstraint& constraint, int index);
  bool needsScope(int part) const;
  void setScope(int part, const Scope& scope);
  Pool* narrow(Pool& pool, int part);
  void findAnchors();
  bool tryScopes(int part, const std::function<bool()>& attempt);
  std::vector<int> rankDomains(int part, int index, size_t most);
  int placeCompactly(Pool& pool, const model::TopologyConstraint& constraint, int index, int groupIndex, int wanted);

  // gang_search_restart.cpp
  bool placeAsBefore(GangId gang, const Goal& goal);
  int vacanciesOn(const Restart::Home& home) const;
  int placeOnFormer(Pool& pool, int index, int wanted);
  std::vector<int> formerFirst(const Level& level, std::vector<int> domains) const;

  // gang_search_backtrack.cpp
  Outcome backtrack();
  bool explore(uint64_t state, bool orderMatters);
  bool exploreOpenGroups(uint64_t state, bool orderMatters);
  bool branchOn(int index, uint64_t state, bool orderMatters);
  std::vector<NodeId> distinctNodes(Pool& pool, const Probe& probe);
  bool hasLastingFit(int index);
  bool isOrderSensitive(int index) const;

  Cluster& cluster_;
  Picker& picker_;
  const GangRecord* gang_ = nullptr;
  const Demand* demand_ = nullptr;
  RoomMaker* maker_ = nullptr;
  Tally tally_;
  std::vector<Probe> probes_;
  std::vector<Placement> placements_;
  std::vector<int> placedGroups_;
  std::vector<Breach> breaches_;
  int stuckGroup_ = kNone;
  bool emptiestDevices_ = false;
  std::span<const Restart::Home> former_;

  std::vector<std::optional<Scope>> scopes_;
  std::vector<int> scoped_;
  // For each subgroup, a node where it already has a pod.
  std::vector<NodeId> anchors_;

  int64_t stepsLeft_ = 0;
  std::vector<int> groupOrder_;
  std::vector<bool> orderSensitive_;
  boost::unordered_flat_set<uint64_t> explored_;
};

}  // namespace muster::engine
