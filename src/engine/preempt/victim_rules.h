#pragma once

#include "engine/place/picker.h"
#include "engine/place/room_maker.h"
#include "engine/workload/candidate.h"

namespace muster::engine {

// The grounds say how a gang gets room that others have.
enum class Grounds {
  // Terminating pods free it anyway.
  Terminating,
  Evict,
  // The victims must fit elsewhere.
  Consolidate,
  // The gang waits for pods to end by themselves.
  Wait,
};

// Where the victims of a pass can be, so that a hopeless search visits few nodes.
enum class VictimScope { LowerPriority, Listed, AboveQuota, Anywhere };

class Victims;

// Says who may be one claimant's victim. Each policy has the rules within its own family of queues. The rules between
// families, and the shields that hold against all of them, are here.
class VictimRules {
 public:
  // The search runs once for each pass, until one finds a plan.
  struct Pass {
    Grounds grounds = Grounds::Evict;
    VictimScope scope = VictimScope::Anywhere;
    // The pass may evict by priority, or take back what other queues have borrowed.
    bool preempts = false;
    bool reclaims = false;
    // The claimant will end within its queue's stated guarantee.
    bool insideGuarantee = false;
    // The claimant has its right to reclaim only by evicting its own queue's work as well.
    bool needsOwnVictims = false;
    // Victims go in the policy's own order, and not node by node.
    bool keepsOrder = false;
    // The victims are whoever has borrowed the claimant's spare nodes.
    bool clearsSpares = false;
    // The first is equal for claimants that may take the same pods. The second ignores the pods of a few queues.
    uint64_t fingerprint = 0;
    uint64_t roughFingerprint = 0;
    // Under VictimScope::Listed, no other gang can be a victim.
    std::span<const GangId> listed;
  };

  VictimRules(Cluster& cluster, GangId claimant)
      : cluster_(cluster), claimantId_(claimant), claimant_(cluster.gangs[claimant]) {}
  VictimRules(const VictimRules&) = delete;
  VictimRules& operator=(const VictimRules&) = delete;
  virtual ~VictimRules() = default;

  // Leaves out the passes that take back what other queues have borrowed. Call it first.
  void keepToPriority() { keepsToPriority_ = true; }
  // This is a quick test, which spares a look at the nodes.
  virtual bool anyPossible() = 0;
  // Moves on to the next pass that might find a victim, and returns false after the last.
  virtual bool nextPass() = 0;
  const Pass& pass() const { return pass_; }
  GangId claimantId() const { return claimantId_; }
  const GangRecord& claimant() const { return claimant_; }

  // Says why the gang may be evicted as things now stand, for a node that lacks `contended`. With no pod, it is for
  // quota.
  std::optional<model::EvictionCause> causeFor(GangId victim, const PodRecord* pod, DimSet contended);
  // This is false only if causeFor() would refuse all of the queue's work.
  bool mayTakeFrom(QueueId leaf);
  // Victims with a lower pair go first.
  std::pair<int, int> rankOf(const GangRecord& victim) const;
  // On a busy cluster young work is always at hand, so another queue's priorities only weigh on the work that it loses.
  bool weighsPriorityOf(const GangRecord& victim) const;
  // A gang that was passed over for being shielded may be taken from then on.
  Time retryAt() const { return retryAt_; }
  void retryAt(Time time) { retryAt_ = std::min(retryAt_, time); }

  // Says whether the claimant's queue allows it, with its pods seated so and the victims taken so far.
  virtual bool withinQuota(std::span<const Placement> placements) = 0;
  // Takes one more victim to that end, or returns false. restartOrder() comes before each series of calls.
  virtual bool takeForQuota(Victims& victims, RoomMaker& evictor) = 0;
  virtual void restartOrder() {}
  // This is Kueue's measure of how far the claimant borrows once its victims are gone.
  virtual int borrowLevel() const { return 0; }

 protected:
  virtual std::optional<model::EvictionCause> causeWithinFamily(GangId victim, const PodRecord* pod,
                                                                DimSet contended) = 0;
  virtual bool mayReclaimWithinFamily(QueueId leaf) = 0;
  // These are quick tests: whether priority between pods, or a guarantee across families, might give a victim.
  bool outranksAcrossQueues() const;
  bool anyBorrowerOfAnotherFamily() const;
  DimSet chargedDims(const Shape& shape);

  Cluster& cluster_;
  GangId claimantId_;
  const GangRecord& claimant_;
  Pass pass_;
  bool keepsToPriority_ = false;

 private:
  bool takesBackFrom(const GangRecord& victim, const PodRecord& pod, DimSet contended);
  bool wouldCloseCycle(const GangRecord& victim, bool byGuarantee, bool byPriority);
  bool isShielded(const GangRecord& victim, model::EvictionCause cause, const PodRecord* pod);

  bool wasVictim_ = cluster_.evictionGraph.fingerprintOf(claimant_.key()) != 0;
  std::map<EvictionGraph::Lookback, std::set<std::string_view>> ancestors_;
  const Shape* lastShape_ = nullptr;
  DimSet lastShapeDims_ = 0;
  Time retryAt_ = kNever;
};

}  // namespace muster::engine
