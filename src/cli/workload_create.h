#pragma once

#include "cli/command.h"

namespace muster::cli {

// create and create-pathways.
void addCreateCommands(Command workload);

}  // namespace muster::cli
