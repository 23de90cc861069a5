#include "dialect/kueue/topology_request.h"

#include <fmt/core.h>

#include "dialect/core/fields.h"

namespace muster::dialect::kueue {
namespace {

constexpr std::string_view kRequiredTopology = "kueue.x-k8s.io/podset-required-topology";

bool placedByKueue(const model::Labels& annotations) {
  return !valueOf(annotations, "kueue.x-k8s.io/workload").empty();
}

}  // namespace

TopologyRequest topologyRequest(const model::Labels& annotations) {
  const std::string_view required = valueOf(annotations, kRequiredTopology);
  const std::string_view preferred = valueOf(annotations, "kueue.x-k8s.io/podset-preferred-topology");
  if ((required.empty() && preferred.empty()) || placedByKueue(annotations)) return {};
  return {.dialect = Dialect::Kueue, .required = required, .preferred = preferred};
}

std::string unhonouredTopology(const Pod& pod, const std::vector<SubgroupSpec>& subgroups, int leaf) {
  const model::Labels& annotations = pod.spec->annotations;
  if (annotations.empty() || placedByKueue(annotations)) return {};
  for (const auto& [key, value] : annotations) {
    if (key.view().starts_with("kueue.x-k8s.io/podset-slice-") || key.view() == "kueue.x-k8s.io/podset-group-name") {
      return fmt::format("annotation {} is not supported", key.view());
    }
  }
  const Symbol required = valueOf(annotations, kRequiredTopology);
  if (required.empty()) return {};
  for (int at = leaf; at >= 0; at = subgroups[at].parent) {
    if (subgroups[at].topology.required == required) return {};
  }
  return fmt::format("annotation {} is not supported here: state the level in the pod's group", kRequiredTopology);
}

}  // namespace muster::dialect::kueue
