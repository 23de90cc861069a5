#pragma once

#include <string>

#include "model/needs.h"

namespace muster::dialect::kai {

// A pod in this namespace with this `app` label keeps one shared device from the kubelet's other users.
inline constexpr std::string_view kReservationNamespace = "muster-gpu-reservation";
inline constexpr std::string_view kReservationApp = "muster-gpu-reservation";

bool isGpuReservation(const Symbol& namespaceName, const model::Labels& labels);

// Sets needs.gpuShare from a pod's annotations. Returns what is wrong with them, or nothing.
std::string readGpuShare(const model::Labels& annotations, model::Needs& needs);

}  // namespace muster::dialect::kai
