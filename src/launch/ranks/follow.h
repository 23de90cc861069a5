#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launch/jobs/job_watch.h"
#include "launch/ranks/fan_out.h"

namespace muster::launch {

struct Followed {
  // Empty if the logs ended before the job did.
  std::optional<JobEnding> ending;
  // The job's pods at the end.
  RankedPods ranked;
  RankFailures failures;
};

// Prints the logs of the job's pods as they come, through its wait in a queue, its evictions and its restarts. Where
// `fanOut` names no ranks, it takes all, and returns when the job has ended.
Followed followLogs(kube::Client& client, const FoundJob& job, const FanOut& fanOut, const LogOptions& options);

// "exit code 7" for each rank that has failed.
RankFailures exitsOf(const RankedPods& ranked);
// Says on standard error how the job ended.
void reportBadEnd(const std::string& name, const Followed& followed);
// The exit code of the pod that failed first, or 1 if none has one.
int exitCodeOfFailure(const std::vector<manifest::Value>& pods);

// Says on standard error what keeps pods from starting on their nodes, such as an image that cannot be pulled. Each
// cause is said once.
class StartReporter {
 public:
  void report(const std::vector<manifest::Value>& pods);

 private:
  std::set<std::string> told_;
};

}  // namespace muster::launch
