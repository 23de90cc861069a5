#pragma once

#include "engine/preempt/planner.h"

namespace muster::engine {

// Room that is kept for gangs until the pods there are gone: a nomination waits for victims, and a reservation for work
// that ends by itself. Held pods are seated beside those, so the node looks overfull to everyone else. A workload's
// room is held by the stand-ins of a candidate, and a nominated workload also has its quota.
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
    std::shared_ptr<const Candidate> candidate;
    Charge charge;
    std::vector<PodRef> members;
    std::vector<PodRef> awaited;
    std::vector<const Shape*> shapes;
    // The last awaited pod's declared time is up then.
    Time expectedStart = 0;
    Time stuckAt = kNever;
    // This is of all its pods, in the units of Shape::size.
    double size = 0;

    std::vector<PodId> pods() const;
  };

  Holds(Cluster& cluster, Picker& picker, GangSearch& search) : cluster_(cluster), picker_(picker), search_(search) {}

  // Seats the plan's pods as held, for good. Its victims must be leaving already.
  void add(const Plan& plan);
  // A reservation of quota alone need not be replaced by its like. This returns whether the plan was one.
  bool renew(const Plan& plan);
  // Returns how many pods were held.
  int drop(GangId gang);
  // The oldest comes first.
  std::span<const Hold> of(GangId gang) const;
  bool any() const { return !gangs_.empty(); }
  // These gangs hold a reservation.
  const std::set<GangId>& reservers() const { return reservers_; }
  // These workloads hold room or quota for a grant that they ask for.
  const std::set<GangId>& ofCandidates() const { return ofCandidates_; }
  bool nominationAwaits(PodId pod) const;
  // Says whether a workload has a reservation that waits for no pod, and so may need making again.
  bool hasLapsed(GangId workload);

  // Unseats the gang's held pods, and seats them again, in the journal.
  void lift(GangId gang);
  void putBack(GangId gang);
  // Makes the reservation wait for the pods that the other gang has on its nodes too.
  void alsoAwait(GangId reserver, GangId other);

  void noteFreed(NodeId node);
  void noteEased(QueueId leaf);
  void reviewAll();
  void reviewNominatedWorkloads();
  // Finds the holds whose awaited pods are gone or stuck.
  void reviewAwaited();
  Time nextReview() const;
  bool isDue(GangId gang) const { return due_.contains({of(gang).front().serial, gang}); }

  struct Settled {
    GangId gang = kNone;
    // A nominated workload can now be admitted.
    std::optional<Plan> admission;
    // The hold can no longer come true.
    bool broken = false;
  };
  // Looks at one gang whose holds are due. It returns nothing when none is.
  std::optional<Settled> settleNext(bool mayAdmit);

  // Returns the pods whose nomination may have changed since the last call.
  std::vector<PodRef> takeNominated() { return std::exchange(nominated_, {}); }
  void noteNominated(PodId id) { nominated_.push_back({id, cluster_.pods[id].serial}); }

 private:
  bool exists(const PodRef& pod) const { return cluster_.pods[pod.id].serial == pod.serial; }
  bool stillThere(const PodRef& pod) const { return exists(pod) && cluster_.pods[pod.id].seat.node != kNone; }
  void makeDue(GangId gang);
  void seatHeld(const Hold& hold);
  bool subgroupsAreWhole(const GangRecord& gang, const Hold& hold) const;
  std::vector<Placement> tryToSeat(GangId gang, const Hold& hold, bool first);
  bool stillAwaits(Hold& hold);
  Settled settleCandidate(GangId gang, Hold& hold, bool mayAdmit);

  Cluster& cluster_;
  Picker& picker_;
  GangSearch& search_;
  std::map<GangId, std::vector<Hold>> gangs_;
  std::set<GangId> reservers_;
  std::set<GangId> ofCandidates_;
  std::set<std::pair<uint64_t, GangId>> due_;
  HashMap<PodId, uint64_t> holdOfPod_;
  std::vector<PodRef> nominated_;
  uint64_t made_ = 0;
};

Room roomWithoutReservations(const Cluster& cluster, NodeId node);

}  // namespace muster::engine
