#pragma once

#include "sim/simulation.h"

// What holds a job back before it has any pods.
namespace muster::sim {

struct Wait {
  // Its ClusterQueue, where that is known.
  std::string queue;
  // Empty unless it waits for a turn, rather than for its user.
  std::string message;
};

// Of a Job, a JobSet or a queued pod.
Wait waitOf(Simulation& simulation, const StoredObject& object);

// A job that waits, and the pods that it would have.
struct Withheld {
  Symbol namespaceName;
  Symbol name;
  Wait wait;
  std::vector<std::string> pods;
};

// In order of arrival.
std::vector<Withheld> withheldJobs(Simulation& simulation);

struct JobState {
  // How it ended; empty while it has not.
  std::string outcome;
  bool suspended = false;
  Wait wait;
};

// As constructed, for a kind that makes no pods here.
JobState stateOf(Simulation& simulation, const control::Kind& kind, std::string_view namespaceName,
                 std::string_view name);

}  // namespace muster::sim
