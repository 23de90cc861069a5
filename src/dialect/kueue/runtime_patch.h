#pragma once

#include <vector>

#include "dialect/kueue/pod_additions.h"
#include "manifest/value.h"

// The entry of a TrainJob's spec.runtimePatches that admission owns.
namespace muster::dialect::kueue {

// Makes the entry give these to the replicated jobs of the same names, and nothing else.
void patchReplicatedJobs(manifest::Value& trainJob, const std::vector<PodAdditions>& additions);
// A patch cannot name a scheduler. This one labels the JobSet instead, whose pods the webhook then gives to muster.
void markForScheduler(manifest::Value& trainJob);
bool isMarkedForScheduler(const manifest::Value& jobSet);

}  // namespace muster::dialect::kueue
