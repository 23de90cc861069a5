#pragma once

#include "dialect/history/past_job.h"
#include "kube/client.h"

namespace muster::cli {

// This gives the jobs that have run, by the cluster's history, in order of their first starts. It includes those that
// still exist or still run: tell them by their uid. A job that never started is not in the history.
//
// An empty namespace stands for all, and an empty name for every job of the latest 10,000 attempts or so. Someone with
// rights in only that namespace is answered by the scheduler. The result is empty if there is no history that this
// user can get. This throws Error.
std::vector<dialect::PastJob> pastJobs(kube::Client& client, std::string_view namespaceName,
                                       std::string_view name = {});

}  // namespace muster::cli
