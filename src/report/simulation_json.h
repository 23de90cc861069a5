#pragma once

#include <cstdio>

#include "sim/result.h"

// The result of `muster simulate` as JSON.
namespace muster::report {

manifest::Value summaryValue(const sim::Summary& summary);
manifest::Value changesValue(const std::vector<sim::JobChange>& changes);

// Piece by piece, since a million pods make a large document. A what-if gives the jobs that its change bears on.
void printSimulationJson(FILE* out, sim::Simulation& simulation, const sim::Summary& summary,
                         const std::optional<std::vector<sim::JobChange>>& changes);

}  // namespace muster::report
