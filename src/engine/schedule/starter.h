#pragma once

#include "engine/schedule/patience.h"
#include "engine/schedule/unsent_evictions.h"
#include "engine/schedule/wait_list.h"

namespace muster::engine {

enum class Served {
  // The gang has started, or room is held for it.
  Done,
  // Its line stays awake, and gets another turn in this batch.
  Postponed,
  // A decision of this batch was taken back for it, so it must be served again at once.
  AfterRecall,
  HeldByBrake,
  NoRoom,
  // Nothing but a change that its line watches can help, not even an eviction.
  Hopeless,
};

// How a reservation stands to another gang.
enum class Access {
  Closed,
  // The gang's declared limit ends before the reservation can be used.
  Backfill,
  // The gang comes first, and takes the room for good.
  Passes,
};

// Finds room for a proposal, whichever policy made it: free room, room that is reserved, and room that victims leave.
class Starter {
 public:
  Starter(Cluster& cluster, Picker& picker, GangSearch& search, Planner& planner, EvictionGate& gate,
          Workloads& workloads, Holds& holds, Patience& patience)
      : cluster_(cluster),
        picker_(picker),
        search_(search),
        planner_(planner),
        gate_(gate),
        workloads_(workloads),
        holds_(holds),
        patience_(patience) {}

  void beginBatch() { failedEffort_ = 0; }
  // Starts a gang that has its pods, if there is free room for them. This is the quick way for the commonest case.
  Outcome startOnFreeRoom(const Proposal& proposal);

  // This acts in the journal.
  void liftReservationsOpenTo(const Proposal& proposal);

  // These change nothing.
  Access accessTo(GangId reserver, const Proposal& proposal);
  std::optional<Plan> planOnFreeRoom(const Proposal& proposal);
  std::optional<Plan> planOnReservedRoom(const Proposal& proposal);
  std::optional<Plan> planEvictions(const Proposal& proposal, VictimRules& rules);
  std::optional<Plan> planReservation(const Proposal& proposal);
  // This is for a gang that had room and lost it. It takes what is free or terminating.
  std::optional<Plan> planRestoring(const Proposal& proposal);

  Served carryOut(const Plan& plan);
  UnsentEvictions& unsentEvictions() { return unsent_; }

  // Searches that fail, and all reservations, are rationed, since no start waits for them.
  bool hasSpentItsEffort() const;
  void spend(int64_t effort) { failedEffort_ += effort; }
  // A plan that failed may succeed then with nothing else changed.
  Time retryAt() const { return retryAt_; }
  void setRetryAt(Time time) { retryAt_ = time; }

 private:
  std::optional<Plan> planWithLifted(const Proposal& proposal, const std::function<bool(GangId, Access)>& lifts,
                                     const std::function<std::optional<Plan>()>& plan);
  void start(const Plan& plan);
  std::vector<GangId> recallUnsent(const Plan& plan);
  void evictFor(const Plan& plan, bool forGuarantee);
  void dropPassed(const Plan& plan);

  Cluster& cluster_;
  Picker& picker_;
  GangSearch& search_;
  Planner& planner_;
  EvictionGate& gate_;
  Workloads& workloads_;
  Holds& holds_;
  Patience& patience_;
  UnsentEvictions unsent_{cluster_, planner_, gate_, holds_};
  int64_t failedEffort_ = 0;
  Time retryAt_ = kNever;
};

inline constexpr Duration kRetryPeriod = 5 * kSecond;

}  // namespace muster::engine
