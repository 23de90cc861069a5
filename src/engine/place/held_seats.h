#pragma once

#include <functional>

#include "engine/place/picker.h"

namespace muster::engine {

// Seats the plan as if the held pods that `yields` accepts were not there, and leaves those seated beside it. The
// caller undoes a failure. With `forLimits` they also give up their part of a queue's limit, which means looking at
// every node.
bool seatAheadOfHeld(Cluster& cluster, Picker& picker, std::span<const Placement> plan,
                     const std::function<bool(PodId)>& yields, bool forLimits = false);

}  // namespace muster::engine
