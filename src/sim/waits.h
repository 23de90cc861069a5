#pragma once

#include "sim/simulation.h"

// What holds a job back before it has any pods.
namespace muster::sim {

struct Wait {
  // This is its ClusterQueue, where that is known.
  std::string queue;
  // This is empty unless it waits for a turn, rather than for its user.
  std::string message;
};

// Takes a job, a Workload or a queued pod.
Wait waitOf(Simulation& simulation, const StoredObject& object);

// A job that waits, and the pods that it would have.
struct Withheld {
  Symbol namespaceName;
  Symbol name;
  Wait wait;
  std::vector<std::string> pods;
  // A Workload may ask for more pods than can be listed.
  size_t unnamedPods = 0;
  Time since = 0;
};

// Returns those that await admission or are suspended by muster, in order of arrival, and then those whose pods the API
// server refuses.
std::vector<Withheld> withheldJobs(Simulation& simulation);

}  // namespace muster::sim
