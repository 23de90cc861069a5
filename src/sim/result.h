#pragma once

#include "sim/simulation.h"

namespace muster::sim {

struct PodResult {
  Symbol namespaceName;
  std::string name;
  Symbol group;
  Symbol queue;
  Symbol node;
  dialect::PodPhase phase = dialect::PodPhase::Pending;
  bool terminating = false;
  // Absent unless it was bound during the run.
  std::optional<Duration> boundAt;
  // Why it waits, failed or is being evicted.
  Symbol message;
};

struct Summary {
  size_t nodes = 0;
  size_t pods = 0;
  size_t bound = 0;
  size_t pending = 0;
  size_t evictions = 0;
  double gpus = 0;
  double gpuAllocation = 0;
  double gpuUtilization = 0;
  // Chips.
  double tpus = 0;
  double tpuAllocation = 0;
  double tpuUtilization = 0;
  // Until the last event.
  Duration makespan = 0;
  // From creation to bind, with its job's wait for admission, for each bind of the run, in ascending order.
  std::vector<Duration> waits;
  double engineSeconds = 0;

  Duration waitPercentile(int percent) const;
};

std::string_view nameOf(Event::Type type);

// The pods that exist at the end, in order of creation, and those that ended. An evicted pod that is gone is left out.
std::vector<PodResult> listPods(Simulation& simulation);
Summary summarise(Simulation& simulation);

}  // namespace muster::sim
