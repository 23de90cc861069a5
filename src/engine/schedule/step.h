#pragma once

#include "engine/place/tally.h"
#include "engine/state/cluster.h"

// What a waiting gang is to get next, and where that puts it in line.
namespace muster::engine {

enum class Stage { Refill, Start, Surplus };

// Smaller goes first.
struct Order {
  int64_t negatedPriority = 0;
  Stage stage = Stage::Start;
  Time created = 0;
  std::string name;
  GangId gang = kNone;

  bool operator==(const Order&) const = default;
  bool operator<(const Order& other) const;
  int64_t priority() const { return -negatedPriority; }
};

// Whether its definition and its queue let it place pods at all.
bool isAdmissible(const Cluster& cluster, const GangRecord& gang);
Order orderOf(const Cluster& cluster, GangId id);
// Its minimum; or, once it has that, one more pod in any leaf, the most deserving first.
std::vector<Goal> goalsOf(const GangRecord& gang, const Demand& demand);
// Equal for gangs of which one can be placed, or claim room, exactly when the other can.
uint64_t signatureOf(const GangRecord& gang, GangId id, const Demand& demand);

}  // namespace muster::engine
