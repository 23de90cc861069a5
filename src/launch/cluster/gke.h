#pragma once

#include "launch/cluster/spec.h"

// The steps on Google Cloud's side. `described` is gcloud's description of the cluster, or null if it is yet to be
// made.
namespace muster::launch {

// Checks --gke-version against its release channel; without one, the default of the rapid channel.
std::string chooseGkeVersion(Session& session, const ClusterSpec& spec);
// Null if there is none. Waits for what an interrupted run left in progress.
manifest::Value settledCluster(Session& session);

Step createClusterStep(Session& session, const ClusterSpec& spec, const std::string& version);
// Authorized networks, and for a cluster that exists the add-ons that it lacks.
void planClusterUpdates(Session& session, const ClusterSpec& spec, const manifest::Value& described, Plan& plan);
// Networks and placement, then the pools to delete, resize and create. `nodes` are the cluster's, if it exists.
void planNodePools(Session& session, const ClusterSpec& spec, const manifest::Value& described,
                   const std::vector<manifest::Value>& nodes, const std::string& version, Plan& plan);
// `pools` are the names of the node pools that will exist by then.
void planAutoprovisioning(Session& session, const ClusterSpec& spec, const manifest::Value& described,
                          const std::vector<std::string>& pools, Plan& plan);
// The TensorBoard, and the checkpoint service's access to its bucket.
void planCloudExtras(Session& session, const ClusterSpec& spec, Plan& plan);

// The extra networks of h100-80gb-8 machines are numbered from 1.
inline constexpr int kTcpxNetworks = 4;
std::string tcpxNetworkName(const Session& session, int number);
std::string tcpxSubnetName(Session& session, int number);
// The names that `gcloud compute GROUP... list` prints, among those that start with the cluster's.
std::vector<std::string> listComputeNames(Session& session, const Arguments& group);

// Where muster keeps files for the session's GKE cluster.
std::string gkeFolder(Session& session);

}  // namespace muster::launch
