#pragma once

#include <string>
#include <vector>

#include "launch/jobs/find.h"

// The objects that belong to a job: its pods and its Workloads.
namespace muster::launch {

// A SkyPilot cluster is no object, but only a label on its pods.
FoundJob skyPilotCluster(const std::string& space, const std::string& name);
bool isSkyPilotCluster(const FoundJob& job);

struct PodQuery {
  std::string labelSelector;
  std::string fieldSelector;

  bool operator==(const PodQuery&) const = default;
};

// Together these find all of the job's pods, and perhaps others, which isPodOf tells apart.
std::vector<PodQuery> podQueriesOf(const FoundJob& job);
bool isPodOf(const FoundJob& job, const manifest::Value& pod);
std::vector<manifest::Value> listPodsOf(kube::Client& client, const FoundJob& job);

// The label selector of the Workloads that were made for a job.
std::string workloadSelectorOf(const FoundJob& job);
// Oldest first. An elastic job may have several, and a job in no queue has none.
std::vector<manifest::Value> listWorkloadsOf(kube::Client& client, const FoundJob& job);

// The job that this is a part of, or else the same one.
FoundJob topOwnerOf(kube::Client& client, FoundJob part);
// The jobs whose pods are in a PodGroup, or in the group of plain pods that a Workload stands for.
std::vector<FoundJob> membersOf(kube::Client& client, const FoundJob& group);

}  // namespace muster::launch
