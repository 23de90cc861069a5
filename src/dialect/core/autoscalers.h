// What Cluster Autoscaler and Karpenter read: pods that no node fits, and the annotations that keep a node.
#pragma once

#include <string>
#include <string_view>

#include "manifest/value.h"
#include "model/node_demand.h"

namespace muster::dialect {

// A placeholder is a pod that shows an autoscaler what a gang's member needs. No scheduler has its name, so it never
// runs. It is kept out of the job's namespace, whose quota and operators would count it.
inline constexpr std::string_view kPlaceholderNamespace = "kube-system";
inline constexpr std::string_view kPlaceholderScheduler = "muster-placeholder";
inline constexpr std::string_view kPlaceholderLabel = "muster.dev/placeholder";
// This lists the annotations that muster has put on a node to keep it.
inline constexpr std::string_view kHeldAnnotation = "muster.dev/held";

// The result has no name yet. Its nodes must also meet the requirements, which are matchExpressions or null.
manifest::Value placeholderFor(const model::UnseenGang& gang, const model::WantedPods& pods,
                               const manifest::Value& nodeRequirements);
// Placeholders are named by this and a number, so one that no longer stands for the same needs is replaced.
std::string placeholderPrefixOf(const manifest::Value& placeholder);
bool isPlaceholderName(std::string_view name);

// Both take a node's annotations, and return a merge patch for them. A user's own annotations stay as they are.
manifest::Value annotationsToHold(const manifest::Value& annotations);
manifest::Value annotationsToRelease(const manifest::Value& annotations);

}  // namespace muster::dialect
