#pragma once

#include "launch/cloud/session.h"
#include "launch/workload/request.h"

namespace muster::launch {

// Checks all that can be checked, then builds the image and creates the JobSet.
void submitWorkload(Session& session, const WorkloadRequest& request);

}  // namespace muster::launch
