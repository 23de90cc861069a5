#pragma once

#include "control/admission/admission.h"

namespace muster::control {

// A job waits for as long as it has the annotation muster.dev/after. This takes each job out of that annotation once it
// has succeeded, so the wait ends for good, whatever is deleted or restarted afterwards.
std::unique_ptr<Reconciler> makeSuccessors(Context& context, QueuedJobs& admission);

}  // namespace muster::control
