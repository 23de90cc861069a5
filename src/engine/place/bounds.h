#pragma once

#include "engine/place/search_state.h"

namespace muster::engine {

// Says whether counting proves that no arrangement can succeed.
bool provablyShort(SearchState& search);
// Says whether the charge is more than is left under a limit that the search has met.
bool exceedsAllowance(const SearchState& search, const Charge& charge);
// Says whether the failure of a greedy pass proves that no arrangement can succeed.
bool greedyIsExact(const SearchState& search);

}  // namespace muster::engine
