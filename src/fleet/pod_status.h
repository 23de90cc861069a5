#pragma once

#include "fleet/views.h"
#include "manifest/value.h"

// The statuses that a kubelet would report, as strategic merge patches.
namespace muster::fleet {

manifest::Value runningStatus(const PodOutline& pod, Time started, Time now, std::string_view hostAddress,
                              std::string_view podAddress);

// Succeeded for exit code 0, and otherwise Failed.
manifest::Value endedStatus(const PodOutline& pod, Time started, Time now, int exitCode);

}  // namespace muster::fleet
