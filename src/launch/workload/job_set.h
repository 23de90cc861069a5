#pragma once

#include "launch/workload/request.h"
#include "launch/workload/site.h"
#include "manifest/value.h"

namespace muster::launch {

inline constexpr std::string_view kWorkloadNameLabel = "xpk.google.com/workload";

// Throws InputError if its pods' names would be too long, or two volumes share a mount point.
manifest::Value jobSetFor(const WorkloadRequest& request, const Site& site, const std::string& image);

}  // namespace muster::launch
