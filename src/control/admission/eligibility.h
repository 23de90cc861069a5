#pragma once

#include "control/admission/workload_index.h"

namespace muster::control::admission {

// Whether a job waits in a queue at all.
struct Eligibility {
  bool queued = false;
  // The job names no queue, and gets the default.
  bool defaulted = false;
  // This says why its queue label has no effect. It is empty if the job is queued, or if its owner is instead.
  std::string whyNot;
};

// muster began to admit at `started`. This throws InputError.
Eligibility eligibilityOf(const TrackedWorkload& tracked, const LifecycleInput& input, const WorkloadIndex& index,
                          Time started);

}  // namespace muster::control::admission
