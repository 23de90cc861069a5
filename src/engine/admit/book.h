#pragma once

#include "engine/admit/layout.h"
#include "engine/admit/ledger.h"
#include "engine/admit/rehearsal.h"
#include "engine/schedule/holds.h"

// What the parts of admission share.
namespace muster::engine {

using WorkloadId = GangId;
enum class PreemptionCause { WithinQueue, Reclaim, ReclaimWhileBorrowing, FairSharing, Drain };
struct Preemption {
  WorkloadId victim = kNone;
  WorkloadId claimant = kNone;
  PreemptionCause cause = PreemptionCause::WithinQueue;
};
inline model::Eviction evictionFor(const Preemption& preemption, int64_t accelerators) {
  using enum model::EvictionCause;
  constexpr std::array kCauses{Preempted, Reclaimed, ReclaimedWhileBorrowing, FairSharing, Drained};
  return {.gang = preemption.victim,
          .ofWorkload = true,
          .wholeGang = true,
          .cause = kCauses[static_cast<size_t>(preemption.cause)],
          .claimant = preemption.claimant,
          .accelerators = accelerators};
}
struct Wait {
  model::WaitReason reason = model::WaitReason::None;
  std::string message;
  std::vector<Symbol> flavors;
};

inline bool preempts(const model::AdmissionRules& rules) {
  return rules.withinQueue != model::PreemptionPolicy::None || rules.reclaim != model::PreemptionPolicy::None;
}

// How a request stands with a queue's quota. Worst first.
enum class Fit { Never, NoVictims, Preempts, Reclaims, Fits };

// The flavor that a pod set, and any that choose with it, got for one group of resources.
struct Choice {
  int podSet = 0;
  Symbol flavor;

  auto operator<=>(const Choice&) const = default;
};

// Flavors for a workload, chosen by quota alone.
struct Offer {
  Fit fit = Fit::Fits;
  int borrowLevel = 0;
  model::Grant grant;
  Usage usage;
  // The slots that it is short of.
  std::vector<Slot> contested;
  std::vector<Choice> choices;
  // Unless it fits.
  model::WaitReason reason = model::WaitReason::None;
};

// Room, and for a claim quota, that is kept for a workload until others are gone.
struct Claim {
  Offer offer;
  // Null where quota alone decides.
  std::unique_ptr<Rehearsal> room;
  std::vector<Holds::PodRef> awaitedPods;
  std::vector<WorkloadId> awaitedWorkloads;
};

struct WorkloadRecord {
  bool live = false;
  model::Workload spec;
  GangId gang = kNone;
  // kNone unless its queue is a leaf with admission rules.
  QueueId queue = kNone;
  std::vector<std::vector<Layout::Leaf>> leaves;
  // What the ledger has from it, for its grant or its claim.
  Usage charged;
  // Its victims are on their way out.
  std::unique_ptr<Claim> claim;
  // It is overdue, and waits for others to end by themselves.
  std::unique_ptr<Claim> reservation;
  // Those that have taken its place. It never takes theirs, nor that of any that took theirs, so evictions form no
  // cycle.
  std::vector<WorkloadId> displacedBy;
  // The grant was decided here, and not found in the cluster.
  bool ownGrant = false;
  uint64_t admittedInBatch = 0;
  uint64_t recalledInBatch = 0;
  uint64_t claimedInBatch = 0;
};

struct Book {
  explicit Book(Cluster& shared) : cluster(shared), ledger(shared.queues), flavors(shared.nodes) {}

  const model::AdmissionRules& rulesOf(QueueId queue) const { return *cluster.queues[queue].spec.admission; }
  const model::AdmissionSettings& settings() const { return cluster.settings.admission; }

  // Nobody has heard of a grant from this batch, so it can be taken back. Only once, since two might take turns.
  bool isRecallable(const WorkloadRecord& record) const {
    return record.admittedInBatch == cluster.batch && record.recalledInBatch != cluster.batch;
  }

  Cluster& cluster;
  Ledger ledger;
  Flavors flavors;
  Slots<WorkloadRecord, GangId> workloads;
  // By queue, those with a grant or a claim.
  std::vector<std::set<WorkloadId>> holders;
  std::set<WorkloadId> evicting;
  // Those with a displacedBy.
  std::set<WorkloadId> displaced;
  // Oldest first.
  std::vector<WorkloadId> claimants;
};

}  // namespace muster::engine
