#pragma once

#include <string>

#include "launch/cloud/plan.h"
#include "launch/workload/request.h"
#include "launch/workload/site.h"

namespace muster::launch {

// Returns the image that the workload will run, and adds the step that builds it, if any.
std::string planImage(Session& session, const WorkloadRequest& request, const Site& site, Plan& plan);

}  // namespace muster::launch
