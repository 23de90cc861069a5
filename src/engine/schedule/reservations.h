#pragma once

#include "engine/schedule/policies.h"
#include "engine/schedule/throttle.h"

namespace muster::engine {

// Gives each queue's first in line a reservation once it has waited long enough, so that small jobs cannot pass it for
// ever.
class Reservations {
 public:
  Reservations(const Mechanism& mechanism, const Policies& policies)
      : parts_(mechanism), cluster_(mechanism.cluster), policies_(policies) {}

  void note(const Changes& changes);
  void beginBatch() { madeInBatch_.clear(); }
  // The queue's first in line may now be due one.
  void check(QueueId leaf) { toCheck_.insert(leaf); }
  // Looks at one queue, and returns whether there may be more to do.
  bool reserveNext();
  // Makes or replaces the gang's reservation, and returns whether it has one.
  bool reserve(GangId id);
  // When rare room comes free, the largest gang that fits it and is due a reservation goes out of turn. So does a
  // workload that has a reservation. This returns its line, or null.
  Line* firstForRareRoom();
  // This returns kNone if the queue has no reservation.
  GangId reserverIn(QueueId leaf) const;
  // Says whether the line has its queue's reservation, or would get the next.
  bool isFirstInQueue(const Line& line) const;
  Time nextDecision() const;

 private:
  void revive(std::vector<uint64_t>& signatures);
  QueueId takeLongestWaiting();
  bool holdTooMuch() const;

  Mechanism parts_;
  Cluster& cluster_;
  Policies policies_;
  std::set<QueueId> toCheck_;
  // These queues are due a reservation, and wait for another to end.
  std::set<QueueId> nextInTurn_;
  HashMap<QueueId, int> madeInBatch_;
  Deadlines<QueueId> timers_;
  // These lines could not reserve. The first are tried again when the nodes change, and the others by the clock.
  std::vector<uint64_t> neverFitting_;
  std::vector<uint64_t> setAside_;
  Throttle throttle_{kMinute};
};

}  // namespace muster::engine
