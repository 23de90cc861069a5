#include "model/resources.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/quantity.h"

namespace muster::model {

int64_t amountOf(const Resources& resources, std::string_view resource) {
  for (const Amount& amount : resources) {
    if (amount.resource.view() == resource) return amount.value;
  }
  return 0;
}

int64_t& amountFor(Resources& resources, const Symbol& resource) {
  for (Amount& amount : resources) {
    if (amount.resource == resource) return amount.value;
  }
  resources.push_back({resource});
  return resources.back().value;
}

bool isAccelerator(std::string_view resource) {
  return resource == kGpu || resource == kTpu || resource == kAmdGpu || resource == kClaimedGpu ||
         resource == "aws.amazon.com/neuron" || resource == "habana.ai/gaudi" || resource == "gpu.intel.com/i915" ||
         resource.starts_with("nvidia.com/mig-");
}

bool isOnlyLimited(std::string_view resource) { return resource == kPods || resource.contains(".deviceclass/"); }

int64_t acceleratorsIn(const Resources& resources) {
  int64_t total = 0;
  for (const auto& [resource, value] : resources)
    total += isAccelerator(resource.view()) ? std::min<int64_t>(value, 1 << 30) : 0;
  return total;
}

std::string formatAmount(std::string_view resource, double value) {
  if (std::isinf(value)) return "unlimited";
  if (resource == kMemory || resource == "ephemeral-storage" || resource.starts_with("hugepages-")) {
    return formatBytes(value);
  }
  return fmt::format("{}", std::round(resource == kCpu ? value : value * 1000) / 1000);
}

}  // namespace muster::model
