#pragma once

#include <functional>

#include "engine/place/picker.h"

namespace muster::engine {

// Seats the plan as if the held pods that `yields` accepts were not there, and leaves those seated beside it. The
// caller undoes a failure.
bool seatAheadOfHeld(Cluster& cluster, Picker& picker, std::span<const Placement> plan,
                     const std::function<bool(PodId)>& yields);

}  // namespace muster::engine
