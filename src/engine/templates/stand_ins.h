#pragma once

#include "engine/templates/restarts.h"

namespace muster::engine {

// Returns a pending pod like those that the template stands for.
model::Pod standInFor(const model::Gang& gang, const model::Template& members);

// Keeps a pod in the cluster for each member of a gang that has a template and no pod. These are placed like any
// other, and a real pod that arrives takes the seat of one.
class StandIns {
 public:
  struct Spot {
    int leaf = 0;
    NodeId node = kNone;
    DeviceSet devices = 0;
  };

  StandIns(Cluster& cluster, Picker& picker, GangSearch& search, Restarts& restarts)
      : cluster_(cluster), picker_(picker), search_(search), restarts_(restarts) {}

  void note(const Changes& changes);
  Time nextDecision() const { return due_.empty() ? dueLater_.next() : cluster_.now; }
  void syncAll();
  void sync(GangId id);
  // Seats the gang's members where a candidate found room for them.
  void seatAt(GangId id, std::span<const Spot> spots);
  // Call this before the gang goes.
  void dismiss(GangId id);

 private:
  struct Tracked {
    std::vector<model::Template> templates;
    std::vector<model::Pod> prototypes;
    bool hadRoom = false;
  };
  // A roll is the members that one template covers.
  struct Roll {
    std::vector<PodId> standIns;
    // These are real, and have no seat.
    std::vector<PodId> arrived;
    int wanted = 0;
  };
  struct Census {
    std::vector<Roll> rolls;
    int live = 0;
    bool lostSeat = false;
  };

  Census takeCensus(GangId id, const Tracked& tracked);
  void reseat(GangId id);
  bool handOverSeats(std::vector<Roll>& rolls);
  bool seatForGood(std::span<const Placement> plan);
  bool resize(GangId id, Roll& roll, const model::Pod& prototype, bool& lostSeat);
  // With a node, only the pods there count.
  bool runsRealPods(const GangRecord& gang, NodeId node = kNone) const;

  Cluster& cluster_;
  Picker& picker_;
  GangSearch& search_;
  Restarts& restarts_;
  std::map<GangId, Tracked> tracked_;
  std::set<GangId> due_;
  Deadlines<GangId> dueLater_;
};

}  // namespace muster::engine
