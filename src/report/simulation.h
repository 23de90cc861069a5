#pragma once

#include <cstdio>

#include "sim/result.h"

// The result of `muster simulate`, in each of its forms.
namespace muster::report {

manifest::Value summaryValue(const sim::Summary& summary);

// Piece by piece, since a million pods make a large document.
void printSimulationJson(FILE* out, sim::Simulation& simulation);

std::string simulationTables(sim::Simulation& simulation);
// For a live cluster, where most pods are no news: what would start, be evicted and still wait.
std::string whatIfTables(sim::Simulation& simulation);

// The simulation must have kept samples.
std::string simulationPage(sim::Simulation& simulation);

// Pods of one group that wait for the same reason.
struct WaitingGroup {
  // "namespace/group"
  std::string name;
  Symbol queue;
  Symbol message;
  int pods = 0;
};

std::vector<WaitingGroup> waitingGroups(const std::vector<sim::PodResult>& pods);

// To two units: "3d4h", "2m30s".
std::string roughDuration(Duration duration);

}  // namespace muster::report
