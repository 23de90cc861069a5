// The pods and containers that KubeRay adds to a RayJob's own.
#pragma once

#include <string_view>

#include "manifest/value.h"

namespace muster::dialect {

// This names the pod set of the Job that hands the entrypoint to the cluster.
inline constexpr std::string_view kRaySubmitter = "submitter";

bool hasSubmitterJob(const manifest::Value& rayJob);
// Spells out the template that KubeRay would use, so that admission can charge it and add to it.
manifest::Value withSubmitterTemplate(manifest::Value rayJob);
// In SidecarMode, the submitter runs in the head's pod.
manifest::Value withSubmitterSidecar(manifest::Value headTemplate, const manifest::Value& rayJob);
// These two take the spec of a RayCluster. Its autoscaler runs in the head's pod.
bool autoscales(const manifest::Value& raySpec);
manifest::Value withAutoscalerSidecar(manifest::Value headTemplate, const manifest::Value& raySpec);

}  // namespace muster::dialect
