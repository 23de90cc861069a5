#pragma once

#include "engine/preempt/gate.h"
#include "engine/preempt/victim_rules.h"

namespace muster::engine {

// The work that evicting the pod, or all of the workload, would lose since its last checkpoint. Its gang's earlier
// evictions make it dearer.
int64_t workOf(const Cluster& cluster, const PodRecord& pod);
int64_t workOf(const Cluster& cluster, const GangRecord& workload);

// Takes victims for one pass of one claimant: it knows what must go together, and what that loses.
class Victims {
 public:
  // There are no rules on the grounds Terminating and Wait.
  Victims(Cluster& cluster, EvictionGate& gate, GangId claimant, Grounds grounds, VictimRules* rules);

  const GangRecord& claimant() const { return cluster_.gangs[claimantId_]; }
  Grounds grounds() const { return grounds_; }
  VictimScope scope() const { return rules_ != nullptr ? rules_->pass().scope : VictimScope::Anywhere; }
  // These are as in VictimRules::Pass.
  std::span<const GangId> listed() const { return rules_->pass().listed; }
  uint64_t fingerprint() const;
  uint64_t roughFingerprint() const;

  // From then on, a gang that frees room for several of these pods has its loss spread over them.
  void priceFor(const Demand& demand, const Goal& goal);
  // Only the pods on these nodes make such room. The pool must last until the next call.
  void priceWithin(const Pool& pool) { pool_ = &pool; }
  bool mayTakeFrom(QueueId leaf) const { return leaf != kNone && rules_->mayTakeFrom(leaf); }
  // Returns what taking the pod would lose, for a claimant short of `contended`.
  Loss lossOf(PodId id, DimSet contended);
  // Takes the pod and all that must go with it, in the journal. Its loss must just have been found possible. This
  // returns false if a disruption budget forbids it.
  bool take(PodId id);
  // Takes the workload for its quota, if the rules allow that.
  bool takeForQuota(GangId workload);
  // Takes one pod of the workload for its quota, if the workload can do without that and the rules allow it.
  bool shedForQuota(GangId workload);
  // Says why the gang was last found to be a possible victim.
  model::EvictionCause causeOf(GangId gang) const { return causes_.at(gang); }

 private:
  struct WholeGang {
    int64_t work = 0;
    Time started = kNever;
    bool evictable = true;
  };

  Loss lossOfWaiting(const PodRecord& pod) const;
  Loss lossOfWholeGang(const GangRecord& gang, const PodRecord* pod, const WholeGang& whole) const;
  int podsServedBy(const PodRecord& pod) const;
  Loss lossOfWorkload(GangId id, const PodRecord* pod, DimSet contended);
  bool canShed(const PodRecord& pod) const;
  bool takeWorkload(GangId id);
  bool takeMember(PodId id);
  bool mayRecall() const { return rules_->claimant().recalledInVainInBatch != cluster_.batch; }
  // Returns the subgroup that goes with the pod: kNone for the pod alone, and 0 for the whole gang.
  int unitOf(const PodRecord& pod) const;
  WholeGang wholeGang(GangId id);
  bool mayTakeAlone(const PodRecord& pod) const;
  Duration minRuntime(QueueId leaf) const;

  Cluster& cluster_;
  EvictionGate& gate_;
  GangId claimantId_;
  Grounds grounds_;
  VictimRules* rules_;
  Urgency urgency_;
  // The claimant wants this many pods of about this size.
  int podsWanted_ = 1;
  double sizeWanted_ = 0;
  const Pool* pool_ = nullptr;
  HashMap<GangId, WholeGang> wholeGangs_;
  HashMap<GangId, model::EvictionCause> causes_;
  // A survey asks about far more pods than are taken, so a cause is kept only at the taking.
  model::EvictionCause lastCause_{};
};

}  // namespace muster::engine
