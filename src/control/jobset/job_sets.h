#pragma once

#include <memory>

#include "control/reconciler.h"

namespace muster::control::jobset {

// JobSet's controller: it makes, suspends, resumes and deletes each JobSet's Jobs, and keeps its status.
std::unique_ptr<Reconciler> makeReconciler(const Context& context);

}  // namespace muster::control::jobset
