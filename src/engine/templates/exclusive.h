#pragma once

#include "engine/state/records.h"

namespace muster::engine {

// Gives a pod beneath an exclusive subgroup a label that names the subgroup, and anti-affinity to every other value of
// that label. Placement, eviction and explanation then need no rule of their own.
void markExclusive(const model::Gang& gang, model::Pod& pod);

}  // namespace muster::engine
