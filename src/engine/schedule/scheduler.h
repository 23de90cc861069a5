#pragma once

#include "engine/schedule/holds.h"
#include "engine/schedule/late_binds.h"
#include "engine/schedule/short_gangs.h"
#include "engine/schedule/turns.h"

namespace muster::engine {

// Turns the cluster's changes into decisions, one batch at a time.
class Scheduler {
 public:
  Scheduler(Cluster& cluster, Picker& picker, GangSearch& search, Planner& planner)
      : cluster_(cluster),
        picker_(picker),
        search_(search),
        planner_(planner),
        lines_(cluster),
        turns_(cluster, search),
        holds_(cluster, picker, search),
        shortGangs_(cluster, holds_) {}

  // Another part of the engine that decides, and may reserve room.
  struct Neighbour {
    virtual ~Neighbour() = default;
    // Is shown each set of changes before it is cleared.
    virtual void note(const Changes& changes) = 0;
    virtual bool reserves() const = 0;
    // In the journal.
    virtual void liftReservations() = 0;
  };

  void setNeighbour(Neighbour& neighbour) { neighbour_ = &neighbour; }
  model::Decisions decide(Time now);
  void catchUp(Time now);
  Time nextDecision() const;
  LateBinds& lateBinds() { return lateBinds_; }
  const ShortGangs& shortGangs() const { return shortGangs_; }
  const Holds& holds() const { return holds_; }
  bool heldByBrake(GangId gang) const { return lines_.isHeldByBrake(gang); }
  int plansHeld() const { return lines_.countHeldByBrake(); }
  void wakeHeldClaims();
  // The first grounds on which evictions would place the goal. Changes nothing.
  std::optional<Plan> planClaim(GangId gang, const Demand& demand, const Goal& goal, const Charge& charge);

 private:
  // Lets work that any change might call for run at most once a period.
  struct Throttle {
    Duration period;
    Time notBefore = 0;
    uint64_t doneAtVersion = 0;

    bool take(const Cluster& cluster);
    Time next(const Cluster& cluster) const { return doneAtVersion == cluster.version ? kNever : notBefore; }
  };

  // scheduler.cpp
  void absorbChanges();
  void refile(GangId id);
  void wakeForNode(NodeId node);
  bool settleHold();
  bool restoreHold();
  std::optional<Plan> planRestoring(GangId id);
  bool anyReservations() const { return !holds_.reservers().empty() || neighbour_->reserves(); }
  void serve(Line& line);
  Outcome allocate(GangId gang, const Demand& demand, const Goal& goal);
  void bind(std::span<const Placement> placements);
  void reportNominations();

  // scheduler_claims.cpp
  enum class Claimed { No, HeldByBrake, Yes };
  Claimed claim(GangId gang, const Demand& demand, const Goal& goal, const Charge& charge);
  void carryOut(GangId gang, const Plan& plan);
  bool mightClaim(GangId gang, const Charge& charge);
  Claimed claimAny(Line& line, const Demand& demand, std::span<const Goal> goals);
  void retryClaims();
  void listClaimsToRetry();
  std::vector<GangId> reservationsOpenTo(GangId gang, Duration timeLimit) const;
  bool outranks(GangId gang, GangId reserver) const;
  bool backfill(GangId gang, const Demand& demand, const Goal& goal);
  bool reserveNext();
  bool reserveFor(Line& line, GangId reserver);
  void reviveReservers(std::vector<uint64_t>& signatures);

  Cluster& cluster_;
  Picker& picker_;
  GangSearch& search_;
  Planner& planner_;
  Lines lines_;
  Turns turns_;
  Holds holds_;
  ShortGangs shortGangs_;
  LateBinds lateBinds_{cluster_};
  Neighbour* neighbour_ = nullptr;
  model::Decisions decisions_;
  // Gangs that lost their held room, or had some before a restart, with the count of its pods.
  std::map<GangId, int> toRestore_;
  std::map<GangId, int> restoredInBatch_;
  // Gangs that have just lost pods, with the time when they join a line again.
  std::set<std::pair<Time, GangId>> resting_;

  Throttle claimRetry_{5 * kSecond};
  Time claimTimer_ = kNever;
  // The signatures of the lines that have yet to get their turn in this round of retries, last first.
  std::vector<uint64_t> claimsToRetry_;
  Time claimRetriesFrom_ = 0;
  int64_t rationedEffort_ = 0;
  // Queues whose first in line may now be due a reservation, at once or at a time.
  std::set<QueueId> reserveChecks_;
  std::set<std::pair<Time, QueueId>> reserveTimers_;
  // Lines that could not reserve: until the nodes change, and for the time being.
  std::vector<uint64_t> neverFitting_;
  std::vector<uint64_t> setAside_;
  Throttle reserveRetry_{kMinute};
};

}  // namespace muster::engine
