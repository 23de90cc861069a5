#pragma once

#include <boost/container/small_vector.hpp>

#include "engine/preempt/victims.h"

namespace muster::engine {

// Who may be a workload's victim: Kueue's rules, by its queue's preemption policies or by fair sharing in its cohort.
class FlavorVictims final : public VictimRules {
 public:
  FlavorVictims(Cluster& cluster, const Proposal& proposal);

  bool anyPossible() override;
  bool nextPass() override;
  bool withinQuota(std::span<const Placement> placements) override;
  bool takeForQuota(Victims& victims, RoomMaker& evictor) override;
  void restartOrder() override {
    orderIsRestarted_ = true;
    secondRound_ = false;
  }
  int borrowLevel() const override;

 private:
  using SlotList = boost::container::small_vector<Slot, 8>;

  // What a pass allows.
  struct Terms {
    bool mayBorrow = true;
    bool bySecondFairRule = false;
  };

  // flavor_victims.cpp
  std::vector<Terms> listPasses();
  void findWhereOwed();
  bool anyCandidate(const std::function<bool(GangId)>& test) const;
  void orderCandidates();
  void listBeforeShrinking();
  bool mayReclaim() const;
  bool takesOnlyItsOwn() const;
  bool mightGetQuota();
  bool permits(model::PreemptionPolicy policy, const GangRecord& victim) const;
  // The lowest queue above both the leaf and the claimant's, or kNone if they are in different trees.
  QueueId sharedWith(QueueId leaf) const;
  // Says whether the claimant's side of that queue stays within its own total.
  bool isOwed(QueueId shared) const { return std::ranges::count(owedAt_, shared) > 0; }
  bool borrowsUpTo(QueueId leaf, QueueId shared, std::span<const Slot> slots) const;
  SlotList slotsAtStake(const PodRecord* pod, DimSet contended) const;
  bool mayReclaimWithinFamily(QueueId leaf) override { return pass_.reclaims && ledger_.borrowsAtAll(leaf); }
  std::optional<model::EvictionCause> causeWithinFamily(GangId id, const PodRecord* pod, DimSet contended) override;
  bool helpsQuota(GangId id) const;

  // flavor_victims_fair.cpp
  std::optional<model::EvictionCause> causeByShare(const GangRecord& victim);
  QueueId mostBorrowing(QueueId queue) const;
  bool takeByShare(Victims& victims);

  FlavorLedger& ledger_;
  const model::AdmissionRules& rules_;
  // An admitted workload that has lost its room has its quota already. Kueue itself evicts no workload for it.
  bool admitted_;
  bool evictsWorkloads_;
  Usage usage_;
  std::vector<DimSet> dimsOfUsage_;
  std::vector<Slot> contested_;
  bool hasPods_;

  std::optional<std::vector<Terms>> passes_;
  Terms terms_;
  std::vector<QueueId> owedAt_;
  // The claimant's queue lets it evict these workloads of its own.
  std::vector<GangId> outranked_;
  // These hold contested quota, and are in the order in which they go.
  std::vector<GangId> candidates_;
  // Those among them that may shrink give up pods before any is stopped. The next one is last.
  std::vector<GangId> shrinkable_;
  // Sooner still go those that have not started, and those that were added to another. The next one is last.
  std::vector<GangId> beforeShrinking_;
  bool orderIsRestarted_ = false;
  size_t nextCandidate_ = 0;
  // Under fair sharing these are indices into the candidates, with each queue's next one last.
  std::map<QueueId, std::vector<size_t>> untried_;
  std::map<QueueId, std::vector<size_t>> passedOver_;
  bool secondRound_ = false;
};

// Says whether the workload may evict other workloads at all, under its queue's rules.
inline bool preempts(const model::AdmissionRules& rules, const model::Workload& workload) {
  return rules.withinQueue != model::PreemptionPolicy::None || rules.reclaim != model::PreemptionPolicy::None ||
         !workload.supersedes.empty();
}

}  // namespace muster::engine
