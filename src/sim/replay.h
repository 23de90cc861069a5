#pragma once

#include "dialect/history/attempt.h"
#include "sim/scenario.h"

namespace muster::sim {

// Adds a job for each attempt, which arrives as that did and runs for as long. The scenario has its origin, and the
// nodes and queues to try them on. Throws InputError.
void addReplay(const std::vector<dialect::Attempt>& attempts, Scenario& scenario);

}  // namespace muster::sim
