#pragma once

#include "engine/preempt/victim_rules.h"

namespace muster::engine {

// Who may be a victim among queues that share fairly. The passes move pods, reclaim, preempt, and then do the last two
// together: a move loses no room, and reclaim spares the claimant's own team.
class ShareVictims final : public VictimRules {
 public:
  ShareVictims(Cluster& cluster, const Proposal& proposal)
      : VictimRules(cluster, proposal.gang), charge_(proposal.charge) {}

  bool anyPossible() override;
  bool nextPass() override;
  bool withinQuota(std::span<const Placement> placements) override;
  bool takeForQuota(Victims& victims, RoomMaker& evictor) override;

 private:
  enum class PassKind { Consolidate, Reclaim, Preempt, BothWithinShare, BothWithinQuota, Done };

  bool begin(PassKind kind);
  bool beginBoth(Standing wanted);
  bool mayReclaimWithinFamily(QueueId leaf) override;
  std::optional<model::EvictionCause> causeWithinFamily(GangId victim, const PodRecord* pod, DimSet contended) override;
  std::vector<Standing> standingsWithout(const Charge& less);
  bool outranksOwnQueue() const;
  bool anyReclaimable();
  DimSet reclaimableDims(QueueId leaf);
  DimSet findReclaimableDims(QueueId leaf);

  const Charge& charge_;
  PassKind next_ = PassKind::Consolidate;
  // anyPossible() has found the first pass already.
  bool passIsAhead_ = false;
  // For each depth, this is the worst standing from the claimant's ancestor there down to its leaf.
  std::vector<Standing> standings_;
  std::vector<Standing> triedWithOwnVictims_;
  Breach shortfall_;
  std::vector<std::pair<uint64_t, DimSet>> reclaimable_;
};

}  // namespace muster::engine
