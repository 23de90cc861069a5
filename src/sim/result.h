#pragma once

#include "sim/jobs.h"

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

// This is of GPUs, or of TPU chips.
struct DeviceSummary {
  double count = 0;
  // These are shares, from 0 to 1: allocated at the end, allocated over the run, and that less what evictions lost.
  double allocation = 0;
  double utilization = 0;
  double useful = 0;
  DeviceHours hours;
};

struct Summary {
  size_t nodes = 0;
  size_t pods = 0;
  size_t bound = 0;
  size_t pending = 0;
  size_t evictions = 0;
  DeviceSummary gpus;
  DeviceSummary tpus;
  // Until the last event.
  Duration makespan = 0;
  // From creation to bind, with its job's wait for admission, for each bind of the run, in ascending order.
  std::vector<Duration> waits;
  std::vector<JobResult> jobs;
  // These ascend too.
  std::vector<Duration> jobWaits;
  std::vector<QueueResult> queues;
  double engineSeconds = 0;
};

// This is 0 for an empty list.
Duration percentile(const std::vector<Duration>& ascending, int percent);

std::string_view nameOf(Event::Type type);

// The pods that exist at the end, in order of creation, and those that ended. An evicted pod that is gone is left out.
std::vector<PodResult> listPods(Simulation& simulation);
Summary summarise(Simulation& simulation);

}  // namespace muster::sim
