#pragma once

#include <set>

#include "engine/schedule/footprint.h"
#include "engine/schedule/order.h"

namespace muster::engine {

// The waiting gangs that have one signature. If the first cannot start, none can, so they are parked and woken
// together.
//
//   awake ── its first gang fails ──► parked ── a change that it watches, or a retry ──► awake
struct Line {
  uint64_t signature = 0;
  QueueId queue = kNone;
  std::set<Order> gangs;
  bool awake = true;
  // These say, while it is parked, whether evictions or a reservation might help.
  bool mayEvict = false;
  bool mayReserve = false;
  // Its last failure took this much, as Cluster::effort counts, and came at this version of the cluster.
  int64_t effort = 0;
  uint64_t failedAtVersion = 0;
  // These are the least charge and room of its next goal, and whether that could ever run, once they are worked out.
  std::optional<Charge> charge;
  std::optional<Footprint> footprint;
  std::optional<bool> hopeless;
  std::vector<uint64_t> watches;
  // A patient line is woken then, to search for victims.
  Time searchesAt = kNever;
  // This is its key in ShortLines, if it is there.
  std::optional<uint64_t> shortOf;
  bool mayBeInsideGuarantee = false;

  const Order& head() const { return *gangs.begin(); }
};

struct ByHead {
  bool operator()(const Line* left, const Line* right) const { return left->head() < right->head(); }
};
using LineSet = std::set<Line*, ByHead>;

}  // namespace muster::engine
