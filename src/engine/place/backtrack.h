#pragma once

#include "engine/place/search_state.h"

namespace muster::engine {

// Tries every arrangement, within a budget of steps. As the last resort it spends no steps on preferences.
Outcome backtrack(SearchState& search);

}  // namespace muster::engine
