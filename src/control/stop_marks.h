#pragma once

#include <memory>

#include "control/reconciler.h"

namespace muster::control {

// Kubernetes tries a Job's podFailurePolicy on every pod that has failed, even one that a suspension or an eviction
// stopped. This keeps such a pod from failing its Job. Where an earlier rule spares disrupted pods, the pod gets the
// condition DisruptionTarget. Otherwise it loses the label by which its Job selects it, once it is being deleted.
std::unique_ptr<Reconciler> makeStopMarks(Context& context);

}  // namespace muster::control
