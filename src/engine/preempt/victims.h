#pragma once

#include "engine/place/room_maker.h"

namespace muster::engine {

// On what grounds a gang gets room that others have.
enum class Grounds {
  // Terminating pods free it anyway.
  Terminating,
  Preempt,
  Reclaim,
  Consolidate,
  // It waits for pods to end by themselves.
  Wait,
};

// Resources as charged to queues, one bit each.
using DimSet = uint64_t;
constexpr DimSet dimBit(Dim dim) { return DimSet{1} << std::min(dim, 63); }

// Which running pods one claimant may take, and at what loss.
class Victims {
 public:
  Victims(Cluster& cluster, GangId claimant, Grounds grounds, const Charge& charge);

  const GangRecord& claimant() const { return claimant_; }
  Grounds grounds() const { return grounds_; }
  // Equal for claimants that may take the same pods.
  uint64_t fingerprint() const;
  // Equal for those whose choice differs only in the pods of a few queues.
  uint64_t roughFingerprint() const;
  // A quick test that spares a look at the nodes.
  bool anyPossible();
  // Whether the claimant's queues stand as well with the larger charge as with the one given at first.
  bool standingHolds(const Charge& charge);

  // What taking the pod would lose, for a claimant short of `contended`.
  Loss lossOf(PodId id, DimSet contended);
  // Takes the pod and all that must go with it, in the journal. False if a budget or a minimum runtime forbids it.
  bool take(PodId id);
  // When a gang that was passed over for being too young may be taken.
  Time retryAt() const { return retryAt_; }

  int64_t workOf(const PodRecord& pod) const;

 private:
  struct WholeGang {
    int64_t work = 0;
    Time started = kNever;
    bool evictable = true;
  };

  DimSet chargedDims(const Shape& shape);
  DimSet reclaimableDims(QueueId leaf);
  DimSet findReclaimableDims(QueueId leaf);
  // The subgroup that goes with the pod: kNone for the pod alone, 0 for the whole gang.
  int unitOf(const PodRecord& pod) const;
  WholeGang wholeGang(const PodRecord& member);
  bool mayTakeAlone(const PodRecord& pod) const;
  Duration minRuntime(QueueId leaf) const;
  // The ancestor of the leaf just below where its path and the claimant's part.
  QueueId sideOf(QueueId leaf) const;
  std::vector<Standing> standings(const Charge& charge);

  Cluster& cluster_;
  GangId claimantId_;
  const GangRecord& claimant_;
  Grounds grounds_;
  // By depth: the claimant's queue and its ancestors, and the worst standing from each down to the leaf.
  std::vector<QueueId> path_;
  std::vector<Standing> standings_;
  HashMap<GangId, WholeGang> wholeGangs_;
  std::vector<std::pair<uint64_t, DimSet>> reclaimable_;
  const Shape* lastShape_ = nullptr;
  DimSet lastShapeDims_ = 0;
  Time retryAt_ = kNever;
};

}  // namespace muster::engine
