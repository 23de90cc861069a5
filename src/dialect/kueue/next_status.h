#pragma once

#include "dialect/kueue/workload_state.h"

// The status that takes a Workload from one state to the next.
namespace muster::dialect::kueue {

// This reads the state and the obstacle in `found`, adds the events, and returns the whole Workload. It throws
// InputError.
manifest::Value withNextStatus(const LifecycleInput& input, WorkloadAssessment& found);

}  // namespace muster::dialect::kueue
