#pragma once

#include "cli/command.h"

namespace muster::cli {

// Adds pods, exec, logs and ssh-config to `muster workload`.
void addRankCommands(Command workload);

}  // namespace muster::cli
