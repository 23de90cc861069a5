#pragma once

#include <vector>

#include "launch/cloud/plan.h"

namespace muster::launch {

// Runs the steps' commands side by side. Their output goes to files, and is shown only after a failure. Throws Error.
void runCommands(const std::vector<Step>& steps);

// How long a step waits before its next try.
Duration pauseAfter(int failures);

}  // namespace muster::launch
