#pragma once

#include "dialect/history/attempt.h"

namespace muster::dialect {

// This is what a job's attempts say of it.
struct PastJob {
  std::string namespaceName;
  std::string kind;
  std::string name;
  // This is empty for plain pods in a group.
  std::string uid;
  std::string user;
  std::string queue;
  // It had at most so many at once.
  double gpus = 0;
  double tpus = 0;
  // Several have commas between them.
  std::string model;
  // This is its last attempt's, or Running while any runs.
  Attempt::Ending outcome = Attempt::Ending::Running;
  std::string reason;
  Time submitted = 0;
  Time firstStart = 0;
  // While it runs, this is when the history was last written.
  Time end = 0;
  // Time in which several attempts ran counts once.
  Duration timeRun = 0;
  // These are in order of their starts.
  std::vector<Attempt> attempts;
};

// The attempts are in order of their starts, and so are the jobs.
std::vector<PastJob> jobsOf(std::vector<Attempt> attempts);

}  // namespace muster::dialect
