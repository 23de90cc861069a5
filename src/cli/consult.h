#pragma once

#include "cli/scenario_flags.h"
#include "sim/inquiry.h"

// `muster explain` reads only the job's own objects, and has the rest from the running scheduler.
namespace muster::cli {

// This loads the objects, and may give the target its kind. It returns false if no scheduler answers.
bool loadJobAlone(ScenarioFlags& source, sim::Target& target);
// This replaces what those objects cannot tell. It returns false if no scheduler answers.
bool consultScheduler(kube::Client& client, sim::Answer& answer);

}  // namespace muster::cli
