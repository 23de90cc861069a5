#pragma once

#include "engine/schedule/queue_policy.h"

namespace muster::engine {

// Recounts what the engine keeps up to date by change, and throws std::logic_error at the first difference. Call it
// between decisions. It costs a pass over everything.
void checkInvariants(const Mechanism& mechanism);

}  // namespace muster::engine
