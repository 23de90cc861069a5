#pragma once

#include <functional>

#include "base/process.h"
#include "bench/result.h"
#include "bench/workload.h"
#include "kube/config.h"

namespace muster::bench {

struct ExecuteOptions {
  std::string run;
  // A scheduler on this machine that is running already, to measure.
  std::optional<Process> scheduler;
  // For a backlog: starts the scheduler, once every pod exists.
  std::function<Process()> startScheduler;
  // A measured scheduler's CPU is counted until its last Scheduled event.
  bool expectEvents = true;
};

// Puts the load on a cluster and measures it. A stop signal, the timeout, a lost API server or a scheduler that dies
// ends it early, with a result marked as partial.
Result execute(const kube::Config& config, const Workload& workload, const ExecuteOptions& options);

}  // namespace muster::bench
