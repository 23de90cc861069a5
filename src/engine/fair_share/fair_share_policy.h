#pragma once

#include "engine/fair_share/usable_nodes.h"
#include "engine/schedule/queue_policy.h"

namespace muster::engine {

// The policy of KAI's and Volcano's queues and of the default queue. At each level of the tree, the turn goes to the
// child that is furthest from its due.
class FairSharePolicy final : public QueuePolicy {
 public:
  explicit FairSharePolicy(const Mechanism& mechanism) : QueuePolicy(mechanism), usableNodes_(mechanism.cluster) {}

  void note(const Changes& changes) override;
  void refresh(QueueId leaf) override;
  // Shares hold still from one call of this to the next.
  void beginBatch() override;
  NextLine next() override;
  std::unique_ptr<VictimRules> victimRules(const Proposal& proposal) override;

 private:
  // The smaller goes first. Queue ids follow age.
  struct Rank {
    // With its next gang the queue is within its quota (0), within its share (1) or over it (2).
    int standing = 0;
    int64_t negatedPriority = 0;
    double dominantRatioAfter = 0;
    double dominantRatio = 0;
    QueueId queue = kNone;

    auto operator<=>(const Rank&) const = default;
  };
  struct QueueTurn {
    Line* next = nullptr;
    std::optional<Rank> rank;
    std::set<Rank> children;
    // This is of the next line, which may be gone by the time that an ancestor is ranked again.
    Charge charge;
  };

  Rank rankOf(QueueId queue, const Charge& charge);
  void reviewHope(GangId id);
  bool couldEverRun(Line& line);

  UsableNodes usableNodes_;
  std::vector<QueueTurn> turns_;
  // These gangs may have become hopeless, or have stopped being so.
  std::vector<GangId> toReview_;
  bool reviewAll_ = false;
};

}  // namespace muster::engine
