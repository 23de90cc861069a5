#pragma once

#include "engine/place/gang_search.h"

namespace muster::engine {

// Remembers where a gang that lost a member ran and failed, and briefly keeps the room that its pods leave. That room
// is taken by the stand-ins of a second gang, which anyone who may evict the first can evict at no cost.
class Restarts {
 public:
  Restarts(Cluster& cluster, GangSearch& search) : cluster_(cluster), search_(search) {}

  // These are as in Engine.
  void avoidNodeOf(PodId id, Time now);
  void keepNodesOf(PodId id, Time now);
  void stopAvoiding(PodId id, const Symbol& node);
  void stopKeeping(GangId id);

  // Removes any pod, and keeps its room if its gang is to have it back.
  void removePod(PodId id);
  // Call this before the scheduler decides. It gives the room to each gang whose members have come back, or else in
  // time to everyone.
  void review();
  Time nextDecision() const;

 private:
  Restart& restartOf(GangId id, Time now);
  GangId keeperOf(GangId id);
  bool hasItsMembers(GangId id);
  bool lostRoom(GangId keeper) const;
  int release(GangId id);

  Cluster& cluster_;
  GangSearch& search_;
  std::map<GangId, GangId> keepers_;
};

}  // namespace muster::engine
