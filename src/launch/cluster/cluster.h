#pragma once

#include <string>
#include <vector>

#include "launch/cluster/spec.h"

// What the `cluster` commands do. Each plans, then applies, and may be run again after a failure.
namespace muster::launch {

void createGkeCluster(Session& session, const ClusterSpec& spec);
// Adds the controller and the queues to a cluster that exists, on GKE or elsewhere. With 0 GPU nodes, they are counted.
void adaptCluster(Session& session, ClusterSpec spec);
void deleteGkeCluster(Session& session, const std::string& stateBucket);

struct LocalOptions {
  // For pods of jobs that have no muster.dev/run-for.
  Duration jobRunFor = 30 * kSecond;
  // Serve logs and exec.
  bool exec = false;
};

// Returns the path of its kubeconfig.
std::string createLocalCluster(Session& session, const ClusterSpec& spec, const LocalOptions& options);
void deleteLocalCluster(Session& session);

// Keeps an image on every node of the device's kind, through a DaemonSet named `key`.
void cacheImage(Session& session, const Device& device, const std::string& image, const std::string& key);

// ", with 2 workloads: a, b", or empty if none is unfinished or the cluster does not answer.
std::string workloadsAtStake(Session& session);

}  // namespace muster::launch
