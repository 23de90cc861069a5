#include "dialect/owners/operated.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/jobs/job.h"
#include "dialect/jobs/ray.h"

namespace muster::dialect {
namespace {

using manifest::Value;

std::string_view jobNameOf(const Value& job) { return job["metadata"]["name"].text(); }

Value labelled(Value podTemplate, const Value& job,
               std::initializer_list<std::pair<std::string_view, std::string_view>> labels) {
  if (podTemplate["spec"].isNull())
    refuseAt(job.line(), "{} {} lacks a pod template", job["kind"].text(), jobNameOf(job));
  for (const auto& [key, value] : labels) podTemplate.at("metadata").at("labels").at(key) = value;
  return podTemplate;
}

std::vector<size_t> allBut(size_t count, size_t left) {
  std::vector<size_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::erase(indices, left);
  return indices;
}

OperatedJob kubeflowPods(const JobKind& kind, const Value& job) {
  const Value& spec = job["spec"];
  OperatedJob operated;
  std::optional<size_t> lateLauncher;
  for (const auto& [field, roles] : spec.members()) {
    if (!field.ends_with("ReplicaSpecs")) continue;
    for (const auto& [written, replicas] : roles.members()) {
      const std::string role = lowerCase(written);
      Value podTemplate =
          labelled(replicas["template"], job,
                   {{kind.nameLabels[0], jobNameOf(job)}, {"training.kubeflow.org/replica-type", role}});
      podTemplate.at("spec").at("restartPolicy") = replicas["restartPolicy"].text() == "Always" ? "Always" : "Never";
      if (role == "launcher" && spec["launcherCreationPolicy"].text() == "WaitForWorkersReady")
        lateLauncher = operated.sets.size();
      operated.sets.push_back({.name = fmt::format("{}-{}", jobNameOf(job), role),
                               .podTemplate = std::move(podTemplate),
                               .count = decodeCount(replicas["replicas"], "replicas", 1),
                               .firstIndex = role == "worker" ? firstWorkerIndex(kind, job) : 0,
                               .indexLabel = kReplicaIndexLabel,
                               .decide = role == "master" || role == "chief" || role == "launcher"});
    }
  }
  if (lateLauncher) operated.sets[*lateLauncher].after = allBut(operated.sets.size(), *lateLauncher);
  return operated;
}

OperatedJob rayPods(const JobKind& kind, const Value& written) {
  const bool isRayJob = !kind.succeeded.value.empty();
  const Value job = isRayJob && !runsElsewhere(kind, written) ? withSubmitterTemplate(written) : written;
  OperatedJob operated{.cleansUp = canBeSuspended(kind, job)};
  for (const JobPodSet& podSet : podSetsOf(kind, job)) {
    const std::string name = fmt::format("{}-{}", jobNameOf(job), podSet.name);
    if (podSet.path.ends_with("submitterPodTemplate")) {
      operated.sets.push_back({.name = name,
                               .podTemplate = labelled(*podSet.podTemplate, job, {}),
                               .count = 1,
                               .after = allBut(operated.sets.size(), operated.sets.size()),
                               .decide = true});
    } else if (podSet.path.contains("headGroupSpec")) {
      const Value head =
          labelled(*podSet.podTemplate, job, {{"ray.io/node-type", "head"}, {"ray.io/group", "headgroup"}});
      operated.sets.push_back({name, withSubmitterSidecar(head, job), 1});
    } else {
      const std::string_view group = valueAt(job, podSet.path.substr(0, podSet.path.rfind('.')))["groupName"].text();
      operated.sets.push_back(
          {name + "-worker",
           labelled(*podSet.podTemplate, job, {{"ray.io/node-type", "worker"}, {"ray.io/group", group}}),
           podSet.count});
    }
  }
  return operated;
}

OperatedJob leaderWorkerPods(const JobKind& kind, const Value& set) {
  const Value& templates = set["spec"]["leaderWorkerTemplate"];
  const Value& worker = templates["workerTemplate"];
  const int groups = decodeCount(set["spec"]["replicas"], "replicas", 1);
  const int size = std::max(decodeCount(templates["size"], "size", 1), 1);
  if (std::cmp_greater(int64_t{groups} * size, kMaxPods))
    refuseAt(set.line(), "LeaderWorkerSet {} makes more than {} pods", jobNameOf(set), kMaxPods);
  const bool leaderGoesFirst = set["spec"]["startupPolicy"].text() == "LeaderReady" ||
                               !set["metadata"]["annotations"][kExclusiveGroupAnnotation].isNull();
  const std::pair<std::string_view, std::string_view> nameLabel{kind.nameLabels[0], jobNameOf(set)};
  const Value leader = labelled(templates["leaderTemplate"].isNull() ? worker : templates["leaderTemplate"], set,
                                {nameLabel, {kWorkerIndexLabel, "0"}});
  OperatedJob operated;
  for (int group = 0; group < groups; ++group) {
    operated.sets.push_back({std::string(jobNameOf(set)), leader, 1, group, kGroupIndexLabel});
    if (size == 1) continue;
    operated.sets.push_back({fmt::format("{}-{}", jobNameOf(set), group),
                             labelled(worker, set, {nameLabel, {kGroupIndexLabel, std::to_string(group)}}), size - 1, 1,
                             kWorkerIndexLabel});
    if (leaderGoesFirst) operated.sets.back().after = {operated.sets.size() - 2};
  }
  return operated;
}

bool completesVolcanoJob(const Value& policy) {
  return policy["action"].text() == "CompleteJob" &&
         (policy["event"] == "TaskCompleted" ||
          std::ranges::count(policy["events"].items(), Value("TaskCompleted")) > 0);
}

OperatedJob volcanoPods(const Value& job) {
  const Value& spec = job["spec"];
  OperatedJob operated;
  Value group = Value::object({{"queue", spec["queue"].text("default")}});
  int64_t replicas = 0;
  int64_t minimums = 0;
  for (const Value& task : spec["tasks"].items()) {
    const std::string name(task["name"].text(fmt::format("default{}", operated.sets.size())));
    const int count = decodeCount(task["replicas"], "replicas", 0);
    const int minimum = decodeCount(task["minAvailable"], "minAvailable", count);
    if (minimum > count)
      refuseAt(task["minAvailable"].line(), "minAvailable is {}, but the task has only {} replicas", minimum, count);
    replicas += count;
    minimums += minimum;
    group.at("minTaskMember").at(name) = minimum;
    Value podTemplate =
        labelled(task["template"], job, {{"volcano.sh/job-name", jobNameOf(job)}, {"volcano.sh/task-spec", name}});
    podTemplate.at("metadata").at("annotations").at("scheduling.k8s.io/group-name") = jobNameOf(job);
    podTemplate.at("metadata").at("annotations").at("volcano.sh/task-spec") = name;
    if (podTemplate["spec"]["schedulerName"].isNull())
      podTemplate.at("spec").at("schedulerName") = spec["schedulerName"].text("volcano");
    if (podTemplate["spec"]["priorityClassName"].isNull() && !spec["priorityClassName"].isNull())
      podTemplate.at("spec").at("priorityClassName") = spec["priorityClassName"];
    operated.sets.push_back({.name = fmt::format("{}-{}", jobNameOf(job), name),
                             .podTemplate = std::move(podTemplate),
                             .count = count,
                             .indexLabel = "volcano.sh/task-index",
                             .decide = std::ranges::any_of(task["policies"].items(), completesVolcanoJob)});
  }
  const int minimum = decodeCount(spec["minAvailable"], "minAvailable", 0);
  if (minimum > replicas)
    refuseAt(spec["minAvailable"].line(), "minAvailable is {}, but the tasks have only {} replicas", minimum, replicas);
  group.add("minMember", minimum > 0 ? minimum : minimums);
  for (const auto* field : {"priorityClassName", "networkTopology"}) {
    if (!spec[field].isNull()) group.add(field, spec[field]);
  }
  Value metadata;
  for (const auto* field : {"name", "namespace", "labels", "annotations"}) metadata.at(field) = job["metadata"][field];
  operated.podGroup = Value::object(
      {{"apiVersion", "scheduling.volcano.sh/v1beta1"}, {"kind", "PodGroup"}, {"metadata", metadata}, {"spec", group}});
  return operated;
}

}  // namespace

std::optional<OperatedJob> operatedJobOf(const Value& object) {
  const std::string_view apiVersion = object["apiVersion"].text();
  if (apiGroupOf(apiVersion) == "batch.volcano.sh" && object["kind"].text() == "Job") return volcanoPods(object);
  const JobKind& kind = kindOf({apiVersion, object["kind"].text()});
  switch (kind.grouping) {
    case Grouping::Roles: {
      OperatedJob job = kubeflowPods(kind, object);
      return job.sets.empty() ? std::nullopt : std::optional(std::move(job));
    }
    case Grouping::RayCluster:
    case Grouping::RayParent:
      return rayPods(kind, object);
    case Grouping::LeaderAndWorkers:
      return leaderWorkerPods(kind, object);
    default:
      return std::nullopt;
  }
}

}  // namespace muster::dialect
