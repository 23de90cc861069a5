#include "sim/workload_specs.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <ranges>

#include "base/error.h"
#include "base/limits.h"
#include "control/writes.h"

namespace muster::sim {
namespace {

using manifest::Value;
using Style = PodSetPlan::Style;

constexpr std::string_view kJobKeyLabel = "jobset.sigs.k8s.io/job-key";

std::optional<int> countField(const Value& parent, std::string_view field) {
  const Value& value = parent[field];
  if (value.isNull()) return std::nullopt;
  if (value.integer() < 0 || value.integer() > INT_MAX) {
    refuseAt(value.line(), "{} is {}, and must be between 0 and {}", field, value.integer(), INT_MAX);
  }
  return static_cast<int>(value.integer());
}

std::vector<std::string> textItems(const Value& list) {
  std::vector<std::string> texts;
  for (const Value& item : list.items()) texts.emplace_back(item.text());
  return texts;
}

bool hasCondition(const Value& status, std::string_view type) {
  return std::ranges::any_of(status["conditions"].items(), [&](const Value& condition) {
    return condition["type"].text() == type && condition["status"].text() == "True";
  });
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

PodPlan decodeTemplate(const Value& podTemplate, const Value& workload) {
  const Value& metadata = workload["metadata"];
  PodPlan plan{.pod = dialect::decodePod(podTemplate, metadata["namespace"].text())};
  plan.pod.namespaceName = metadata["namespace"].text();
  plan.pod.owner = {workload["apiVersion"].text(), workload["kind"].text(), metadata["name"].text(),
                    metadata["uid"].text()};
  plan.pod.created = plan.pod.started = 0;
  plan.runFor = durationAnnotation(podTemplate, kRunForAnnotation)
                    .value_or(durationAnnotation(workload, kRunForAnnotation).value_or(kNever));
  return plan;
}

// "1,3-5"
std::vector<std::pair<int, int>> decodeIndexRanges(const Value& field) {
  std::vector<std::pair<int, int>> ranges;
  const std::string_view text = field.text();
  for (const char* next = text.begin(); next != text.end();) {
    auto& [first, last] = ranges.emplace_back();
    auto parsed = std::from_chars(next, text.end(), first);
    last = first;
    if (parsed.ptr != text.end() && *parsed.ptr == '-') parsed = std::from_chars(parsed.ptr + 1, text.end(), last);
    if (parsed.ec != std::errc() || last == INT_MAX) {
      refuseAt(field.line(), "completedIndexes is not a list such as 1,3-5");
    }
    next = parsed.ptr == text.end() ? parsed.ptr : parsed.ptr + 1;
  }
  return ranges;
}

JobProgress decodeProgress(const Value& status) {
  return {.succeeded = countField(status, "succeeded").value_or(0),
          .failed = countField(status, "failed").value_or(0),
          .completedIndexes = decodeIndexRanges(status["completedIndexes"]),
          .started = parseTimestamp(status["startTime"].text()),
          .complete = hasCondition(status, "Complete"),
          .hasFailed = hasCondition(status, "Failed")};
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

PodSetPlan decodeJobSpec(const Value& spec, Value podTemplate, const std::string& name, const Value& workload) {
  const bool inJobSet = workload["kind"].text() == "JobSet";
  const std::string_view mode = spec["completionMode"].text(inJobSet ? "Indexed" : "NonIndexed");
  if (mode != "Indexed" && mode != "NonIndexed") {
    refuseAt(spec["completionMode"].line(), "completionMode is \"{}\", and must be Indexed or NonIndexed", mode);
  }
  PodSetPlan set{.style = mode == "Indexed" ? Style::IndexedJob : Style::Job, .name = name};
  set.ownerKeys = {objectKey("Job", workload["metadata"]["namespace"].text(), name)};
  set.parallelism = countField(spec, "parallelism").value_or(1);
  set.completions = countField(spec, "completions");
  if (!set.completions && (spec["parallelism"].isNull() || (inJobSet && set.hasIndexes()))) {
    set.completions = set.parallelism;
  }
  if (!set.completions && set.hasIndexes()) refuseAt(spec.line(), "an Indexed Job needs completions");
  if (set.hasIndexes()) set.backoffLimitPerIndex = countField(spec, "backoffLimitPerIndex");
  set.maxFailedIndexes = countField(spec, "maxFailedIndexes");
  set.backoffLimit = countField(spec, "backoffLimit").value_or(set.backoffLimitPerIndex ? INT_MAX : 6);
  set.onDisruption = disruptionRule(spec["podFailurePolicy"]);
  set.waitsUntilGone = !spec["podFailurePolicy"].isNull() || spec["podReplacementPolicy"].text() == "Failed";
  if (const auto seconds = countField(spec, "activeDeadlineSeconds")) set.deadline = *seconds * kSecond;

  Value& restartPolicy = podTemplate.at("spec").at("restartPolicy");
  if (restartPolicy.text() == "Always") refuseAt(restartPolicy.line(), "a Job's restartPolicy is Never or OnFailure");
  if (restartPolicy.isNull()) restartPolicy = "OnFailure";
  if (!spec["manualSelector"].boolean()) {
    for (const std::string prefix : {"", "batch.kubernetes.io/"}) {
      setLabel(podTemplate, prefix + "job-name", name);
      setLabel(podTemplate, prefix + "controller-uid", inJobSet ? name : workload["metadata"]["uid"].text(name));
    }
  }
  set.pod = decodeTemplate(podTemplate, workload);
  return set;
}

// JobSet's webhook steers pod 0 with these terms and sends the others after it, which comes to the same.
void keepDomainToItself(Value& podTemplate, const Value& topologyKey, const std::string& jobKey) {
  const auto require = [&](std::string_view affinity, Value expressions) {
    podTemplate.at("spec")
        .at("affinity")
        .at(affinity)
        .at("requiredDuringSchedulingIgnoredDuringExecution")
        .push(Value::object({{"labelSelector", Value::object({{"matchExpressions", std::move(expressions)}})},
                             {"namespaceSelector", Value::object()},
                             {"topologyKey", topologyKey}}));
  };
  const auto expression = [&](std::string_view op) {
    return Value::object({{"key", kJobKeyLabel}, {"operator", op}, {"values", Value::array({jobKey})}});
  };
  require("podAffinity", Value::array({expression("In")}));
  require("podAntiAffinity",
          Value::array({Value::object({{"key", kJobKeyLabel}, {"operator", "Exists"}}), expression("NotIn")}));
}

PodSetPlan decodeChildJob(const Value& jobSet, const Value& replicated, int index, size_t globalIndex) {
  const Value& metadata = jobSet["metadata"];
  const Value& job = replicated["template"];
  const std::string name = fmt::format("{}-{}-{}", metadata["name"].text(), replicated["name"].text(), index);
  const std::string jobKey = fmt::format("{}_{}", metadata["namespace"].text(), name);
  Value podTemplate = templateOf(job["spec"], jobSet);
  setLabel(podTemplate, "jobset.sigs.k8s.io/jobset-name", metadata["name"].text());
  setLabel(podTemplate, "jobset.sigs.k8s.io/replicatedjob-name", replicated["name"].text());
  setLabel(podTemplate, "jobset.sigs.k8s.io/job-index", std::to_string(index));
  setLabel(podTemplate, "jobset.sigs.k8s.io/job-global-index", std::to_string(globalIndex));
  setLabel(podTemplate, "jobset.sigs.k8s.io/group-name", replicated["groupName"].text("default"));
  setLabel(podTemplate, kJobKeyLabel, jobKey);

  const auto annotation = [&](std::string_view key) -> const Value& {
    const Value& own = job["metadata"]["annotations"][key];
    return own.isNull() ? metadata["annotations"][key] : own;
  };
  if (const Value& topologyKey = annotation("alpha.jobset.sigs.k8s.io/exclusive-topology"); !topologyKey.isNull()) {
    if (annotation("alpha.jobset.sigs.k8s.io/node-selector").isNull()) {
      keepDomainToItself(podTemplate, topologyKey, jobKey);
    } else {
      podTemplate.at("spec").at("nodeSelector").at("alpha.jobset.sigs.k8s.io/namespaced-job") = jobKey;
      podTemplate.at("spec")
          .at("tolerations")
          .push(Value::object({{"key", "alpha.jobset.sigs.k8s.io/no-schedule"}, {"operator", "Exists"}}));
    }
  }
  PodSetPlan set = decodeJobSpec(job["spec"], std::move(podTemplate), name, jobSet);
  set.role = replicated["name"].text();
  for (const Value& dependency : replicated["dependsOn"].items()) {
    set.dependencies.push_back({std::string(dependency["name"].text()), dependency["status"].text() == "Complete"});
  }
  return set;
}

void decodeJobSetPolicies(const Value& jobSet, WorkloadPlan& plan) {
  const Value& spec = jobSet["spec"];
  plan.restartsLeft = countField(spec["failurePolicy"], "maxRestarts").value_or(0) -
                      countField(jobSet["status"], "restartsCountTowardsMax").value_or(0);
  for (const Value& rule : spec["failurePolicy"]["rules"].items()) {
    FailureRule& decoded = plan.failureRules.emplace_back();
    if (rule["action"].text() == "FailJobSet") decoded.action = FailureRule::Action::Fail;
    if (rule["action"].text().ends_with("IgnoreMaxRestarts")) decoded.action = FailureRule::Action::RestartUncounted;
    decoded.reasons = textItems(rule["onJobFailureReasons"]);
    decoded.roles = textItems(rule["targetReplicatedJobs"]);
  }
  plan.anySuccessSuffices = spec["successPolicy"]["operator"].text() == "Any";
  plan.successRoles = textItems(spec["successPolicy"]["targetReplicatedJobs"]);
  plan.finished = hasCondition(jobSet["status"], "Completed") || hasCondition(jobSet["status"], "Failed");
}

void decodeJobSet(const Value& jobSet, WorkloadPlan& plan) {
  constexpr size_t kMaxChildJobs = 100'000;
  const bool inOrder = jobSet["spec"]["startupPolicy"]["startupPolicyOrder"].text() == "InOrder";
  std::vector<std::string> roles;
  for (const Value& replicated : jobSet["spec"]["replicatedJobs"].items()) {
    const std::string role(replicated["name"].text());
    if (role.empty() || std::ranges::count(roles, role) > 0) {
      refuseAt(replicated.line(), "each replicated job needs a name of its own");
    }
    for (const Value& dependency : replicated["dependsOn"].items()) {
      if (std::ranges::count(roles, dependency["name"].text()) > 0) continue;
      refuseAt(dependency.line(), "dependsOn names \"{}\", which is no earlier replicated job",
               dependency["name"].text());
    }
    const int replicas = countField(replicated, "replicas").value_or(1);
    if (plan.sets.size() + replicas > kMaxChildJobs) refuseAt(replicated.line(), "more than {} Jobs", kMaxChildJobs);
    for (int index = 0; index < replicas; ++index) {
      plan.sets.push_back(decodeChildJob(jobSet, replicated, index, plan.sets.size()));
      if (inOrder && !roles.empty()) plan.sets.back().dependencies.push_back({roles.back(), false});
    }
    roles.push_back(role);
  }
  decodeJobSetPolicies(jobSet, plan);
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
          Value::object({{"name", name}, {"persistentVolumeClaim", Value::object({{"claimName", name}})}}));
    }
  }
  set.pod = decodeTemplate(podTemplate, workload);
  return set;
}

bool hasContainers(const Value& value) {
  if (value.isArray()) return std::ranges::any_of(value.items(), hasContainers);
  return value.isObject() && (value["containers"].isArray() ||
                              std::ranges::any_of(value.members(), hasContainers, &manifest::Member::value));
}

void checkVolcanoJob(const Value& spec) {
  int64_t replicas = 0;
  for (const Value& task : spec["tasks"].items()) {
    const int own = countField(task, "replicas").value_or(0);
    if (const int minimum = countField(task, "minAvailable").value_or(0); minimum > own) {
      refuseAt(task["minAvailable"].line(), "minAvailable is {}, but the task has only {} replicas", minimum, own);
    }
    replicas += own;
  }
  if (const int minimum = countField(spec, "minAvailable").value_or(0); minimum > replicas) {
    refuseAt(spec["minAvailable"].line(), "minAvailable is {}, but the tasks have only {} replicas", minimum, replicas);
  }
}

}  // namespace

std::optional<Duration> durationAnnotation(const Value& object, std::string_view key) {
  const Value& value = object["metadata"]["annotations"][key];
  if (value.isNull()) return std::nullopt;
  const Duration duration = value.isText() ? parseDuration(value.text()).value_or(-1) : -1;
  if (duration < 0) refuseAt(value.line(), "{} must be a duration with a unit, such as 90s or 1h30m", key);
  return duration;
}

std::optional<WorkloadPlan> decodeWorkload(const Value& object) {
  const control::Kind* kind = control::findKind(object["apiVersion"].text(), object["kind"].text());
  if (kind == nullptr || (kind->group != "batch" && kind->group != "apps" && kind->name != "JobSet"))
    return std::nullopt;
  const Value& metadata = object["metadata"];
  const Value& spec = object["spec"];
  const std::string_view space = metadata["namespace"].text();
  const std::string name(metadata["name"].text());
  WorkloadPlan plan{.key = objectKey(kind->name, space, name),
                    .title = fmt::format("{} {}/{}", kind->name, space, name)};
  for (const Value& owner : metadata["ownerReferences"].items()) {
    if (plan.ownerKey.empty()) plan.ownerKey = objectKey(owner["kind"].text(), space, owner["name"].text());
  }
  if (kind->name == "JobSet") {
    decodeJobSet(object, plan);
  } else if (kind->name == "Job") {
    plan.sets.push_back(decodeJobSpec(spec, templateOf(spec, object), name, object));
    plan.sets[0].progress = decodeProgress(object["status"]);
    plan.finished = plan.sets[0].progress.complete || plan.sets[0].progress.hasFailed;
  } else {
    plan.sets.push_back(decodeReplicas(object, plan.key));
  }
  plan.finished = plan.finished || !metadata["deletionTimestamp"].isNull();
  plan.suspended = spec["suspend"].boolean();
  if (const Value& queue = metadata["labels"]["kueue.x-k8s.io/queue-name"]; !queue.isNull()) {
    plan.waitsFor = fmt::format("it awaits admission by Kueue's queue {}, which is not simulated", queue.text());
  }
  if (!metadata["annotations"][control::kSuspendedAnnotation].isNull()) plan.waitsFor = "it was evicted whole";
  if (expectedPods(plan) > kMaxPods) refuseAt(object.line(), "{} makes more than {} pods", plan.title, kMaxPods);
  return plan;
}

bool checkForeignWorkload(const Value& object) {
  const std::string_view kind = object["kind"].text();
  if (kind == "Job" && object["apiVersion"].text().starts_with("batch.volcano.sh/")) checkVolcanoJob(object["spec"]);
  return kind.ends_with("Job") || kind.ends_with("SparkApplication") || kind.ends_with("Workflow") ||
         kind == "InferenceService" || hasContainers(object["spec"]);
}

size_t expectedPods(const WorkloadPlan& workload) {
  size_t count = 0;
  for (const PodSetPlan& set : workload.sets) {
    const int total = set.completions.value_or(set.parallelism);
    count += set.pod.runFor == kNever ? std::min(total, set.parallelism) : total;
  }
  return count;
}

}  // namespace muster::sim
