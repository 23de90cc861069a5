#pragma once

#include "sim/simulation.h"

// What became of each job of a run. A job is a JobSet, another owner of pods, a group of bare pods or a lone pod.
namespace muster::sim {

// This is in hours of one device. What was lost is the whole of each attempt that was evicted, grace period included.
// Of a job that says how it saves its work, it is all the time that is in no checkpoint.
struct DeviceHours {
  double used = 0;
  double lost = 0;
  // An attempt that began before the run loses that time too.
  double lostFromEarlier = 0;

  DeviceHours& operator+=(const DeviceHours& other);
  double useful() const { return used - lost; }
  double allLost() const { return lost + lostFromEarlier; }
};

struct JobResult {
  enum class State { Waiting, Running, Ended };

  Symbol namespaceName;
  Symbol name;
  Symbol queue;
  State state = State::Ended;
  // This is its first bind of the run. A job that was running when the run began has none.
  std::optional<Duration> startedAt;
  // This lasts from its arrival to that bind, or to the end of the run if it still waits for that.
  std::optional<Duration> wait;
  // Pods that are evicted at one instant count once.
  int evictions = 0;
  DeviceHours gpus;
  DeviceHours tpus;
};

struct QueueResult {
  Symbol name;
  int jobs = 0;
  int waiting = 0;
  int evictions = 0;
  DeviceHours gpus;
  // These are its jobs', in ascending order.
  std::vector<Duration> waits;
};

// A job that fared differently in two runs. It is absent from a run that did not have it.
struct JobChange {
  std::optional<JobResult> before;
  std::optional<JobResult> after;

  const JobResult& either() const { return after ? *after : *before; }
};

std::string_view nameOf(JobResult::State state);

// The jobs come in the order of their first pods, and then those that have made none.
std::vector<JobResult> listJobs(Simulation& simulation);
// The queues come in order of name.
std::vector<QueueResult> sumByQueue(const std::vector<JobResult>& jobs);
// Jobs that are evicted more come first, and then those whose start has moved the most.
std::vector<JobChange> changedJobs(const std::vector<JobResult>& before, const std::vector<JobResult>& after);

}  // namespace muster::sim
