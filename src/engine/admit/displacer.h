#pragma once

#include "engine/admit/book.h"

namespace muster::engine {

struct Displacement {
  // Empty if those already leaving make enough room.
  std::vector<Preemption> victims;
  // Of the first contested slot, once they are gone.
  int borrowLevel = 0;
  std::vector<Holds::PodRef> awaitedPods;
};

// Finds the workloads that must go for another to fit. It changes nothing but the rehearsal's placements.
class Displacer {
 public:
  struct Room {
    Rehearsal& rehearsal;
    GangSearch& search;
  };

  // Without a room, only quota counts.
  Displacer(Book& book, WorkloadId claimant, const Usage& usage, std::span<const Slot> contested,
            const Room* room = nullptr);

  std::optional<Displacement> run();

 private:
  struct Candidate {
    WorkloadId id = kNone;
    PreemptionCause cause = PreemptionCause::WithinQueue;
    // The lowest queue above both it and the claimant.
    QueueId shared = kNone;
    // The claimant's side of that queue stays within its own total.
    bool owed = false;
    // It may go even if the claimant ends up borrowing.
    bool evenToBorrow = true;
  };
  struct Lifted {
    Candidate candidate;
    std::vector<Cluster::Move> seats;
  };

  // displacer.cpp
  void collect(QueueId queue, const Candidate& pattern);
  void collectAll();
  bool permitted(const WorkloadRecord& victim, model::PreemptionPolicy policy) const;
  bool goesBefore(const Candidate& left, const Candidate& right) const;
  bool lift(const Candidate& candidate);
  void liftSeats(Lifted& lifted);
  bool borrowsByGrants(QueueId leaf);
  void setAside(const Lifted& lifted, bool aside);
  void restoreAll();
  bool fits(bool mayBorrow);
  bool hopeless();
  void spare(bool mayBorrow);
  bool stillBorrows(const Candidate& candidate) const;
  bool byPolicy();

  // displacer_fair.cpp
  using Pending = std::map<QueueId, std::vector<Candidate>>;
  QueueId neediest(QueueId parent, const Pending& pending) const;
  std::pair<Share, Share> sharesAgainst(const Candidate& candidate, bool afterLoss);
  bool takeFairly(Candidate candidate, PreemptionCause cause);
  bool firstRound(Pending pending, Pending& passedOver);
  bool secondRound(Pending pending);
  bool byShare();

  Book& book_;
  Ledger& ledger_;
  WorkloadId id_;
  const WorkloadRecord& claimant_;
  const model::AdmissionRules& rules_;
  const Usage& usage_;
  std::span<const Slot> contested_;
  const Room* room_;
  std::vector<Candidate> candidates_;
  std::vector<Lifted> lifted_;
};

}  // namespace muster::engine
