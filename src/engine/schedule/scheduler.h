#pragma once

#include "engine/schedule/mending.h"
#include "engine/schedule/reservations.h"
#include "engine/schedule/retries.h"
#include "engine/schedule/spares.h"

namespace muster::engine {

// Turns the cluster's changes into decisions, one batch at a time. In each batch, held room is settled or restored
// first. Spares are next. Then the lines that are awake are served, short gangs are released, evictions are tried
// again, and last come reservations.
class Scheduler {
 public:
  Scheduler(const Mechanism& mechanism, const Policies& policies, StandIns& standIns, ShortGangs& shortGangs,
            Spares& spares, EvictionGate& gate)
      : parts_(mechanism),
        cluster_(mechanism.cluster),
        waitList_(mechanism.waitList),
        holds_(mechanism.holds),
        policies_(policies),
        standIns_(standIns),
        shortGangs_(shortGangs),
        spares_(spares),
        mending_(cluster_, mechanism.search, gate, holds_, mechanism.workloads),
        retries_(mechanism, policies),
        reservations_(mechanism, policies) {}

  // The decisions go to the cluster's.
  void decide();
  void absorbChanges();
  Time nextDecision() const;
  // A brake has come off.
  void wakeHeldPlans();

 private:
  // What a gang has lost, or had before a restart.
  struct LostHold {
    int pods = 0;
    bool reserved = false;
  };

  void dropHold(GangId id);
  void refile(GangId id);
  void wakeForNode(NodeId node);
  bool settleHold();
  bool restoreHold();
  void restoreNomination(GangId id, int pods);
  void seatNominatedPods();
  void serveFormerClaimants();
  void refreshTouchedQueues();
  Line* nextLine();
  void serve(Line& line);
  void waitPatiently(Line& line, Time searchesAt);
  bool mayUseReservedRoom(const Line& line);
  void wakeForGuarantee(QueueId leaf);
  void reportNominations();

  Mechanism parts_;
  Cluster& cluster_;
  WaitList& waitList_;
  Holds& holds_;
  Policies policies_;
  StandIns& standIns_;
  ShortGangs& shortGangs_;
  Spares& spares_;
  Mending mending_;
  Retries retries_;
  Reservations reservations_;

  bool hasDecided_ = false;
  bool wasSteady_ = false;
  std::map<GangId, LostHold> toRestore_;
  std::map<GangId, int> restoredInBatch_;
  // These gangs join a line again at the given times.
  Deadlines<GangId> resting_;
};

}  // namespace muster::engine
