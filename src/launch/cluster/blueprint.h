#pragma once

#include "launch/cluster/spec.h"

// Clusters that Cluster Toolkit's gcluster makes and destroys.
namespace muster::launch {

// `reservation` is gcloud's description of it, or null.
void planBlueprint(Session& session, const ClusterSpec& spec, const manifest::Value& reservation, bool clusterExists,
                   Plan& plan);
// False, and adds nothing, unless this machine or the bucket has the cluster's blueprint.
bool planBlueprintRemoval(Session& session, const std::string& stateBucket, const std::string& destroys, Plan& plan);

// The cluster's name, and five digits that tell its project and region.
std::string deploymentName(std::string_view project, std::string_view region, std::string_view cluster);

}  // namespace muster::launch
