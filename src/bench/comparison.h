#pragma once

#include "bench/clusterloader.h"

namespace muster::bench {

struct ComparisonOptions {
  // Of Entrant::names().
  std::vector<std::string> schedulers;
  int repeats = 3;
  RecordOptions records;
};

// Runs the scenario for each scheduler on a fresh local cluster, round after round, each in a folder of its own beneath
// `folder`. A stop signal ends it after the partial result of the present run.
std::vector<Result> compareSchedulers(const Scenario& scenario, const ComparisonOptions& options,
                                      const std::string& folder);

}  // namespace muster::bench
