#pragma once

#include "engine/schedule/policies.h"
#include "engine/schedule/throttle.h"

namespace muster::engine {

// Nearly any change may give a parked line a victim. So those lines are tried again by the clock, and before a batch
// ends that has started what they might evict at once. A round is taken a bounded amount at a time.
class Retries {
 public:
  Retries(const Mechanism& mechanism, const Policies& policies)
      : parts_(mechanism), cluster_(mechanism.cluster), policies_(policies) {}

  void beginBatch();
  // Call this when no line is awake. It returns whether it woke one, or evicted for a gang that holds a reservation.
  bool run();
  Time nextDecision() const;

 private:
  bool anyToRetry() const { return parts_.waitList.anyClaimants() || !parts_.holds.reservers().empty(); }
  void listLines();
  bool retryReservers();

  Mechanism parts_;
  Cluster& cluster_;
  Policies policies_;
  Throttle throttle_{kRetryPeriod};
  // These are the signatures of the lines that have yet to get their turn in this round, the last first.
  std::vector<uint64_t> round_;
  Time roundGoesOnAt_ = 0;
  bool isFirstCall_ = true;
  bool timerRang_ = false;
  int runsInBatch_ = 0;
  int64_t spentInBatch_ = 0;
  uint64_t versionSeen_ = 0;
};

}  // namespace muster::engine
