#pragma once

#include "control/admission/lifecycle.h"

// The part of nextMoves() that takes a Workload from one state to the next. Both functions throw InputError.
namespace muster::control::admission {

// The result is true if the job would run pods whose quota its Workload has given back.
bool needsPodsBack(const LifecycleInput& input);

// This reads the state and the obstacle in `moves`, adds the events, and returns the whole Workload.
manifest::Value withNextStatus(const LifecycleInput& input, WorkloadMoves& moves);

}  // namespace muster::control::admission
