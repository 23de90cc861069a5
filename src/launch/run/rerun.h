#pragma once

#include <string>
#include <vector>

#include "launch/jobs/find.h"

namespace muster::launch {

struct RerunRequest {
  std::string space;
  std::string reference;
  // Without this, the copy has the job's name with the next free number.
  std::string name;
  // These replace the jobs that it waited for.
  std::vector<std::string> after;
  bool dryRun = false;
};

// Submits a copy of a job, with its workdir, and returns it.
FoundJob rerunJob(kube::Client& client, const RerunRequest& request);

// The job as its user wrote it, under another name. `workload` is the job's first Workload, or null.
manifest::Value copyOfJob(const FoundJob& job, const manifest::Value& workload, const std::string& name);

}  // namespace muster::launch
