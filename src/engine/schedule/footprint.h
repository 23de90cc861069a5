#pragma once

#include "engine/place/tally.h"
#include "engine/workload/workloads.h"

namespace muster::engine {

// The least room that a waiting gang needs: so many pods of at least this request, on these nodes. It leaves out all
// that is slow to test, so a gang whose footprint fits may still not start.
struct Footprint {
  std::shared_ptr<Filter> filter;
  Request request;
  int pods = 0;
  // If this is set, the pods come in sets of equal size, and each set needs one of its domains.
  const Level* level = nullptr;
  int sets = 1;
  // This is of the real pods, in the units of Shape::size.
  double size = 0;
};

// On a busy cluster, room for a large gang in one domain is rare, and the first small gang would break it.
inline bool needsRareRoom(const Cluster& cluster, const Footprint& footprint) {
  return footprint.level != nullptr && cluster.norms.isLarge(footprint.size);
}

// These return nothing where no pod is sure to be needed, or where quota alone might admit the workload.
std::optional<Footprint> footprintOf(Cluster& cluster, const GangRecord& gang, const Demand& demand, const Goal& goal);
std::optional<Footprint> footprintOfWorkload(Cluster& cluster, Workloads& workloads, GangId id);

}  // namespace muster::engine
