#pragma once

#include "engine/place/spare_room.h"
#include "engine/schedule/starter.h"

namespace muster::engine {

// Keeps spare nodes for the running gangs that ask for some, and clears them of borrowers when a gang needs one. A
// spare holds no seat, so that others can borrow it. Its node is marked, and its gang's queue is charged for it.
class Spares {
 public:
  Spares(Cluster& cluster, Workloads& workloads, Starter& starter)
      : cluster_(cluster), workloads_(workloads), starter_(starter) {}

  void note(const Changes& changes);
  // Looks at one gang that is due, and returns whether there was one.
  bool reviewNext();
  Time nextDecision() const;

  // The names are in the order in which the nodes became spares.
  std::vector<std::pair<GangId, std::vector<Symbol>>> all() const;
  // These were the gang's spares before a restart, so they are again although others have borrowed them.
  void restore(GangId id, const std::vector<Symbol>& nodes);

 private:
  struct SpareNode {
    NodeId node = kNone;
    Symbol name;
    // In a queue that shares fairly, this stand-in has the charge. In one with flavors, the workload has this usage.
    PodId payer = kNone;
    Usage usage;
  };
  struct SpareHolder {
    std::vector<SpareNode> spares;
    GangId payers = kNone;
    std::vector<Symbol> restored;
    bool lacksSome = true;
    // Its gang has no pods, and is expected back until then.
    Time keptUntil = kNever;
  };

  bool keepsSpares(const GangRecord& gang) const;
  bool isTaken(GangId id, NodeId node) const;
  std::vector<SpareRoom> roomsOf(GangId id);
  void review(GangId id, SpareHolder& holder);
  void topUp(GangId id, SpareHolder& holder);
  bool add(GangId id, SpareHolder& holder, const SpareRoom& room, NodeId node);
  void dropIf(GangId id, SpareHolder& holder, const std::function<bool(NodeId)>& goes);
  void chargeWorkload(GangId id, const SpareHolder& holder);
  void evictBorrowers(GangId id, const SpareHolder& holder);

  Cluster& cluster_;
  Workloads& workloads_;
  Starter& starter_;
  std::map<GangId, SpareHolder> holders_;
  std::set<GangId> due_;
};

}  // namespace muster::engine
