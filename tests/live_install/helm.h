#pragma once

#include <string>
#include <vector>

#include "support/live_cluster.h"

// No container runs on a fake node, so the commands of the chart's Jobs run here, each under its own account.
namespace muster::test {

RunResult runAsPod(LiveCluster& cluster, const manifest::Value& podSpec);
// Helm in kube-system. The output is all that it and its hooks printed. The fleet must let Jobs' pods run on.
RunResult runHelm(LiveCluster& cluster, const std::vector<std::string>& arguments);

}  // namespace muster::test
