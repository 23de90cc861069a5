#pragma once

#include <string>
#include <vector>

#include "manifest/value.h"

// What `muster info` shows.
namespace muster::launch {

// For each of the LocalQueues or ClusterQueues: {name, namespace, admitted, pending, flavors: [{flavor, resource,
// reserved, quota}]}. A LocalQueue's quota is its ClusterQueue's.
manifest::Value queueUsage(const std::vector<manifest::Value>& queues,
                           const std::vector<manifest::Value>& clusterQueues);
// With a column for each flavor and resource.
std::string queueUsageTable(const manifest::Value& usage);

}  // namespace muster::launch
