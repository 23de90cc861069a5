#pragma once

#include <string>
#include <vector>

#include "kube/client.h"

// Finds a job by its name alone, with one GET for each kind that the cluster serves.
namespace muster::launch {

// An object of a kind in dialect::jobKinds(), a PodGroup, a pod, or the Workload of a group of plain pods.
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

// Both take NAME or KIND/NAME, and throw InputError for a bad name or kind. A part of a job, such as one of its pods,
// is found only where no whole job has the name.
JobSearch searchJobs(kube::Client& client, const std::string& space, const std::string& reference);
// This also throws InputError if several jobs have the name, and Error if none has.
FoundJob findJob(kube::Client& client, const std::string& space, const std::string& reference);
// The same, from a search that has been made.
FoundJob onlyJobOf(JobSearch search, const std::string& space, const std::string& reference);

// The name of the PodGroup that a pod or a pod template joins, or empty.
std::string podGroupOf(const manifest::Value& pod);
// The same for the pods of a job.
std::string podGroupOf(const FoundJob& job);

}  // namespace muster::launch
