#pragma once

#include <string>
#include <vector>

#include "support/live_cluster.h"

// Other projects' controllers, which run beside muster in a network of their own. A program comes from PATH, and its
// CRDs from the folder `crds/<program>` beside it.
namespace muster::test {

// Enters that network. Returns why the test must be skipped, or nothing.
std::string prepareFor(const std::string& program);
// The options of a cluster that has the program's CRDs, and that many nodes with 8 GPUs each.
local::ClusterOptions clusterFor(const std::string& program, int nodes);
// `environment` is NAME=value, beside KUBECONFIG.
void startNeighbour(LiveCluster& cluster, const std::vector<std::string>& command,
                    const std::vector<std::string>& environment = {});

// The spec of a pod that takes all 8 GPUs of a node, or none, in flow style and without its braces.
std::string podSpecText(int gpus, std::string_view container = "main", std::string_view members = "");
// The ClusterQueue and LocalQueue "team", which preempts by priority, and the classes "low" and "high".
std::string gpuQueueText(int gpus);
bool isRunning(const manifest::Value& pod);
bool isBound(const manifest::Value& pod);

}  // namespace muster::test
