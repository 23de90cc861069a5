#pragma once

#include "launch/cloud/session.h"
#include "launch/jobs/find.h"
#include "launch/run/offer.h"
#include "launch/run/request.h"

namespace muster::launch {

// Checks the request against the cluster, and creates the job. `offer` holds what the scheduler has said of the
// cluster, and `archive` is the packed workdir, if any.
FoundJob submitRun(Session& session, RunRequest request, ClusterOffer offer, const std::string& archive);

}  // namespace muster::launch
