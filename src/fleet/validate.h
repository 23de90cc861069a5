#pragma once

#include <string>
#include <vector>

#include "fleet/fleet.h"

namespace muster::fleet {

struct Check {
  std::string name;
  bool passed = false;
  std::string detail;
};

// Count, readiness, capacity, group labels, leases, controllers and any resource slices. The threshold is the share of
// nodes that must be ready and have a live lease.
std::vector<Check> validateFleet(kube::Client& client, const Spec& spec, const ControllerHost* host, double threshold);

// "name (why)" for each controller that is not ready.
std::vector<std::string> laggingControllers(kube::Client& client, const Spec& spec, const ControllerHost* host);
// The fleet's nodes that have no live lease, apart from those that a drill keeps down.
std::vector<std::string> nodesWithoutLease(kube::Client& client, const Spec& spec);

}  // namespace muster::fleet
