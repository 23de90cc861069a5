#pragma once

#include "bench/workload.h"
#include "kube/client.h"

// What a run does to a cluster before and after its load. Every call blocks.
namespace muster::bench {

// Has the API server try each template without storing it, then waits for enough ready nodes. Creates nothing.
// Returns the count of ready nodes.
int validateCluster(kube::Client& client, const Workload& workload, bool allowRealCluster, Duration nodeTimeout);

void createNamespaces(kube::Client& client, const Workload& workload, const std::string& run);

// Deletes the run's namespaces, which hold all that it made, and waits until they are gone. Returns their names.
std::vector<std::string> cleanUp(kube::Client& client, const std::string& run, Duration timeout, bool dryRun = false);

// Ready, not cordoned, and without a taint by which Kubernetes marks a node as unfit.
bool takesPods(const manifest::Value& node);

}  // namespace muster::bench
