#pragma once

#include "engine/place/tally.h"
#include "engine/state/cluster.h"

// These say what a waiting gang is to get next, and where that puts it in line.
namespace muster::engine {

enum class Need { Refill, Start, Surplus };

// The smaller goes first.
struct Order {
  // Admitted work is made whole before more is admitted.
  bool asksForGrant = false;
  double precedence = 0;
  int64_t negatedPriority = 0;
  Need need = Need::Start;
  Time created = 0;
  uint64_t arrival = 0;
  std::string name;
  GangId gang = kNone;

  bool operator==(const Order&) const = default;
  bool operator<(const Order& other) const;
  int64_t priority() const { return -negatedPriority; }
};

Order orderOf(const Cluster& cluster, GangId id);
// Says whether the gang asks for a grant in a queue that can give one.
bool waitsForGrant(const Cluster& cluster, const GangRecord& gang);
// This is when the gang's present wait began.
Time waitingSince(Cluster& cluster, GangId id);
// The goal is its minimum. Once it has that, the goals are one more pod in any leaf, the most deserving first.
std::vector<Goal> goalsOf(const GangRecord& gang, const Demand& demand);
// This counts slots on empty nodes, so it may say yes wrongly, but never no.
bool mightFitEmptyCluster(Cluster& cluster, const GangRecord& gang, const Demand& demand, const Goal& goal);

// Gangs have equal signatures if one can be placed, or evict others, exactly when the other can.
uint64_t signatureOf(const GangRecord& gang, GangId id, const Demand& demand);
// This is the same for a workload that asks for a grant. It mixes addresses, so nothing that decides is ordered by it.
uint64_t signatureOfWorkload(const Cluster& cluster, GangId id);

}  // namespace muster::engine
