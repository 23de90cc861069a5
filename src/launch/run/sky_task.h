#pragma once

#include <string>
#include <string_view>

#include "launch/run/request.h"

namespace muster::launch {

// Fills the request from a SkyPilot task. Variables that the request has already win over the task's. Throws
// InputError with a line.
void readSkyTask(std::string_view text, RunRequest& request);

// The line for bash that runs the task's setup on every node, and then its command.
std::string skyPilotCommand(const RunRequest& request);

}  // namespace muster::launch
