#pragma once

#include "engine/state/cluster.h"

namespace muster::engine {

// Parents before their children, siblings by name.
std::vector<model::QueueState> queueStates(Cluster& cluster);

}  // namespace muster::engine
