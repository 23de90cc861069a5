#pragma once

#include "engine/state/cluster.h"

namespace muster::engine {

// Lets work that any change might call for run at most once a period.
struct Throttle {
  Duration period = 0;
  Time notBefore = 0;
  uint64_t doneAtVersion = 0;

  Time next(const Cluster& cluster) const { return doneAtVersion == cluster.version ? kNever : notBefore; }
  bool take(const Cluster& cluster) {
    if (next(cluster) > cluster.now) return false;
    notBefore = cluster.now + period;
    doneAtVersion = cluster.version;
    return true;
  }
};

}  // namespace muster::engine
