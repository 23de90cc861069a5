#pragma once

#include <string>

#include "launch/jobs/find.h"
#include "launch/run/offer.h"

namespace muster::launch {

// Gives a job another priority class, without restarting it. Throws Error where nothing would act on the change.
void changePriority(kube::Client& client, const FoundJob& job, const std::string& priorityClass, ClusterOffer offer,
                    bool dryRun);

}  // namespace muster::launch
