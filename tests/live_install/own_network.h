#pragma once

#include <string>

#include "support/live_cluster.h"
#include "support/own_network.h"

// A webhook behind a Service has the API server dial a pod's address. So these tests run where nothing but loopback
// exists, and an address on it stands for a pod's.
namespace muster::test {

// Makes kPodAddress the ready endpoint of a Service in kube-system.
void routeToOwnAddress(LiveCluster& cluster, std::string_view service, int64_t port);
// The path of a kubeconfig for a service account of kube-system.
std::string kubeconfigOfAccount(LiveCluster& cluster, const ScratchFolder& scratch, const std::string& account);

}  // namespace muster::test
