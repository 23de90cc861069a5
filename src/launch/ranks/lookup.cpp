#include "launch/ranks/lookup.h"

#include "base/error.h"
#include "base/text.h"
#include "dialect/core/label_syntax.h"
#include "launch/cloud/objects.h"
#include "launch/jobs/parts.h"

namespace muster::launch {
namespace {

using manifest::Value;

// A TrainJob's pods are numbered by the JobSet of the same name, which it makes when it starts.
FoundJob numberedBy(kube::Client& client, const FoundJob& job) {
  if (job.resource.kind != "TrainJob") return job;
  std::optional<Value> set = client.find(jobSets().path(job.space(), job.name()));
  return set ? FoundJob{jobSets(), std::move(*set)} : job;
}

}  // namespace

RankedJob findRankedJob(kube::Client& client, const std::string& space, const std::string& reference) {
  const bool saysSkyPilot = lowerCase(reference).starts_with("skypilot/");
  const std::string name = reference.substr(reference.find('/') + 1);
  JobSearch search = saysSkyPilot ? JobSearch() : searchJobs(client, space, reference);
  if (search.jobs.empty() && (saysSkyPilot || name == reference) && dialect::isLabelValue(name)) {
    const FoundJob cluster = skyPilotCluster(space, name);
    std::vector<Value> pods = listPodsOf(client, cluster);
    if (!pods.empty()) return rankedJob(cluster, std::move(pods));
  }
  const FoundJob job = numberedBy(client, onlyJobOf(client, std::move(search), space, reference));
  return rankedJob(job, listPodsOf(client, job));
}

RankedJob rankedJob(const FoundJob& job, std::vector<Value> pods) {
  return {orderByRank(isSkyPilotCluster(job) ? Value() : job.object, std::move(pods)), job.space(),
          lowerCase(job.resource.kind), job.name(), job};
}

}  // namespace muster::launch
