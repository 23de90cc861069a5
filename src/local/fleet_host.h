#pragma once

#include <optional>

#include "fleet/fleet.h"
#include "local/cluster.h"

namespace muster::local {

// Runs a fleet's controllers as processes of a local cluster, named fleet-<fleet>-<group>.
class FleetHost : public fleet::ControllerHost {
 public:
  explicit FleetHost(Cluster& cluster) : cluster_(cluster) {}

  // Leaves the cluster's folder in a ConfigMap, so that any copy of the kubeconfig leads back to it.
  static void announce(kube::Client& client, const Cluster& cluster);
  // The folder of the client's cluster, if that is a local cluster on this machine.
  static std::optional<std::string> folderOf(kube::Client& client);

  int leaseSecondsFor(int nodeCount) const override;
  void converge(const fleet::Spec& spec, bool restart) override;
  void stopAll(const std::string& fleet) override;
  std::string problemOf(const fleet::Spec& spec, int group) const override;

 private:
  void stopFrom(const std::string& fleet, int firstGroup);
  void lengthenNodeGrace(int leaseSeconds);

  Cluster& cluster_;
};

// Makes the certificate that the API server shows to fake kubelets, and returns that server's flags for logs and exec.
std::vector<std::string> prepareExec(const Cluster& cluster);
// The controller manager's flag for how long a node may be silent.
std::string nodeGraceFlag(int leaseSeconds);

}  // namespace muster::local
