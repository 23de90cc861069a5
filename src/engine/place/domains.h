#pragma once

#include "engine/place/search_state.h"

namespace muster::engine {

enum class Levels { RequiredOnly, PreferredFirst };

// Makes the attempt in one topology domain after another, from the narrowest level out to the required one or to the
// whole cluster. A failed attempt is undone.
bool tryScopes(SearchState& search, int part, Levels levels, const std::function<bool()>& attempt);

}  // namespace muster::engine
