#include "dialect/core/footprint.h"

#include <algorithm>

#include "dialect/core/fields.h"

namespace muster::dialect {

using manifest::Value;

Accelerators acceleratorsOf(const model::Needs& needs, const model::Node* node) {
  // This keeps sums from overflowing, whatever a pod asks for.
  constexpr int64_t kMostCounted = 1 << 20;
  Accelerators held;
  for (const auto& [resource, amount] : needs.requests) {
    const std::string_view name = resource.view();
    const int64_t thousandths = std::min(amount, kMostCounted) * model::kWholeDevice;
    if (name == model::kGpu || name == model::kAmdGpu || name == model::kClaimedGpu) held.gpus += thousandths;
    if (name == model::kTpu) held.tpus += thousandths;
  }
  const model::GpuShare& share = needs.gpuShare;
  const int64_t memory = node != nullptr ? node->gpuMemoryMib : 0;
  const int64_t each = share.memoryMib > 0 && memory > 0
                           ? std::min(share.memoryMib, memory) * model::kWholeDevice / memory
                           : share.thousandths;
  held.gpus += share.devices * each;
  return held;
}

Value describeShape(const PodSpec& spec, int64_t claimedGpus, Duration timeLimit) {
  const model::Needs& needs = *spec.needs;
  Value shape = Value::object();
  for (const auto& [resource, amount] : needs.requests) {
    if (amount > 0 && resource.view() != model::kPods)
      shape.at("requests").add(resource.str(), encodeQuantity(resource.view(), static_cast<double>(amount)));
  }
  if (claimedGpus > 0) shape.add("claimedGpus", claimedGpus);
  for (const auto& [key, value] : spec.annotations) {
    if (key.view() == "gpu-memory" || key.view().starts_with("gpu-fraction"))
      shape.at("gpuShare").add(key.str(), value.view());
  }
  for (const auto& [key, value] : needs.nodes.selector) shape.at("nodeSelector").add(key.str(), value.view());
  for (const model::Toleration& toleration : needs.nodes.tolerations) {
    // The API server gives every pod two of these.
    if (toleration.effect != model::TaintEffect::NoExecute || !toleration.key.view().starts_with("node.kubernetes.io/"))
      shape.at("tolerates").push(toleration.key.view());
  }
  shape.add("gracePeriodSeconds", spec.gracePeriod / kSecond);
  if (timeLimit != kNever) shape.add("limitSeconds", timeLimit / kSecond);
  const bool constrained = needs.nodes.required || !needs.affinity.empty() || !needs.antiAffinity.empty() ||
                           !needs.spread.empty() || !needs.hostPorts.empty() || !spec.volumes.empty() ||
                           (!spec.claims.empty() && claimedGpus == 0);
  if (constrained) shape.add("otherConstraints", true);
  return shape;
}

}  // namespace muster::dialect
