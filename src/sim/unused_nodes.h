#pragma once

#include "sim/simulation.h"

namespace muster::sim {

// Returns a warning for each group of --nodes that ran nothing beside other nodes, with how it differs from those.
std::vector<std::string> warnOfUnusedNodes(Simulation& simulation);

}  // namespace muster::sim
