#pragma once

#include "kube/client.h"
#include "local/cluster.h"

// What a local cluster of real nodes holds: its Node objects, and muster as pods.
namespace muster::local {

// Made ahead of the kubelets, which may not give themselves every label.
void createRealNodes(kube::Client& client, const ClusterOptions& options);
// Whether it can take pods, and shows all its GPUs.
bool realNodeIsReady(kube::Client& client, const std::string& name, int gpus);

// From the chart and the registry's image. `serveArguments` are all that the chart does not give.
void installMusterPods(kube::Client& client, const std::vector<std::string>& serveArguments);
// Whether the replicas are ready and the API server calls their webhook. Throws, quoting its log, if one has failed.
bool musterPodsAreReady(kube::Client& client);

}  // namespace muster::local
