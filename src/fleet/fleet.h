#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fleet/spec.h"
#include "kube/client.h"

// Making and removing fleets. Every call blocks.
namespace muster::fleet {

// Whether the cluster has nodes that are not fake. If so, and that is not allowed, throws InputError naming
// --allow-real-cluster.
bool checkForRealNodes(kube::Client& client, bool allowed);

struct NodeChanges {
  int created = 0;
  int updated = 0;
  int unchanged = 0;
  int removed = 0;
};

// Runs a fleet's controllers somewhere other than in Deployments.
class ControllerHost {
 public:
  virtual ~ControllerHost() = default;
  // For a spec that leaves it open.
  virtual int leaseSecondsFor(int nodeCount) const = 0;
  // Afterwards exactly the spec's controllers run. With `restart`, none of them is from before.
  virtual void converge(const Spec& spec, bool restart) = 0;
  virtual void stopAll(const std::string& fleet) = 0;
  // Why that group's controller is not running, or empty.
  virtual std::string problemOf(const Spec& spec, int group) const = 0;
};

// What creating a fleet applies besides nodes: its ConfigMap and, without a host, its controllers.
std::vector<manifest::Value> fleetObjects(const Spec& spec, const ControllerHost* host);

// Settings, controllers and nodes. Returns when every controller is ready and every node has a live lease.
NodeChanges createFleet(kube::Client& client, const Spec& spec, ControllerHost* host = nullptr, bool dryRun = false,
                        const std::function<void(const std::string&)>& showProgress = {});

// Removes what the named fleet made, and nothing else. Returns "Kind/name" of each.
std::vector<std::string> deleteFleet(kube::Client& client, const std::string& name, ControllerHost* host = nullptr,
                                     bool dryRun = false);

}  // namespace muster::fleet
