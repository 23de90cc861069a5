#pragma once

#include "engine/preempt/planner.h"

namespace muster::engine {

// Room that is kept for gangs until the pods there are gone. Held pods are seated beside those, so the node looks
// overfull to everyone else.
class Holds {
 public:
  struct PodRef {
    PodId id;
    uint64_t serial;
  };
  struct Hold {
    // An earlier hold has first call on a node.
    uint64_t serial = 0;
    bool reserved = false;
    std::vector<Placement> placements;
    std::vector<PodRef> members;
    std::vector<PodRef> awaited;
    std::vector<const Shape*> shapes;
    // When the last awaited pod's declared time is up.
    Time expectedStart = 0;
    Time stuckAt = kNever;

    std::vector<PodId> pods() const;
  };

  Holds(Cluster& cluster, Picker& picker, GangSearch& search) : cluster_(cluster), picker_(picker), search_(search) {}

  // Seats the plan's pods as held and marks its victims as leaving, for good.
  void add(GangId gang, const Plan& plan);
  // Returns how many pods were held.
  int drop(GangId gang);
  // Oldest first; empty for none.
  std::span<const Hold> of(GangId gang) const;
  bool any() const { return !gangs_.empty(); }
  // The gangs that hold a reservation.
  const std::set<GangId>& reservers() const { return reservers_; }
  // Unseats the gang's held pods, and seats them again, in the journal.
  void lift(GangId gang);
  void putBack(GangId gang);
  // Makes the reservation wait for these pods too.
  void alsoAwait(GangId gang, std::span<const Placement> placements);

  void noteFreed(NodeId node);
  void reviewAll();
  // Finds the holds whose awaited pods are gone or stuck.
  void reviewAwaited();
  Time nextReview() const;

  struct Settled {
    GangId gang = kNone;
    // Now running.
    std::vector<Placement> bound;
    // The hold can no longer come true.
    bool broken = false;
  };
  // Looks at one gang whose holds are due. Nothing when none is.
  std::optional<Settled> settleNext();

  // The pods whose nomination may have changed since the last call.
  std::vector<PodRef> takeNominated() { return std::exchange(nominated_, {}); }
  void noteNominated(PodId id) { nominated_.push_back({id, cluster_.pods[id].serial}); }

 private:
  bool exists(const PodRef& pod) const { return cluster_.pods[pod.id].serial == pod.serial; }
  bool stillThere(const PodRef& pod) const { return exists(pod) && cluster_.pods[pod.id].seat.node != kNone; }
  void makeDue(GangId gang);
  void seatHeld(const Hold& hold);
  bool subgroupsAreWhole(const GangRecord& gang, const Hold& hold) const;
  std::vector<Placement> tryToBind(GangId gang, const Hold& hold, bool first);
  bool stillAwaits(Hold& hold);

  Cluster& cluster_;
  Picker& picker_;
  GangSearch& search_;
  std::map<GangId, std::vector<Hold>> gangs_;
  std::set<GangId> reservers_;
  std::set<std::pair<uint64_t, GangId>> due_;
  HashMap<PodId, uint64_t> holdOfPod_;
  std::vector<PodRef> nominated_;
  uint64_t made_ = 0;
};

}  // namespace muster::engine
