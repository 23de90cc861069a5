#include "dialect/owners/unhonoured.h"

#include <fmt/core.h>

#include "dialect/jobset/job_set.h"
#include "dialect/kueue/topology_request.h"
#include "dialect/owners/inherited.h"
#include "dialect/owners/shapes.h"
#include "dialect/volcano/annotations.h"

namespace muster::dialect {
namespace {

// The annotation of KAI's or Volcano's that requires a topology, or empty.
std::string_view requiringAnnotation(const Inherited& inherited) {
  if (!inherited.annotation(kRequiredPlacement).empty()) return kRequiredPlacement;
  const std::string_view mode = inherited.annotation(volcano::kTopologyMode);
  if (!mode.empty()) return mode == "soft" ? "" : volcano::kTopologyMode;
  return inherited.annotation(volcano::kHighestTier).empty() ? "" : volcano::kHighestTier;
}

std::string unhonouredPlacement(const Pod& pod, OwnerChain owners, const std::vector<SubgroupSpec>& subgroups,
                                int leaf) {
  const std::string_view key = requiringAnnotation(Inherited(pod, owners));
  if (key.empty()) return {};
  if (subgroups.empty()) {
    constexpr std::string_view kInstead = "kueue.x-k8s.io/podset-required-topology";
    if (!annotationOf(pod, kInstead).empty()) return {};
    return fmt::format("annotation {} is not supported in a ClusterQueue: use {}", key, kInstead);
  }
  for (int at = leaf; at >= 0; at = subgroups[at].parent) {
    if (!subgroups[at].topology.required.empty()) return {};
  }
  return fmt::format("annotation {} is not supported here: state the level in the pod's group", key);
}

}  // namespace

std::string unhonouredExclusivity(const Pod& pod, const SubgroupSpec& leaf) {
  const std::string_view key = annotationOf(pod, jobset::kExclusiveAnnotation);
  if (key.empty() || !leaf.exclusiveLabel.empty()) return {};
  // JobSet's webhook turns it into affinity on the first pod and a node selector on the others.
  const model::Needs& needs = *pod.spec->needs;
  if (!needs.affinity.empty() || !valueOf(needs.nodes.selector, key).empty() ||
      !valueOf(needs.nodes.selector, jobset::kNamespacedJobLabel).empty()) {
    return {};
  }
  return fmt::format("annotation {} is honoured only on a JobSet whose pods name no other group",
                     jobset::kExclusiveAnnotation);
}

std::string unhonouredRequest(const Pod& pod, OwnerChain owners, const std::vector<SubgroupSpec>& subgroups, int leaf) {
  std::string problem = kueue::unhonouredTopology(pod, subgroups, leaf);
  if (problem.empty()) problem = unhonouredPlacement(pod, owners, subgroups, leaf);
  return problem.empty() ? volcano::unsupportedNeed(pod) : problem;
}

}  // namespace muster::dialect
