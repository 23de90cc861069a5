#include "dialect/volcano/annotations.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "dialect/core/fields.h"

namespace muster::dialect::volcano {
namespace {

// Volcano takes what it cannot read as true for false.
bool saysNo(std::string_view value) {
  return !value.empty() && value != "1" && lowerCase(value) != "t" && lowerCase(value) != "true";
}

}  // namespace

bool forbidsEviction(const model::Labels& annotations, std::string_view label) {
  return saysNo(label) || std::ranges::any_of(annotations, [](const model::Label& annotation) {
           const std::string_view key = annotation.key.view();
           return key.starts_with("volcano.sh/jdb-") || key == "volcano.sh/cooldown-time" ||
                  (key == kPreemptable && saysNo(annotation.value.view()));
         });
}

std::string idleAnnotation(const model::Labels& annotations) {
  for (const model::Label& annotation : annotations) {
    const std::string_view key = annotation.key.view();
    if (key.starts_with("volcano.sh/task-topology") || key == "volcano.sh/sla-waiting-time" ||
        key == "volcano.sh/revocable-zone") {
      return fmt::format("annotation {} has no effect: muster has no such plugin", key);
    }
  }
  return {};
}

std::string unsupportedNeed(const Pod& pod) {
  constexpr std::string_view kNumaPolicy = "volcano.sh/numa-topology-policy";
  if (const std::string_view policy = annotationOf(pod, kNumaPolicy);
      policy == "restricted" || policy == "single-numa-node") {
    return fmt::format("annotation {} is not supported: muster does not know a node's NUMA layout", kNumaPolicy);
  }
  // Their device plugins wait for the scheduler to name a device.
  for (const auto& [resource, amount] : pod.spec->needs->requests) {
    if (amount > 0 &&
        (resource.view().starts_with("volcano.sh/vgpu-") || resource.view().starts_with("volcano.sh/gpu-")))
      return fmt::format("the resource {} is not supported: use the annotation gpu-fraction or gpu-memory",
                         resource.view());
  }
  return {};
}

}  // namespace muster::dialect::volcano
