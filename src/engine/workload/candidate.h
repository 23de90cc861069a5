#pragma once

#include "engine/place/tally.h"
#include "engine/state/cluster.h"

namespace muster::engine {

// How a request stands with a queue's quota, from the worst to the best.
enum class QuotaFit { Never, NoVictims, Preempts, Reclaims, Fits };

// One choice of flavors for a workload.
struct Assignment {
  QuotaFit fit = QuotaFit::Fits;
  int borrowLevel = 0;
  model::Grant grant;
  Usage usage;
  // The queue is short of these.
  std::vector<Slot> contested;
  // There is one flavor for each group of resources of each pod set, and pod sets that choose together count once.
  std::vector<Symbol> flavors;
  model::WaitReason reason = model::WaitReason::None;
};

// A waiting workload as it would be under one assignment. Where its pods must fit, a frozen gang of stand-ins is in the
// cluster for as long as this lives. None of them may have a seat, or be in the journal, when it ends.
class Candidate {
 public:
  Candidate(Cluster& cluster, GangId workload, Assignment assignment, std::optional<model::Gang> layout = {});
  Candidate(const Candidate&) = delete;
  Candidate& operator=(const Candidate&) = delete;
  ~Candidate();

  const Assignment& assignment() const { return assignment_; }
  // This is kNone where quota alone decides.
  GangId gang() const { return gang_; }
  const Demand& demand() const { return demand_; }

 private:
  Cluster& cluster_;
  Assignment assignment_;
  GangId gang_ = kNone;
  Demand demand_;
};

// One way in which a waiting gang could start. A policy makes these, and the scheduler finds room for them.
struct Proposal {
  GangId gang = kNone;
  // These pods need nodes. It is null where quota alone decides.
  const Demand* demand = nullptr;
  Goal goal;
  // The goal costs a queue that shares fairly at least this.
  Charge charge;
  // This is set for a workload that asks for a grant.
  std::shared_ptr<const Candidate> candidate;

  // The gang that the pods of the demand are in.
  GangId placedGang() const { return candidate ? candidate->gang() : gang; }
};

Proposal propose(GangId workload, std::shared_ptr<const Candidate> candidate);

enum class OtherWork { Counted, Ignored };

// Says whether the gang's queue would stay within its stated guarantee if it started.
bool isInsideGuarantee(Cluster& cluster, GangId id, const Charge& charge, const Candidate* candidate,
                       OtherWork otherWork);

}  // namespace muster::engine
