#include "dialect/kueue/job_kinds.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "dialect/core/fields.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

// Each role is the path of a member of the map of replica specs.
JobKind kubeflowKind(std::string_view name, std::initializer_list<std::string_view> roles) {
  JobKind kind{.group = "kubeflow.org",
               .name = name,
               .suspend = "spec.runPolicy.suspend",
               .priorityClass = "spec.runPolicy.schedulingPolicy.priorityClass",
               .indexLabel = "training.kubeflow.org/replica-index",
               .succeeded = {.value = "Succeeded"},
               .failed = {.value = "Failed"},
               .ready = {.value = "Running"}};
  for (const std::string_view role : roles) {
    kind.podSets.push_back({.at = role, .name = role.substr(role.rfind('.') + 1), .replicas = "replicas"});
  }
  return kind;
}

PodSetPaths rayWorkers(std::string_view at) {
  return {.at = at, .nameField = "groupName", .replicas = "replicas", .podsPerReplica = "numOfHosts"};
}

std::vector<JobKind> makeJobKinds() {
  constexpr std::string_view kCompletionIndex = "batch.kubernetes.io/job-completion-index";
  return {
      {.group = "batch",
       .name = "Job",
       .podSets = {{.name = "main", .podTemplate = "spec.template", .replicaIsJob = true}},
       .indexLabel = kCompletionIndex,
       .succeeded = {.value = "Complete"},
       .failed = {.value = "Failed"}},
      {.group = "jobset.x-k8s.io",
       .name = "JobSet",
       .podSets = {{.at = "spec.replicatedJobs",
                    .nameField = "name",
                    .podTemplate = "template.spec.template",
                    .replicas = "replicas",
                    .replicaIsJob = true}},
       .indexLabel = kCompletionIndex,
       .succeeded = {.value = "Completed"},
       .failed = {.value = "Failed"}},
      kubeflowKind("PyTorchJob", {"spec.pytorchReplicaSpecs.Master", "spec.pytorchReplicaSpecs.Worker"}),
      kubeflowKind("TFJob", {"spec.tfReplicaSpecs.Chief", "spec.tfReplicaSpecs.Master", "spec.tfReplicaSpecs.PS",
                             "spec.tfReplicaSpecs.Worker", "spec.tfReplicaSpecs.Evaluator"}),
      kubeflowKind("XGBoostJob", {"spec.xgbReplicaSpecs.Master", "spec.xgbReplicaSpecs.Worker"}),
      kubeflowKind("JAXJob", {"spec.jaxReplicaSpecs.Worker"}),
      kubeflowKind("MPIJob", {"spec.mpiReplicaSpecs.Launcher", "spec.mpiReplicaSpecs.Worker"}),
      {.group = "ray.io",
       .name = "RayJob",
       .podSets = {{.at = "spec.rayClusterSpec.headGroupSpec", .name = "head"},
                   rayWorkers("spec.rayClusterSpec.workerGroupSpecs"),
                   {.at = "spec.submitterPodTemplate", .name = "submitter", .podTemplate = ""}},
       .succeeded = {"status.jobDeploymentStatus", "Complete"},
       .failed = {"status.jobDeploymentStatus", "Failed"},
       .ready = {"status.rayClusterStatus.state", "ready"},
       .unsupported = {{"spec.rayClusterSpec.enableInTreeAutoscaling", "true"}}},
      {.group = "ray.io",
       .name = "RayCluster",
       .podSets = {{.at = "spec.headGroupSpec", .name = "head"}, rayWorkers("spec.workerGroupSpecs")},
       .ready = {"status.state", "ready"},
       .unsupported = {{"spec.enableInTreeAutoscaling", "true"}}},
  };
}

std::string joinPath(std::string_view first, std::string_view second) {
  return fmt::format("{}{}{}", first, first.empty() || second.empty() ? "" : ".", second);
}

std::string_view takeName(std::string_view& path) {
  const std::string_view name = path.substr(0, path.find('.'));
  path.remove_prefix(std::min(name.size() + 1, path.size()));
  return name;
}

JobPodSet podSetAt(const PodSetPaths& paths, const Value& holder, std::string_view path) {
  const auto countAt = [&](std::string_view field) {
    return field.empty() ? 1 : decodeCount(valueAt(holder, field), field, 1);
  };
  int64_t width = std::max(1, countAt(paths.podsPerReplica));
  if (paths.replicaIsJob) {
    const Value& spec = valueAt(holder, paths.podTemplate.substr(0, paths.podTemplate.rfind('.')));
    const int parallelism = decodeCount(spec["parallelism"], "parallelism", 1);
    width = std::min(parallelism, decodeCount(spec["completions"], "completions", parallelism));
  }
  const int replicas = countAt(paths.replicas);
  return {.name = lowerCase(paths.nameField.empty() ? paths.name : holder[paths.nameField].text()),
          .path = joinPath(path, paths.podTemplate),
          .podTemplate = &valueAt(holder, paths.podTemplate),
          .count = static_cast<int>(std::min<int64_t>(width * replicas, std::numeric_limits<int>::max())),
          .replicas = replicas};
}

}  // namespace

std::span<const JobKind> jobKinds() {
  static const std::vector<JobKind> kJobKinds = makeJobKinds();
  return kJobKinds;
}

const JobKind* findJobKind(std::string_view apiVersion, std::string_view name) {
  const std::string_view group = apiVersion.substr(0, apiVersion.find('/'));
  for (const JobKind& kind : jobKinds()) {
    if (kind.name == name && kind.group == group) return &kind;
  }
  return nullptr;
}

std::vector<JobPodSet> podSetsOf(const JobKind& kind, const Value& job) {
  std::vector<JobPodSet> podSets;
  for (const PodSetPaths& paths : kind.podSets) {
    const Value& holder = valueAt(job, paths.at);
    if (holder.isNull()) continue;
    if (paths.nameField.empty()) {
      podSets.push_back(podSetAt(paths, holder, paths.at));
      continue;
    }
    for (size_t index = 0; index < holder.items().size(); ++index) {
      podSets.push_back(podSetAt(paths, holder.items()[index], joinPath(paths.at, std::to_string(index))));
    }
  }
  return podSets;
}

bool isSuspended(const JobKind& kind, const Value& job) { return valueAt(job, kind.suspend).boolean(); }

bool holds(const StatusTest& test, const Value& job) {
  if (test.value.empty()) return false;
  if (test.field.empty()) return isTrue(job, test.value);
  const Value& field = valueAt(job, test.field);
  return field.isBool() ? field.boolean() == (test.value == "true") : field.text() == test.value;
}

const Value& valueAt(const Value& root, std::string_view path) {
  static const Value kNoValue;
  const Value* value = &root;
  while (!path.empty()) {
    const std::string_view name = takeName(path);
    if (const auto index = value->isArray() ? parseInteger(name) : std::nullopt) {
      value = std::cmp_less(*index, value->items().size()) ? &value->items()[*index] : &kNoValue;
    } else {
      value = &(*value)[name];
    }
  }
  return *value;
}

Value& editAt(Value& root, std::string_view path) {
  Value* value = &root;
  while (!path.empty()) {
    const std::string_view name = takeName(path);
    const auto index = value->isArray() ? parseInteger(name) : std::nullopt;
    value = index ? &value->editItems()[*index] : &value->at(name);
  }
  return *value;
}

}  // namespace muster::dialect::kueue
