#pragma once

#include <string>

#include "launch/cloud/session.h"
#include "launch/workload/listing.h"

// What can be done to workloads once they exist.
namespace muster::launch {

// With a name, that one, and without asking. Otherwise all that pass the filter, after asking.
void deleteWorkloads(Session& session, const std::string& space, const std::string& name, const WorkloadFilter& filter);

// A stopped workload gives up its pods and its quota, and keeps its JobSet.
void setWorkloadStopped(Session& session, const std::string& space, const std::string& name, bool stopped);

// Each is also the exit code of `workload list --wait-for-job-completion`.
enum class Ending { Completed = 0, TimedOut = 124, Failed = 125 };

// Says on standard error why, unless it completed. Throws Error if there is no such workload.
Ending awaitWorkload(kube::Client& client, const std::string& space, const std::string& name, Duration timeout);

}  // namespace muster::launch
