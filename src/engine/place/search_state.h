#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include "engine/place/picker.h"
#include "engine/place/room_maker.h"
#include "engine/place/tally.h"

namespace muster::engine {

enum class Outcome { Placed, MissingMembers, NoRoom, OutOfSteps };

// This is one attempt to place a gang: what it is after and what it has seated. Every way of searching works on it.
class SearchState {
 public:
  // A subgroup's pods stay inside one domain of a level. Without a level they may go anywhere.
  struct Scope {
    const Level* level = nullptr;
    int domain = kNone;
    // This is the level's index in the subgroup's constraint.
    int index = -1;
  };
  struct Checkpoint {
    size_t mark;
    size_t placements;
    size_t scopes;
  };

  SearchState(Cluster& searched, Picker& nodePicker) : cluster(searched), picker(nodePicker) {}

  void begin(GangId id, const Demand& wanted, const Goal& goal, RoomMaker* roomMaker);
  Checkpoint checkpoint() const { return {cluster.mark(), placements.size(), scoped_.size()}; }
  void rewind(const Checkpoint& to);
  const MemberSet& group(int index) const { return demand->groups[index]; }
  PodId nextPod(int index) const { return group(index).pods[group(index).next + tally.taken(index)]; }
  // Notes the limit that stops the pod, if one does.
  bool withinLimits(PodId pod, NodeId node);
  void seat(int index, NodeId node, DeviceSet devices, Pool* pool);
  int vacanciesOn(const Restart::Home& home) const;

  const model::TopologyConstraint& topology(int part) const { return gang->spec.subgroups[part].topology; }
  const Level& levelAt(const model::TopologyConstraint& constraint, int index);
  bool needsScope(int part) const;
  void setScope(int part, const Scope& scope);
  // These return the nodes inside the scopes of the subgroup and its ancestors, or null if there are none.
  Pool* narrow(Pool& pool, int part);
  Pool* poolFor(int index) { return narrow(group(index).shape->filter->pool(), group(index).leaf); }

  Cluster& cluster;
  Picker& picker;
  const GangRecord* gang = nullptr;
  const Demand* demand = nullptr;
  RoomMaker* maker = nullptr;
  Tally tally;
  std::vector<Probe> probes;
  std::vector<Placement> placements;
  std::vector<Breach> breaches;
  // A restarting gang tries these nodes first.
  std::span<const Restart::Home> former;
  // The search leaves other gangs' spares alone. This outlasts begin().
  bool leavesSpares = false;
  std::vector<std::optional<Scope>> scopes;
  // Each subgroup's anchor is a node where it already has a pod.
  std::vector<NodeId> anchors;

 private:
  void findAnchors();

  std::vector<int> placedGroups_;
  std::vector<int> scoped_;
};

}  // namespace muster::engine
