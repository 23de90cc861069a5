#pragma once

#include "launch/cluster/spec.h"

// The steps inside a cluster. `client` reads one that exists, and is null for one that is yet to be made.
namespace muster::launch {

// Returns the image to install, or empty if the cluster needs none. If one must be built, this checks that docker and
// the registry work, and adds the steps, which belong before any that costs money.
std::string planMusterImage(Session& session, const ClusterSpec& spec, kube::Client* client, Plan& plan);
// muster, or Kueue and JobSet.
void planControllers(Session& session, const ClusterSpec& spec, kube::Client* client, const std::string& image,
                     Plan& plan);
// The queue objects and the cluster's record.
Step queuesStep(const ClusterSpec& spec);
// The objects through which pods reach the extra networks of h100-80gb-8 machines.
Step tcpxNetworksStep(Session& session);
// What the GPUs' networks, Ray and checkpoints need.
void planAddOns(Session& session, const ClusterSpec& spec, kube::Client* client, Plan& plan);

// For Kueue's and JobSet's controllers.
int64_t controllerMemoryMebibytes(int64_t nodes);

}  // namespace muster::launch
