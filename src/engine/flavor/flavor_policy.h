#pragma once

#include <deque>

#include "engine/flavor/admission_search.h"

namespace muster::engine {

// The policy of Kueue's queues, which grant quota by flavor to whole workloads. Turns go in cycles: each takes the
// first workload of every queue in one tree.
class FlavorPolicy final : public QueuePolicy {
 public:
  using QueuePolicy::QueuePolicy;

  void note(const Changes& changes) override;
  void refresh(QueueId leaf) override;
  void beginBatch() override;
  NextLine next() override;
  Served serve(Line& line) override;
  std::optional<Plan> planReservation(GangId id) override;
  std::unique_ptr<VictimRules> victimRules(const Proposal& proposal) override;
  const std::optional<Footprint>& leastRoomOf(Line& line) override;
  bool mayBeInsideGuarantee(Line& line) override;
  bool mayGoOutOfTurn(const Line& line) const override;

  // Under strict order, this is the workload that all others in the queue wait for. Otherwise it is kNone.
  GangId strictlyFirst(QueueId leaf) const;
  // This is what the parked heads of the tree's strict queues keep from the leaf's workloads, at most.
  std::vector<KeptQuota> keptFrom(QueueId leaf);

 private:
  // A queue's part in one cycle.
  struct Entrant {
    GangId gang = kNone;
    QueueId queue = kNone;
    Assignment assignment;
    // The workload is parked at the head of a strict queue, and keeps what it is short of from those after it.
    bool blocks = false;
    uint64_t assignedAtVersion = 0;
  };

  Assignment firstAssignment(GangId id);
  std::optional<Entrant> entrantOf(QueueId leaf);
  bool beginCycle(QueueId top);
  size_t fairest(QueueId queue);
  KeptQuota keptBy(const Entrant& entrant) const;
  Line* lineOfFirstEntrant();
  bool postpones(const Plan& plan);

  // These leaves have admitted workloads that wait for room, and these trees have workloads to try.
  std::set<QueueId> unplaced_;
  std::set<QueueId> due_;
  std::deque<Entrant> cycle_;
  std::vector<KeptQuota> kept_;
  std::map<QueueId, GangId> strictHeads_;
  // These borrowers evict only once no other queue of their tree has a workload to try.
  std::set<GangId> postponed_;
};

}  // namespace muster::engine
