#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kube/client.h"

// Finds a job by its name alone, with one GET for each kind that the cluster serves.
namespace muster::launch {

// An object that makes pods, a PodGroup, a pod, or the Workload of a group of plain pods.
struct FoundJob {
  kube::Resource resource;
  manifest::Value object;

  std::string name() const { return std::string(object["metadata"]["name"].text()); }
  std::string space() const { return std::string(object["metadata"]["namespace"].text()); }
  std::string uid() const { return std::string(object["metadata"]["uid"].text()); }
  std::string path() const { return resource.path(space(), name()); }
  // For example, "jobset/train".
  std::string reference() const;
};

struct JobSearch {
  std::vector<FoundJob> jobs;
  // The user may not read these kinds, so a job of theirs would have been missed.
  std::vector<std::string> forbidden;
};

// Both take NAME or KIND/NAME, and throw InputError for a bad name. A part of a job, such as one of its pods,
// is found only where no whole job has the name.
JobSearch searchJobs(kube::Client& client, const std::string& space, const std::string& reference);
// This also throws InputError if several jobs have the name, and Error if none has. Before it gives up, it looks among
// the owners of the namespace's pods for a job of a kind that muster does not know.
FoundJob findJob(kube::Client& client, const std::string& space, const std::string& reference);
// The same, from a search that has been made.
FoundJob onlyJobOf(kube::Client& client, JobSearch search, const std::string& space, const std::string& reference);

bool isPartOfAnother(const FoundJob& job);
bool isGroupOfPods(const FoundJob& job);
// The part must name a controller. The result is empty if that is gone, and has only its name and UID if the user may
// not read it.
std::optional<FoundJob> controllerOf(kube::Client& client, const FoundJob& part);

// The name of the PodGroup that a pod or a pod template joins, or empty.
std::string podGroupOf(const manifest::Value& pod);
// The same for the pods of a job.
std::string podGroupOf(const FoundJob& job);

}  // namespace muster::launch
