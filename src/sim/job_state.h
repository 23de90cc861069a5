#pragma once

#include "sim/simulation.h"

// What a job's objects say of it: who owns it, how it ended, and which pods it lacks.
namespace muster::sim {

const control::Kind& workloadKind();

// Returns the object and the owners above it, nearest first.
std::vector<const StoredObject*> withOwners(const Store& store, const StoredObject& object);
// Returns the one job or pod that a Workload stands for. The kind is null if there are several, or it is of no kind
// that muster reads.
control::ObjectRef jobOfWorkload(const StoredObject& workload);
// A Workload has been in line since its job was made, or since it was last evicted or reactivated.
Time inLineSince(const Store& store, const manifest::Value& workload);

// The pods that exist beneath an owner or in a PodGroup, oldest first.
std::vector<const SimPod*> podsBeneath(Simulation& simulation, const control::Kind& kind, const Symbol& namespaceName,
                                       std::string_view name);
// Counts the pods that the object's controller should make now. Absent for a kind whose size muster cannot read.
std::optional<int64_t> missingPods(Simulation& simulation, const StoredObject& object);

// Absent for any other object than a PodGroup that has yet to be accepted by its queue.
std::optional<control::UnacceptedGroup> unacceptedGroup(Simulation& simulation, const StoredObject& object);

struct RefusedJob {
  const StoredObject* object = nullptr;
  int64_t missing = 0;
  std::string message;
};

// Returns the objects that lack pods because the API server refuses them.
std::vector<RefusedJob> refusedJobs(Simulation& simulation);

struct Ending {
  enum class Result { Succeeded, Failed, Other };

  Result result = Result::Other;
  // For a failure, this is its reason. For Other, it is a clause such as "it was deleted".
  std::string reason;
};

// Absent while it has not ended, and for a kind that never ends.
std::optional<Ending> endOfJob(Simulation& simulation, const control::ObjectRef& job);
bool isSuspended(const StoredObject& object);

}  // namespace muster::sim
