#pragma once

#include "engine/schedule/short_gangs.h"

namespace muster::engine {

// Watches the gangs that have lost a member and find no node for its replacement. Such a gang is stopped, so that it
// can start whole elsewhere.
class Mending {
 public:
  Mending(Cluster& cluster, GangSearch& search, EvictionGate& gate, Holds& holds, Workloads& workloads)
      : cluster_(cluster), search_(search), gate_(gate), holds_(holds), workloads_(workloads) {}

  void review(GangId id);
  // Stops one gang that is due, and returns whether there was one.
  bool releaseNext();
  // Call this at the end of a batch. It adds to the decisions what has become of each workload that lost a node.
  void report();
  Time nextDecision() const;

 private:
  struct Unmended {
    // The gang is stopped then, even if it fits nowhere.
    Time giveUpAt = kNever;
    Time lookAt = 0;
    uint64_t lookedAtVersion = 0;
  };

  bool needsMending(GangId id) const;
  Duration patienceWith(GangId id) const;
  bool fitsWhole(GangId id);
  bool release(GangId id, bool fits);

  Cluster& cluster_;
  GangSearch& search_;
  EvictionGate& gate_;
  Holds& holds_;
  Workloads& workloads_;
  std::map<GangId, Unmended> gangs_;
};

}  // namespace muster::engine
