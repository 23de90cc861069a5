#include "bench/workload.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/limits.h"
#include "dialect/core/pod.h"

namespace muster::bench {
namespace {

using manifest::Value;

constexpr std::string_view kJobPrefix = "test-";

void stamp(Value& object, const std::string& name, const std::string& space, const std::string& run) {
  Value& metadata = object.at("metadata");
  metadata.erase("generateName");
  metadata.at("name") = name;
  metadata.at("namespace") = space;
  metadata.at("labels").at(kRunLabel) = run;
}

int widthOfJob(const Value& spec) {
  const int64_t parallelism = spec["parallelism"].integer(1);
  const int64_t width = std::min(parallelism, spec["completions"].integer(parallelism));
  if (width < 1 || width > 100'000) refuseAt(spec.line(), "parallelism and completions must be from 1 to 100000");
  return static_cast<int>(width);
}

// Telescope's is v1beta1, which clusters no longer serve by default. There a request holds what is now its `exactly`.
void upgradeClaimTemplate(Value& claim) {
  const std::string_view version = claim["apiVersion"].text();
  if (version != "resource.k8s.io/v1beta1" && version != "resource.k8s.io/v1beta2") return;
  claim.at("apiVersion") = "resource.k8s.io/v1";
  for (Value& request : claim.at("spec").at("spec").at("devices").at("requests").editItems()) {
    if (request["deviceClassName"].isNull()) continue;
    Value exactly = request;
    exactly.erase("name");
    request = Value::object({{"name", request["name"]}, {"exactly", exactly}});
  }
}

}  // namespace

Workload::Workload(Scenario scenario) : scenario_(std::move(scenario)) {
  for (const std::string& path : scenario_.jobTemplates) templates_.emplace_back(path);
  if (templates_.empty()) templates_.emplace_back(scenario_.workloadType == "pod" ? "builtin:pod" : "builtin:job");
  for (int job = 0; job < sampleCount(); ++job) {
    try {
      inspect(templates_[job]);
      objectsOf(job, "sample", "default");
    } catch (const InputError& error) {
      throw error.inFile(fileOf(job));
    }
  }
  if (scenario_.draEnabled) {
    if (scenario_.claimTemplate.empty()) scenario_.claimTemplate = "builtin:claim";
    claim_.emplace(scenario_.claimTemplate);
    try {
      const Value claim = claimTemplate("sample", "default");
      if (claim["kind"].text() != "ResourceClaimTemplate") {
        refuseAt(claim["kind"].line(), "expected a ResourceClaimTemplate, found {}", claim["kind"].text());
      }
    } catch (const InputError& error) {
      throw error.inFile(claim_->file());
    }
  }
  if (podCount() > static_cast<int64_t>(kMaxPods)) refuse("{} pods are past the limit of {}", podCount(), kMaxPods);
  if (!usesJobs_ && scenario_.gangSize > 1 && scenario_.podGroup == "none") {
    refuse("bare pods form a gang only through a PodGroup: set pod_group to kai, volcano or coscheduling");
  }
  if (!scenario_.queue.empty() && scenario_.podGroup != "kai" && scenario_.podGroup != "volcano") {
    refuse("queue needs pod_group kai or volcano");
  }
  chooseGoal();
}

void Workload::inspect(const ObjectTemplate& source) {
  const Value object = source.fill({"test-0", "default", 0, scenario_.jobGpu, scenario_.gangSize});
  const Value& kind = object["kind"];
  const bool isJob = kind.text() == "Job" && object["apiVersion"].text() == "batch/v1";
  if (!isJob && (kind.text() != "Pod" || object["apiVersion"].text() != "v1")) {
    refuseAt(kind.line(), "expected a batch/v1 Job or a v1 Pod, found {} {}", object["apiVersion"].text(), kind.text());
  }
  const std::string_view type = isJob ? "job" : "pod";
  if (scenario_.workloadType.empty()) scenario_.workloadType = type;
  if (scenario_.workloadType != type) {
    refuseAt(kind.line(), "this is a {}, but workload_type is {}", kind.text(), scenario_.workloadType);
  }
  usesJobs_ = isJob;

  const Value& pod = isJob ? object["spec"]["template"] : object;
  if (pod["spec"]["containers"].items().empty()) {
    refuseAt(lineOfField(object, isJob ? "spec.template.spec.containers" : "spec.containers"),
             "the pod has no containers");
  }
  if (!pod["spec"]["nodeName"].text().empty()) {
    refuseAt(pod["spec"]["nodeName"].line(), "a pod with a nodeName never meets the scheduler");
  }
  dialect::decodePod(pod);
  widths_.push_back(isJob && scenario_.gangSize == 1 ? widthOfJob(object["spec"]) : scenario_.gangSize);
  schedulerName_ = scenario_.schedulerName;
  if (schedulerName_.empty()) schedulerName_ = pod["spec"]["schedulerName"].text("default-scheduler");
}

void Workload::chooseGoal() {
  const bool ends = usesJobs_ || scenario_.runFor > 0;
  if (scenario_.waitFor.empty()) scenario_.waitFor = ends ? "finished" : "running";
  if (scenario_.waitFor == "scheduled") goal_ = Goal::Scheduled;
  if (scenario_.waitFor == "running") goal_ = Goal::Running;
  if (goal_ == Goal::Scheduled && scenario_.podStartupThreshold > 0) {
    refuse("pod_startup_latency_threshold cannot be checked when wait_for is scheduled");
  }
}

int64_t Workload::podCount() const {
  int64_t count = 0;
  for (int job = 0; job < scenario_.jobCount; ++job) count += widthOf(job);
  return count;
}

void Workload::preparePod(Value& pod, const std::string& run, const std::string& group) const {
  if (!scenario_.schedulerName.empty()) pod.at("spec").at("schedulerName") = scenario_.schedulerName;
  Value& metadata = pod.at("metadata");
  metadata.at("labels").at(kRunLabel) = run;
  if (scenario_.runFor > 0) {
    metadata.at("annotations").at("muster.dev/run-for") = fmt::format("{}s", toSeconds(scenario_.runFor));
  }
  if (scenario_.podGroup == "kai") {
    metadata.at("annotations").at("pod-group-name") = group;
    metadata.at("annotations").at("kai.scheduler/skip-podgrouper") = "true";
  } else if (scenario_.podGroup == "volcano") {
    metadata.at("annotations").at("scheduling.k8s.io/group-name") = group;
  } else if (scenario_.podGroup == "coscheduling") {
    metadata.at("labels").at("scheduling.x-k8s.io/pod-group") = group;
  }
}

Value Workload::podGroup(int width) const {
  std::string_view version = "scheduling.x-k8s.io/v1alpha1";
  Value spec = Value::object({{"minMember", width}});
  if (scenario_.podGroup == "kai") {
    version = "scheduling.run.ai/v2alpha2";
    spec.at("queue") = "default-queue";
  } else if (scenario_.podGroup == "volcano") {
    version = "scheduling.volcano.sh/v1beta1";
    spec.at("queue") = "default";
  }
  if (!scenario_.queue.empty()) spec.at("queue") = scenario_.queue;
  return Value::object({{"apiVersion", version}, {"kind", "PodGroup"}, {"spec", spec}});
}

std::vector<Value> Workload::objectsOf(int job, const std::string& run, const std::string& space) const {
  const std::string name = fmt::format("{}{}", kJobPrefix, job);
  const int width = widthOf(job);
  std::vector<Value> objects;
  if (scenario_.podGroup != "none") stamp(objects.emplace_back(podGroup(width)), name, space, run);

  Value object = templates_[job % templates_.size()].fill({name, space, job, scenario_.jobGpu, scenario_.gangSize});
  stamp(object, name, space, run);
  if (usesJobs_) {
    Value& spec = object.at("spec");
    preparePod(spec.at("template"), run, name);
    if (scenario_.gangSize > 1) {
      spec.at("completionMode") = "Indexed";
      spec.at("parallelism") = width;
      spec.at("completions") = width;
    }
    objects.push_back(std::move(object));
    return objects;
  }
  preparePod(object, run, name);
  for (int member = 0; member < width; ++member) {
    objects.push_back(object);
    if (width > 1) objects.back().at("metadata").at("name") = fmt::format("{}-{}", name, member);
  }
  return objects;
}

Value Workload::claimTemplate(const std::string& run, const std::string& space) const {
  if (!claim_) return {};
  Value claim = claim_->fill({"gpu-0", space, 0, scenario_.jobGpu, scenario_.gangSize});
  stamp(claim, "gpu-0", space, run);
  upgradeClaimTemplate(claim);
  return claim;
}

std::string namespaceOf(const std::string& run, int index) { return fmt::format("bench-{}-{}", run, index + 1); }

std::optional<int> jobOfName(std::string_view name) {
  int job = -1;
  if (name.starts_with(kJobPrefix)) std::from_chars(name.begin() + kJobPrefix.size(), name.end(), job);
  return job >= 0 ? std::optional(job) : std::nullopt;
}

}  // namespace muster::bench
