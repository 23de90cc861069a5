#pragma once

#include "dialect/history/attempt.h"
#include "sim/scenario.h"

namespace muster::sim {

// Adds a job for each attempt, which arrives as that did and runs for as long. The scenario has its origin, and the
// nodes and queues to try them on. Throws InputError.
void addReplay(const std::vector<dialect::Attempt>& attempts, Scenario& scenario);

// Whether a replay on a cluster's own objects keeps this one, as it does a node or a queue, and not a pod or a claim.
bool outlastsWork(const manifest::Value& object);

// What the attempts did before that time is cut off, so that a replay begins then.
void cutOffBefore(Time beginning, std::vector<dialect::Attempt>& attempts);

}  // namespace muster::sim
