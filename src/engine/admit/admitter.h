#pragma once

#include "engine/admit/judge.h"
#include "engine/admit/waiting.h"

namespace muster::engine {

// Grants quota, and room with it, to whole workloads.
class Admitter {
 public:
  Admitter(Cluster& cluster, GangSearch& search, Planner& planner, StandIns& standIns);

  // admitter_input.cpp
  void setFlavors(std::vector<model::Flavor> flavors);
  // After the queue tree was replaced.
  void rebuild();
  WorkloadId add(model::Workload spec);
  void update(WorkloadId id, model::Workload spec);
  void remove(WorkloadId id);
  void note(const Changes& changes);
  // More workloads may have become possible victims.
  void wakePreemptors();
  const WorkloadRecord& operator[](WorkloadId id) const { return book_.workloads[id]; }
  bool has(GangId id) const { return id < book_.workloads.end() && book_.workloads[id].live; }
  int leafOf(WorkloadId id, const Symbol& podSet, int job, int index) const;
  std::vector<WorkloadId> takeReshaped() { return std::exchange(reshaped_, {}); }
  void sweepGangs();

  // admitter.cpp
  void decide(model::Decisions& decisions);
  Time nextDecision() const;
  bool heldByBrake(WorkloadId id) const { return heldByBrake_.contains(waiting_.signatureOf(id)); }
  int plansHeld() const;

  // admitter_claims.cpp
  bool reserves() const { return !reservers_.empty(); }
  // In the journal.
  void liftReservations();
  // The admitted workload whose gang this is, unless it is another controller's. Costs a pass over its queue's.
  WorkloadId stoppableWorkloadOf(GangId gang) const;
  // Stops it for a drain.
  void requeue(WorkloadId id, model::Decisions& decisions);

  // admitter_answers.cpp
  Wait explain(WorkloadId id, const Holds& holds);
  std::vector<WorkloadId> ahead(WorkloadId id, size_t most) const;
  model::QuotaState quotaState(const Symbol& queue);
  void describe(std::vector<model::QueueState>& states);

 private:
  // A queue's part in one cycle.
  struct Entry {
    QueueId queue = kNone;
    // Parked, but what it is short of is kept from those after it. Either may be kNone.
    WorkloadId blocker = kNone;
    WorkloadId head = kNone;
    Offer blockerOffer;
    Offer headOffer;

    WorkloadId first() const { return blocker != kNone ? blocker : head; }
    const Offer& offer() const { return blocker != kNone ? blockerOffer : headOffer; }
  };
  using Kept = std::vector<std::pair<QueueId, Usage>>;

  // admitter_input.cpp
  void enter(WorkloadId id);
  void withdraw(WorkloadId id);
  void reshape(WorkloadId id);
  void charge(WorkloadId id, Usage usage);
  void discharge(WorkloadId id);
  void dropClaim(WorkloadId id);
  void dropReservation(WorkloadId id);
  void wakeTree(QueueId queue);
  void markDue(QueueId queue);
  template <typename Visit>
  void forEachLeaf(QueueId queue, const Visit& visit) const {
    if (cluster_.queues[queue].children.empty()) visit(queue);
    for (const QueueId child : cluster_.queues[queue].children) forEachLeaf(child, visit);
  }

  // admitter.cpp
  bool isBlocked() const { return !blocking_.empty(); }
  bool runCycle(QueueId top);
  Entry entryOf(QueueId queue);
  size_t fairest(QueueId queue, std::span<const Entry> entries);
  Usage demandToKeep(const Entry& entry) const;
  void yieldTo(const Kept& kept, WorkloadId id, Verdict& verdict);
  void serve(WorkloadId id, const Kept& kept);
  void admit(WorkloadId id, Offer offer, std::unique_ptr<Rehearsal> room);
  void recordDomains(WorkloadId id, model::Grant& grant, std::span<const StandIns::Spot> spots);

  // admitter_claims.cpp
  void startClaim(WorkloadId id, Verdict verdict);
  void preempt(const Preemption& preemption);
  void countClaims(int sign);
  void settleClaim(WorkloadId id);
  bool stillAwaits(Claim& claim);
  std::vector<WorkloadId> liftReservationsFor(WorkloadId id);
  WorkloadId overdueIn(QueueId queue, Offer& offer);
  bool canOutwait(WorkloadId id, const Offer& offer);
  bool reserveRoom(WorkloadId id, const Offer& offer);

  // admitter_answers.cpp
  Wait diagnose(WorkloadId id, const Holds& holds);
  model::QueueAmounts amountsOf(QueueId queue, const Symbol& resource);

  Cluster& cluster_;
  GangSearch& search_;
  Planner& planner_;
  StandIns& standIns_;
  Book book_;
  Judge judge_{book_, search_};
  Waiting waiting_{book_};
  model::Decisions* decisions_ = nullptr;

  // The tops of the trees that have something to try.
  std::set<QueueId> due_;
  bool claimsDue_ = false;
  Time claimsStuckAt_ = kNever;
  std::map<QueueId, WorkloadId> reservers_;
  std::set<std::pair<Time, QueueId>> overdueAt_;
  // Signatures for which waiting does not help, until the nodes or the queues change.
  std::set<uint64_t> neverFitting_;
  // Signatures whose preemption waits for the brake.
  std::set<uint64_t> heldByBrake_;
  std::set<WorkloadId> blocking_;
  std::vector<WorkloadId> reshaped_;
  // Of removed workloads, until their pods have left.
  std::vector<GangId> orphans_;
  // The scheduler has yet to see what it did.
  bool acted_ = false;
  // Rises with every change to the workloads.
  uint64_t version_ = 0;
  std::pair<uint64_t, uint64_t> explainedAt_;
  HashMap<uint64_t, Wait> explained_;
};

}  // namespace muster::engine
