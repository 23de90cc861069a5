#include "dialect/core/gpu_share.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "dialect/core/fields.h"

namespace muster::dialect::kai {
namespace {

// Rounded up; 0 unless it is strictly between 0 and 1.
int thousandthsOf(std::string_view text) {
  double fraction = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), fraction);
  if (error != std::errc() || end != text.end() || std::isnan(fraction) || fraction <= 0 || fraction >= 1) return 0;
  return std::max(1, static_cast<int>(std::ceil(fraction * model::kWholeDevice - 1e-6)));
}

}  // namespace

bool isGpuReservation(const Symbol& namespaceName, const model::Labels& labels) {
  return namespaceName.view() == kReservationNamespace && valueOf(labels, "app") == kReservationApp;
}

std::string readGpuShare(const model::Labels& annotations, model::Needs& needs) {
  const std::string_view fraction = valueOf(annotations, "gpu-fraction");
  const std::string_view memory = valueOf(annotations, "gpu-memory");
  const std::string_view devices = valueOf(annotations, "gpu-fraction-num-devices");
  if (fraction.empty() && memory.empty()) {
    return devices.empty() ? "" : "annotation gpu-fraction-num-devices needs gpu-fraction or gpu-memory";
  }
  if (!fraction.empty() && !memory.empty()) return "annotations gpu-fraction and gpu-memory cannot both be set";
  if (model::amountOf(needs.requests, model::kGpu) > 0) {
    return fmt::format("annotation {} cannot be combined with a request for {}",
                       fraction.empty() ? "gpu-memory" : "gpu-fraction", model::kGpu);
  }
  const model::GpuShare share{.devices = devices.empty() ? 1 : parseInteger(devices).value_or(0),
                              .thousandths = thousandthsOf(fraction),
                              .memoryMib = parseInteger(memory).value_or(0)};
  if (!fraction.empty() && share.thousandths == 0) {
    return fmt::format("annotation gpu-fraction must be a number above 0 and below 1, not \"{:.60}\"", fraction);
  }
  if (!memory.empty() && share.memoryMib <= 0) {
    return fmt::format("annotation gpu-memory must be a whole number of MiB above 0, not \"{:.60}\"", memory);
  }
  if (share.devices <= 0) {
    return fmt::format("annotation gpu-fraction-num-devices must be a whole number above 0, not \"{:.60}\"", devices);
  }
  needs.gpuShare = share;
  return {};
}

}  // namespace muster::dialect::kai
