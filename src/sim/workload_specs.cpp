#include "sim/workload_specs.h"

#include <algorithm>
#include <climits>
#include <ranges>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/jobs/job.h"
#include "dialect/jobset/children.h"
#include "dialect/owners/recovery.h"

namespace muster::sim {
namespace {

using manifest::Value;
using Style = PodSetPlan::Style;

std::optional<int> countField(const Value& parent, std::string_view field) {
  const Value& value = parent[field];
  if (value.isNull()) return std::nullopt;
  if (value.integer() < 0 || value.integer() > INT_MAX) {
    refuseAt(value.line(), "{} is {}, and must be between 0 and {}", field, value.integer(), INT_MAX);
  }
  return static_cast<int>(value.integer());
}

Value templateOf(const Value& spec, const Value& workload) {
  if (spec["template"]["spec"].isNull()) {
    refuseAt(spec.isNull() ? workload.line() : spec.line(), "{} {} has no pod template", workload["kind"].text(),
             workload["metadata"]["name"].text());
  }
  return spec["template"];
}

void setLabel(Value& podTemplate, std::string_view key, std::string_view value) {
  podTemplate.at("metadata").at("labels").at(key) = value;
}

PodPlan decodeTemplate(Value podTemplate, const Value& workload, bool keep) {
  const Value& metadata = workload["metadata"];
  PodPlan plan{.pod = dialect::decodePod(podTemplate, metadata["namespace"].text())};
  plan.pod.namespaceName = metadata["namespace"].text();
  plan.pod.owner = {workload["apiVersion"].text(), workload["kind"].text(), metadata["name"].text(),
                    metadata["uid"].text()};
  plan.pod.created = plan.pod.started = 0;
  plan.runFor = durationAnnotation(podTemplate, kRunForAnnotation)
                    .value_or(durationAnnotation(workload, kRunForAnnotation).value_or(kNever));
  addRecovery(plan, podTemplate);
  addRecovery(plan, workload);
  plan.runsOnce = podTemplate["metadata"]["annotations"][kRunOnceAnnotation] == "true";
  if (keep || plan.pod.spec->gated) plan.source = std::make_shared<const Value>(std::move(podTemplate));
  return plan;
}

JobProgress decodeProgress(const dialect::JobKind& kind, const Value& job) {
  const Value& status = job["status"];
  return {.succeeded = countField(status, "succeeded").value_or(0),
          .failed = countField(status, "failed").value_or(0),
          .completedIndexes = dialect::decodeIndexRanges(status["completedIndexes"]),
          .started = parseTimestamp(status["startTime"].text()),
          .complete = dialect::holds(kind.succeeded, job),
          .hasFailed = dialect::holds(kind.failed, job)};
}

PodSetPlan::OnDisruption disruptionRule(const Value& failurePolicy) {
  using enum PodSetPlan::OnDisruption;
  for (const Value& rule : failurePolicy["rules"].items()) {
    for (const Value& condition : rule["onPodConditions"].items()) {
      if (condition["type"].text() != "DisruptionTarget" || condition["status"].text("True") != "True") continue;
      if (rule["action"].text() == "Ignore") return Ignore;
      return rule["action"].text() == "FailJob" ? FailJob : Count;
    }
  }
  return Count;
}

PodSetPlan decodeJob(const dialect::JobKind& kind, const Value& workload, const std::string& name, bool keepsTemplate) {
  const Value& spec = workload["spec"];
  Value podTemplate = templateOf(spec, workload);
  const std::string_view mode = spec["completionMode"].text("NonIndexed");
  if (mode != "Indexed" && mode != "NonIndexed") {
    refuseAt(spec["completionMode"].line(), "completionMode is \"{}\", and must be Indexed or NonIndexed", mode);
  }
  PodSetPlan set{.style = mode == "Indexed" ? Style::IndexedJob : Style::Job, .name = name};
  set.ownerKeys = {objectKey("Job", workload["metadata"]["namespace"].text(), name)};
  set.parallelism = countField(spec, "parallelism").value_or(1);
  set.completions = countField(spec, "completions");
  if (!set.completions && spec["parallelism"].isNull()) set.completions = 1;
  if (!set.completions && set.hasIndexes()) refuseAt(spec.line(), "an Indexed Job needs completions");
  if (set.hasIndexes()) set.backoffLimitPerIndex = countField(spec, "backoffLimitPerIndex");
  set.maxFailedIndexes = countField(spec, "maxFailedIndexes");
  set.backoffLimit = countField(spec, "backoffLimit").value_or(set.backoffLimitPerIndex ? INT_MAX : 6);
  set.onDisruption = disruptionRule(spec["podFailurePolicy"]);
  set.waitsUntilGone = !spec["podFailurePolicy"].isNull() || spec["podReplacementPolicy"].text() == "Failed";
  set.deadline = dialect::timeLimitOf(kind, workload);

  Value& restartPolicy = podTemplate.at("spec").at("restartPolicy");
  if (restartPolicy.text() == "Always") refuseAt(restartPolicy.line(), "a Job's restartPolicy is Never or OnFailure");
  if (restartPolicy.isNull()) restartPolicy = "OnFailure";
  if (!spec["manualSelector"].boolean()) {
    for (const std::string_view label : kind.nameLabels) setLabel(podTemplate, label, name);
    for (const std::string prefix : {"", "batch.kubernetes.io/"}) {
      setLabel(podTemplate, prefix + "controller-uid", workload["metadata"]["uid"].text(name));
    }
  }
  // A Job answers for its pods in a queue; those of any other workload queue one by one.
  set.pod = decodeTemplate(std::move(podTemplate), workload, keepsTemplate);
  set.progress = decodeProgress(kind, workload);
  return set;
}

PodSetPlan decodeReplicas(const Value& workload, const std::string& key) {
  const Value& spec = workload["spec"];
  PodSetPlan set{
      .style = Style::Replicas, .name = std::string(workload["metadata"]["name"].text()), .ownerKeys = {key}};
  set.parallelism = countField(spec, "replicas").value_or(1);
  Value podTemplate = templateOf(spec, workload);
  if (const Value& limit = podTemplate["spec"]["activeDeadlineSeconds"]; !limit.isNull()) {
    refuseAt(limit.line(), "the pods of a {} cannot have activeDeadlineSeconds", workload["kind"].text());
  }
  if (workload["kind"].text() == "Deployment") setLabel(podTemplate, "pod-template-hash", set.name);
  if (workload["kind"].text() == "StatefulSet") {
    set.style = Style::Ordinals;
    set.waitsUntilGone = true;
    set.oneAtATime = spec["podManagementPolicy"].text() != "Parallel";
    set.firstIndex = std::min(countField(spec["ordinals"], "start").value_or(0), INT_MAX - set.parallelism);
    for (const Value& claim : spec["volumeClaimTemplates"].items()) {
      const Value& name = claim["metadata"]["name"];
      podTemplate.at("spec").at("volumes").push(
          Value::object({{"name", name}, {std::string(dialect::kStatefulSetClaimSource), claim}}));
    }
  }
  set.pod = decodeTemplate(std::move(podTemplate), workload, /*keep=*/true);
  return set;
}

bool describesWork(const Value& value) {
  if (value.isArray()) return std::ranges::any_of(value.items(), describesWork);
  if (value.isText()) return model::isAccelerator(value.text());
  return value.isObject() && std::ranges::any_of(value.members(), [](const manifest::Member& member) {
           const std::string key = lowerCase(member.key);
           if (key == "metadata" || key == "status") return false;
           return key == "containers" || key == "container" || key.ends_with("gpu") || key.ends_with("gpus") ||
                  model::isAccelerator(member.key) || describesWork(member.value);
         });
}

}  // namespace

std::optional<Duration> durationAnnotation(const Value& object, std::string_view key) {
  const Value& value = object["metadata"]["annotations"][key];
  if (value.isNull()) return std::nullopt;
  const Duration duration = value.isText() ? parseDuration(value.text()).value_or(-1) : -1;
  if (duration < 0) refuseAt(value.line(), "{} must be a duration with a unit, such as 90s or 1h30m", key);
  return duration;
}

void addRecovery(PodPlan& plan, const Value& object) {
  const Value& annotations = object["metadata"]["annotations"];
  if (annotations["muster.dev/checkpoint-every"].isNull() && annotations["muster.dev/start-up"].isNull()) return;
  dialect::RecoveryReader reader(plan.recovery ? *plan.recovery : model::Recovery());
  reader.add(dialect::decodeSchedulingAnnotations(annotations));
  plan.recovery = std::make_shared<const model::Recovery>(reader.recovery());
}

std::optional<WorkloadPlan> decodeWorkload(const Value& object, bool keepsTemplate) {
  const control::Kind* kind = control::findKind(object["apiVersion"].text(), object["kind"].text());
  if (kind == nullptr || kind->job == nullptr || kind->job->isCustom()) return std::nullopt;
  const dialect::JobKind& job = *kind->job;
  const Value& metadata = object["metadata"];
  const std::string_view space = metadata["namespace"].text();
  const std::string name(metadata["name"].text());
  WorkloadPlan plan{.key = objectKey(kind->name, space, name),
                    .title = fmt::format("{} {}/{}", kind->name, space, name),
                    .kind = kind};
  for (const Value& owner : metadata["ownerReferences"].items()) {
    if (plan.ownerKey.empty()) plan.ownerKey = objectKey(owner["kind"].text(), space, owner["name"].text());
  }
  plan.set = job.grouping == dialect::Grouping::Job ? decodeJob(job, object, name, keepsTemplate)
                                                    : decodeReplicas(object, plan.key);
  plan.finished = plan.set.progress.complete || plan.set.progress.hasFailed || !metadata["deletionTimestamp"].isNull();
  plan.suspended = dialect::isSuspended(job, object);
  if (expectedPods(plan) > kMaxPods) refuseAt(object.line(), "{} makes more than {} pods", plan.title, kMaxPods);
  return plan;
}

size_t checkJobSet(const Value& object) {
  const dialect::jobset::JobSet set = dialect::jobset::decode(object);
  durationAnnotation(object, kRunForAnnotation);
  size_t pods = 0;
  for (int role = 0; role < std::ssize(set.roles); ++role)
    pods +=
        expectedPods(*decodeWorkload(dialect::jobset::childJob(object, set, role, 0, 0))) * set.roles[role].replicas;
  if (pods > kMaxPods) refuseAt(object.line(), "JobSet {} makes more than {} pods", set.name, kMaxPods);
  return pods;
}

WorkloadPlan decodeOperatedPods(const Value& job, const dialect::OperatedPods& pods) {
  const std::string_view space = job["metadata"]["namespace"].text();
  return {.key = fmt::format("{}/{}/{}", unlistedKeyOf(job), pods.name, pods.firstIndex),
          .title = fmt::format("{} {}/{}", job["kind"].text(), space, job["metadata"]["name"].text()),
          .set = {.style = Style::Ordinals,
                  .name = pods.name,
                  .pod = decodeTemplate(pods.podTemplate, job, /*keep=*/true),
                  .parallelism = pods.count,
                  .firstIndex = pods.firstIndex,
                  .indexLabel = pods.indexLabel,
                  .waitsUntilGone = true}};
}

bool isDaemonSet(const Value& object) { return object["kind"] == "DaemonSet" && object["apiVersion"] == "apps/v1"; }

PodPlan decodeDaemonPod(const Value& daemonSet) {
  Value podTemplate = templateOf(daemonSet["spec"], daemonSet);
  for (const auto* taint :
       {"not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"}) {
    podTemplate.at("spec")
        .at("tolerations")
        .push(Value::object({{"key", fmt::format("node.kubernetes.io/{}", taint)}, {"operator", "Exists"}}));
  }
  return decodeTemplate(std::move(podTemplate), daemonSet, /*keep=*/true);
}

std::string unlistedKeyOf(const Value& object) {
  const Value& metadata = object["metadata"];
  return objectKey(fmt::format("{}.{}", object["kind"].text(), dialect::apiGroupOf(object["apiVersion"].text())),
                   metadata["namespace"].text(), metadata["name"].text());
}

bool isForeignWorkload(const Value& object) {
  const std::string_view kind = object["kind"].text();
  if (kind == "CustomResourceDefinition" || kind == "ConfigMap" || kind == "Secret" || kind == "Service") return false;
  return kind.ends_with("Job") || kind.ends_with("SparkApplication") || kind.ends_with("Workflow") ||
         kind == "InferenceService" || describesWork(object);
}

size_t expectedPods(const WorkloadPlan& workload) {
  const PodSetPlan& set = workload.set;
  const int total = set.completions.value_or(set.parallelism);
  return set.pod.runFor == kNever ? std::min(total, set.parallelism) : total;
}

}  // namespace muster::sim
