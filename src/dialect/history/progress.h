#pragma once

#include "dialect/core/footprint.h"
#include "dialect/history/attempt.h"

namespace muster::dialect {

// From this time on, an attempt holds so many more devices of a model, or fewer. The time is the pod's own, so news
// that comes late corrects what was counted meanwhile.
struct HoldChange {
  Time at = 0;
  Symbol model;
  Accelerators more;

  HoldChange undoneAt(Time time) const { return {time, model, {-more.gpus, -more.tpus}}; }
  bool operator==(const HoldChange&) const = default;
};

// This says what has become of an attempt since it was last asked about.
struct AttemptProgress {
  // This tells it from the other attempts that one controller has seen.
  uint64_t serial = 0;
  std::vector<HoldChange> changes;
  // Both count from its start.
  double borrowedGpuSeconds = 0;
  double borrowedTpuSeconds = 0;
  bool ended = false;
  // A running attempt has this if its pods have changed. One that has ended lacks it if all its binds failed.
  std::optional<Attempt> record;
};

}  // namespace muster::dialect
