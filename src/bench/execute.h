#pragma once

#include <functional>

#include "base/process.h"
#include "bench/result.h"
#include "bench/workload.h"
#include "kube/config.h"

namespace muster::bench {

struct ExecuteOptions {
  std::string run;
  // The processes of a scheduler on this machine that is running already, to measure.
  std::vector<Process> scheduler;
  // For a backlog: starts the scheduler, once every pod exists.
  std::function<std::vector<Process>()> startScheduler;
  // etcd and the API server, where they are on this machine.
  std::vector<Process> controlPlane;
  // A measured scheduler's CPU is counted until its last Scheduled event.
  bool expectEvents = true;
};

// Puts the load on a cluster and measures it. A stop signal, the timeout, a lost API server or a scheduler that dies
// ends it early, with a result marked as partial.
Result execute(const kube::Config& config, const Workload& workload, const ExecuteOptions& options);

}  // namespace muster::bench
