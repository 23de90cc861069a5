#pragma once

#include <string>
#include <vector>

#include "kube/client.h"

namespace muster::launch {

// Deletes the jobs, and for a group of pods the jobs that make those. It deletes nothing unless every name is found.
void cancelJobs(kube::Client& client, const std::string& space, const std::vector<std::string>& references,
                bool dryRun);

}  // namespace muster::launch
