#include "dialect/dra/extended.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/sha1.h"

namespace muster::dialect::dra {

using manifest::Value;

std::vector<ExtendedRequest> extendedRequestsOf(const PodSpec& pod, const Symbol& resource, const Symbol& className) {
  std::vector<ExtendedRequest> requests;
  const auto add = [&](size_t index, int64_t count) {
    Option option{.name = fmt::format("request-{}", index),
                  .className = className,
                  .count = static_cast<int>(std::min<int64_t>(count, 1 << 20))};
    return requests.insert(requests.end(), {std::move(option), resource});
  };
  for (const bool runsFirst : {false, true}) {
    for (size_t index = 0; index < pod.extendedUses.size(); ++index) {
      const ExtendedUse& use = pod.extendedUses[index];
      if (use.resource != resource || use.runsFirst != runsFirst) continue;
      auto request = std::ranges::find(requests, use.count, [](const ExtendedRequest& it) { return it.option.count; });
      if (!runsFirst || request == requests.end()) request = add(index, use.count);
      request->containers.push_back(use.container);
    }
  }
  // A pod of a trace has no containers.
  if (requests.empty()) add(0, model::amountOf(pod.needs->requests, resource.view()));
  return requests;
}

ClaimSpec claimSpecOf(std::span<const ExtendedRequest> requests) {
  ClaimSpec spec;
  for (const ExtendedRequest& request : requests) spec.requests.push_back({request.option});
  spec.problem = whyTooLarge(spec);
  return spec;
}

Symbol extendedClaimNameOf(const Pod& pod) {
  if (const Symbol* stated = model::findLabel(pod.claimNames, kExtendedClaimUse)) return *stated;
  return fmt::format("{:.220}-extended-resources-{:.5}", pod.name, sha1Hex(pod.name + pod.uid));
}

Value extendedClaimFor(const Pod& pod, std::span<const ExtendedRequest> requests) {
  const Value owner = Value::object(
      {{"apiVersion", "v1"}, {"kind", "Pod"}, {"name", pod.name}, {"uid", pod.uid}, {"controller", true}});
  Value claim = Value::object({{"apiVersion", "resource.k8s.io/v1"}, {"kind", "ResourceClaim"}});
  claim.at("metadata") =
      Value::object({{"name", extendedClaimNameOf(pod).view()},
                     {"namespace", pod.namespaceName.view()},
                     {"annotations", Value::object({{"resource.kubernetes.io/extended-resource-claim", "true"}})},
                     {"ownerReferences", Value::array({owner})},
                     {"finalizers", Value::array({kFinalizer})}});
  for (const ExtendedRequest& request : requests) {
    const Value exactly = Value::object({{"deviceClassName", request.option.className.view()},
                                         {"allocationMode", "ExactCount"},
                                         {"count", request.option.count}});
    claim.at("spec")
        .at("devices")
        .at("requests")
        .push(Value::object({{"name", request.option.name}, {"exactly", exactly}}));
  }
  return claim;
}

Value extendedStatusPatch(const Pod& pod, std::span<const ExtendedRequest> requests) {
  Value status;
  if (!requests.empty()) status.add("resourceClaimName", extendedClaimNameOf(pod).view());
  for (const ExtendedRequest& request : requests) {
    for (const Symbol& container : request.containers) {
      status.at("requestMappings")
          .push(Value::object({{"containerName", container.view()},
                               {"resourceName", request.resource.view()},
                               {"requestName", request.option.name}}));
    }
  }
  return Value::object({{"metadata", Value::object({{"uid", pod.uid}})},
                        {"status", Value::object({{"extendedResourceClaimStatus", status}})}});
}

}  // namespace muster::dialect::dra
