#include "engine/place/held_seats.h"

namespace muster::engine {

bool seatAheadOfHeld(Cluster& cluster, Picker& picker, std::span<const Placement> plan,
                     const std::function<bool(PodId)>& yields, bool forLimits) {
  std::vector<std::pair<PodId, Seat>> lifted;
  const auto liftFrom = [&](NodeId node) {
    const std::vector<PodId>& residents = cluster.nodes[node].pods;
    for (size_t at = residents.size(); at-- > 0;) {
      const PodId id = residents[at];
      if (!isHeld(cluster.pods[id].seat.presence) || !yields(id)) continue;
      lifted.emplace_back(id, cluster.pods[id].seat);
      cluster.unseat(id);
    }
  };
  for (const Placement& placement : plan) liftFrom(placement.node);
  const size_t mark = cluster.mark();
  if (const Placement* stuck = picker.seatAsPlanned(plan)) {
    // A queue's limit, or a rule between pods, reaches beyond the node.
    const bool hasRoom = cluster.nodes[stuck->node].room.fits(cluster.pods[stuck->pod].shape->request);
    if (!hasRoom || (!forLimits && !cluster.rules.any())) return false;
    cluster.undo(mark);
    for (NodeId node{}; node < cluster.nodes.end(); ++node) liftFrom(node);
    if (picker.seatAsPlanned(plan) != nullptr) return false;
  }
  for (const auto& [id, seat] : lifted) cluster.seat(id, seat);
  return true;
}

}  // namespace muster::engine
