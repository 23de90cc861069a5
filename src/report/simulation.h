#pragma once

#include "report/comparison.h"

// The result of `muster simulate`, as tables and as a page.
namespace muster::report {

std::string simulationTables(sim::Simulation& simulation, const sim::Summary& summary);
// For a live cluster, where most pods are no news: what would start, be evicted and still wait, and then the `effect`.
std::string whatIfTables(sim::Simulation& simulation, const sim::Summary& summary, std::string_view effect = {});

// The simulation must have kept samples. Of two runs it is the second.
std::string simulationPage(sim::Simulation& simulation, const sim::Summary& summary);
std::string simulationPage(sim::Simulation& simulation, const ComparedRun& first, const ComparedRun& second);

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
