#pragma once

#include "sim/simulation.h"

namespace muster::sim {

// A job of a cluster or a snapshot may have been in line before the run began.
class EarlierWaits {
 public:
  explicit EarlierWaits(const Simulation& simulation);

  // Call it in the order of the binds. The wait counts for the pods that the job's first admission brought.
  Duration of(const SimPod& pod);

 private:
  struct Earlier {
    Duration waited = 0;
    Time firstPodsMade = kNever;
  };

  HashMap<std::pair<Symbol, Symbol>, Earlier> byWorkload_;
};

}  // namespace muster::sim
