#pragma once

#include "sim/inquiry.h"

namespace muster::sim {

// The job's last attempts, oldest first: those that serve has kept on it, and those that its pods show. `ended` is what
// Options::onAttempt was told.
std::vector<dialect::Attempt> attemptsOf(Simulation& simulation, const Answer& answer,
                                         const std::vector<dialect::Attempt>& ended);
// Fills in the faults that are noted on the object or on one around it.
void addFaults(Simulation& simulation, Answer& answer);

}  // namespace muster::sim
