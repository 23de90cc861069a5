#include "launch/jobs/parts.h"

#include <algorithm>
#include <set>

#include "base/strings.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/jobs/job_kind.h"
#include "dialect/kueue/names.h"
#include "launch/cloud/objects.h"

namespace muster::launch {
namespace {

using manifest::Value;

PodQuery podsLabelled(std::string_view key, std::string_view value) { return {fmt::format("{}={}", key, value)}; }

PodQuery podsSelectedBy(const Value& selector) {
  std::vector<std::string> terms;
  for (const auto& [key, value] : selector["matchLabels"].members())
    terms.push_back(key + "=" + std::string(value.text()));
  for (const Value& term : selector["matchExpressions"].items()) {
    const std::string key(term["key"].text());
    const std::string relation = lowerCase(term["operator"].text());
    const std::string values = joined(term["values"].items(), ",", [](const Value& value) { return value.text(); });
    if (values.empty()) {
      terms.push_back(relation == "exists" ? key : "!" + key);
    } else {
      terms.push_back(fmt::format("{} {} ({})", key, relation, values));
    }
  }
  return {joined(terms, ",")};
}

// A Ray job's pods are those of the cluster that it has at the moment, and of the Job that submits its program.
std::vector<PodQuery> podQueriesOfRay(const FoundJob& job) {
  const Value& status = job.object["status"];
  const std::string name = job.name();
  std::string_view cluster = status["rayClusterName"].text(status["activeServiceStatus"]["rayClusterName"].text());
  if (job.resource.kind == "RayCluster") cluster = name;
  std::vector<PodQuery> queries;
  if (!cluster.empty()) queries.push_back(podsLabelled("ray.io/cluster", cluster));
  if (job.resource.kind == "RayJob") queries.push_back(podsLabelled("batch.kubernetes.io/job-name", name));
  return queries;
}

}  // namespace

FoundJob skyPilotCluster(const std::string& space, const std::string& name) {
  return {{.kind = "SkyPilot"}, Value::object({{"metadata", Value::object({{"name", name}, {"namespace", space}})}})};
}

bool isSkyPilotCluster(const FoundJob& job) { return job.resource.kind == "SkyPilot"; }

std::vector<PodQuery> podQueriesOf(const FoundJob& job) {
  const std::string& kindName = job.resource.kind;
  if (isSkyPilotCluster(job)) return {podsLabelled("skypilot-cluster", job.name())};
  if (kindName == "Pod") return {{.fieldSelector = "metadata.name=" + job.name()}};
  if (kindName == "Notebook") return {podsLabelled("notebook-name", job.name())};
  // Pods name their group in an annotation, which no query can ask for.
  if (isGroupOfPods(job)) return {PodQuery()};
  const dialect::JobKind* kind = dialect::findJobKind(job.resource.apiVersion, kindName);
  if (kind == nullptr) return {PodQuery()};
  if (kind->runsAsJobSet()) kind = dialect::findJobKind(jobSets().apiVersion, "JobSet");
  if (!kind->raySpec.empty()) return podQueriesOfRay(job);
  if (kind->nameLabels.empty()) return {podsSelectedBy(job.object["spec"]["selector"])};
  return {podsLabelled(kind->nameLabels.front(), job.name())};
}

bool isPodOf(const FoundJob& job, const Value& pod) {
  const std::string& kind = job.resource.kind;
  const Value& metadata = pod["metadata"];
  if (kind == "PodGroup") return podGroupOf(pod) == job.name();
  if (kind == "Workload") {
    return metadata["labels"][dialect::kueue::kGroupNameLabel].text() == job.name() ||
           metadata["annotations"][dialect::kueue::kWorkloadAnnotation].text() == job.name();
  }
  // Selectors may overlap, and an earlier job of this name may have left pods behind.
  const bool unknown =
      dialect::findJobKind(job.resource.apiVersion, kind) == nullptr && kind != "Pod" && !isSkyPilotCluster(job);
  if (kind == "StatefulSet" || kind == "Job" || unknown)
    return dialect::decodeController(metadata).uid.view() == job.uid();
  if (kind == "JobSet") return metadata["labels"]["jobset.sigs.k8s.io/jobset-uid"].text(job.uid()) == job.uid();
  return true;
}

std::vector<Value> listPodsOf(kube::Client& client, const FoundJob& job) {
  std::vector<Value> pods;
  for (const PodQuery& query : podQueriesOf(job)) {
    const std::string path =
        kube::withQuery(kube::resources::pods().path(job.space()), "labelSelector", query.labelSelector);
    client.forEach(kube::withQuery(path, "fieldSelector", query.fieldSelector), [&](Value pod) {
      if (isPodOf(job, pod)) pods.push_back(std::move(pod));
    });
  }
  return pods;
}

std::string workloadSelectorOf(const FoundJob& job) {
  return fmt::format("{}={}", dialect::kueue::kJobUidLabel, job.uid());
}

std::vector<Value> listWorkloadsOf(kube::Client& client, const FoundJob& job) {
  if (job.resource.kind == "Workload") return {job.object};
  if (job.object["metadata"]["labels"][dialect::kueue::kQueueLabel].isNull()) return {};
  const std::optional<kube::Resource> workloads = kueueResource(client, "Workload");
  if (!workloads) return {};
  std::vector<Value> found =
      client.list(kube::withQuery(workloads->path(job.space()), "labelSelector", workloadSelectorOf(job)));
  std::ranges::stable_sort(found, {},
                           [](const Value& workload) { return workload["metadata"]["creationTimestamp"].text(); });
  return found;
}

FoundJob topOwnerOf(kube::Client& client, FoundJob part) {
  // The bound ends a cycle of owners.
  for (int depth = 0; depth < 8 && isPartOfAnother(part); ++depth) {
    std::optional<FoundJob> owner = controllerOf(client, part);
    if (!owner) break;
    part = std::move(*owner);
  }
  return part;
}

std::vector<FoundJob> membersOf(kube::Client& client, const FoundJob& group) {
  std::vector<FoundJob> members;
  std::set<std::string> controllersSeen;
  for (const Value& pod : listPodsOf(client, group)) {
    const std::string controller = dialect::decodeController(pod["metadata"]).uid.str();
    if (!controller.empty() && !controllersSeen.insert(controller).second) continue;
    FoundJob member = topOwnerOf(client, {kube::resources::pods(), pod});
    if (std::ranges::count(members, member.uid(), &FoundJob::uid) == 0) members.push_back(std::move(member));
  }
  return members;
}

}  // namespace muster::launch
