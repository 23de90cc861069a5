#pragma once

#include "control/reconciler.h"

namespace muster::control {

// Skips the nodes that fail pods or lose accelerators, and removes the annotations of skips and drains that are over.
// This reconciler also observes nodes as objects.
std::unique_ptr<Reconciler> makeNodeCare(Context& context);

}  // namespace muster::control
