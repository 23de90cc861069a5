#pragma once

#include "sim/inquiry.h"

namespace muster::sim {

// For an answer that awaits the scheduler, this adds the engine's advice. It then runs the simulation on, by declared
// limits alone, until the work starts. The simulation is the one that gave the answer, or a replay of the same moment.
void investigate(Simulation& simulation, Answer& answer);

}  // namespace muster::sim
