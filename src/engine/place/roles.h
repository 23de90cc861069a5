#pragma once

#include "engine/place/search_state.h"

namespace muster::engine {

// Decides a gang whose needed pods have at most three shapes, by how many of each a node can hold. That leaves out the
// rules among its pods, so a packing that breaks one counts as OutOfSteps, as does a gang of more shapes.
Outcome placeByRoles(SearchState& search);

}  // namespace muster::engine
