#pragma once

#include <string>

#include "launch/cloud/session.h"

// What `cluster list` and `cluster describe` print, as the objects of their JSON output.
namespace muster::launch {

// Arrays of {name, location, status, version, nodes}. The location of a local cluster is "local".
manifest::Value listLocalClusters();
manifest::Value listGkeClusters(Session& session, bool onlyRegion);

// {nodePools: [{name, slice, type, expectedHealthyNodes, healthyNodes, nodes}], tpuNodes, gpuNodes, runningPods}
manifest::Value describeNodePools(kube::Client& client, const std::string& cluster);

}  // namespace muster::launch
