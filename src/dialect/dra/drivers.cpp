#include "dialect/dra/drivers.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "model/resources.h"

namespace muster::dialect::dra {
namespace {

constexpr std::string_view kClassMark = "deviceclass/";

}  // namespace

std::string_view pluginResourceOf(std::string_view driver) {
  if (driver == "gpu.nvidia.com") return model::kGpu;
  return driver == "gpu.amd.com" ? model::kAmdGpu : "";
}

Symbol resourceOf(const Symbol& driver) {
  if (!pluginResourceOf(driver.view()).empty()) return model::kClaimedGpu;
  return fmt::format("{}/devices", driver.view());
}

bool namesAccelerator(std::string_view name) {
  constexpr std::array<std::string_view, 7> kWords{"gpu", "mig", "tpu", "npu", "xpu", "neuron", "gaudi"};
  return std::ranges::any_of(split(name.substr(0, name.find('.')), '-'),
                             [&](std::string_view word) { return std::ranges::count(kWords, word) > 0; });
}

bool isChannelClass(std::string_view className) {
  return className.starts_with("compute-domain") && className.ends_with("channel.nvidia.com");
}

Symbol countResourceOf(const Symbol& className) { return fmt::format("{}{}", kClassMark, className.view()); }

Symbol capacityResourceOf(const Symbol& className, const Symbol& capacity) {
  return fmt::format("{}.{}{}", capacity.view(), kClassMark, className.view());
}

std::string_view classCountedBy(std::string_view resource) {
  const size_t at = resource.rfind(kClassMark);
  const bool marked = at != std::string_view::npos && (at == 0 || resource[at - 1] == '.');
  return marked ? resource.substr(at + kClassMark.size()) : "";
}

}  // namespace muster::dialect::dra
