#pragma once

#include <string_view>

#include "launch/workload/pod_template.h"
#include "launch/workload/site.h"

// What the manifests of `workload create` and of `run` have in common.
namespace muster::launch {

// A line for the start of the wrapper. It goes with addRendezvous.
inline constexpr std::string_view kPythonPathSetUp =
    "export PYTHONPATH=/etc/muster/python${PYTHONPATH:+:$PYTHONPATH}\n";

int64_t limitSecondsOf(const WorkloadRequest& request);
// It has its queue, its time limit and its restarts, and no jobs yet.
manifest::Value emptyJobSet(const WorkloadRequest& request, const Site& site);
PodTemplate podWith(const manifest::Value& container, const WorkloadRequest& request, const Site& site);
// Sets the variables by which torchrun and JAX find that many pods.
void addRendezvous(PodTemplate& pod, int64_t pods, const WorkloadRequest& request, const Site& site);

struct ReplicatedJob {
  std::string_view name;
  int replicas = 1;
  int pods = 1;
  PodTemplate pod;
};

// Returns the Job's template, which is valid until the next one is added. Throws InputError if the pods' names would
// be too long.
manifest::Value& addJob(manifest::Value& jobSet, ReplicatedJob job, const WorkloadRequest& request, const Site& site);
// The same, and only some exit codes of the pod's first container restart the JobSet.
void addUsersJob(manifest::Value& jobSet, ReplicatedJob job, const WorkloadRequest& request, const Site& site);

}  // namespace muster::launch
