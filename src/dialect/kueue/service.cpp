#include "dialect/kueue/service.h"

#include <algorithm>

#include "dialect/core/fields.h"
#include "dialect/core/pod.h"
#include "dialect/core/requests.h"
#include "dialect/jobs/job.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/ownership.h"
#include "dialect/kueue/slice.h"
#include "dialect/kueue/workload.h"
#include "dialect/kueue/workload_status.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

constexpr std::array kInheritedLabels{kQueueLabel, kPriorityClassLabel};

void inheritLabels(Value& pod, const Value& service) {
  for (const std::string_view key : kInheritedLabels) {
    const Value& label = service["metadata"]["labels"][key];
    if (!label.isNull()) pod.at("metadata").at("labels").at(key) = label;
  }
  pod.at("metadata").at("labels").at(kManagedLabel) = "true";
}

// The gate is in the template, so that the API server makes a replacement pod without asking the webhook.
void markTemplate(const JobKind& kind, const Value& service, Value& podTemplate, bool claimPods) {
  podTemplate.at("metadata").at("annotations").at(kParentAnnotation) = frameworkOf(kind);
  addGate(podTemplate, kAdmissionGate);
  if (claimPods) claimForMuster(podTemplate.at("spec"));
  if (kind.serviceUnit == ServiceUnit::Pod) inheritLabels(podTemplate, service);
}

Value servicePodSet(const JobKind& kind, std::string_view name, Value podTemplate, int count) {
  removeGate(podTemplate, kAdmissionGate);
  Value request = topologyRequestOf(podTemplate["metadata"]["annotations"]);
  request.add("podIndexLabel", kind.ranks.indexLabel);
  return Value::object(
      {{"name", name}, {"count", count}, {"template", std::move(podTemplate)}, {"topologyRequest", request}});
}

Value servicePodSets(const JobKind& kind, const Value& service, int count) {
  const Value& workers = valueAt(service, kind.serviceTemplates.back());
  if (kind.serviceUnit == ServiceUnit::AllPods) return Value::array({servicePodSet(kind, "main", workers, count)});
  const int size = std::max(decodeCount(service["spec"]["leaderWorkerTemplate"]["size"], "size", 1), 1);
  const Value& leader = valueAt(service, kind.serviceTemplates.front());
  if (leader.isNull()) return Value::array({servicePodSet(kind, "main", workers, size)});
  return Value::array({servicePodSet(kind, "leader", leader, 1), servicePodSet(kind, "worker", workers, size - 1)});
}

std::string_view podSetFor(const Value& pod, const Value& workload) {
  if (entryNamed(workload["spec"]["podSets"], "leader").isNull()) return "main";
  return pod["metadata"]["labels"][kWorkerIndexLabel].text() == "0" ? "leader" : "worker";
}

}  // namespace

bool isPartOfService(const Value& statefulSet) {
  return statefulSet["kind"].text() == "StatefulSet" &&
         !statefulSet["metadata"]["labels"][kLeaderWorkerSetLabel].isNull();
}

void markTemplates(const JobKind& kind, Value& service, bool claimPods) {
  checkElasticity(kind, service);
  const Value original = service;
  for (const std::string_view path : kind.serviceTemplates) {
    if (!valueAt(service, path).isNull()) markTemplate(kind, original, editAt(service, path), claimPods);
  }
}

void markChangedTemplates(const JobKind& kind, Value& service, const Value& before, bool claimPods) {
  markTemplates(kind, service, claimPods);
  if (!isMarked(kind, before)) return;
  Value remarked = before;
  markTemplates(kind, remarked, claimPods);
  const auto unchanged = [&](std::string_view path) { return valueAt(remarked, path) == valueAt(service, path); };
  if (!std::ranges::all_of(kind.serviceTemplates, unchanged)) return;
  for (const std::string_view path : kind.serviceTemplates) {
    if (!valueAt(before, path).isNull()) editAt(service, path) = valueAt(before, path);
  }
}

bool isMarked(const JobKind& kind, const Value& service) {
  return !valueAt(service, kind.serviceTemplates.back())["metadata"]["annotations"][kParentAnnotation].isNull();
}

bool awaitsItsService(const Value& pod) {
  const std::string_view parent = pod["metadata"]["annotations"][kParentAnnotation].text();
  if (parent.empty() || !pod["metadata"]["labels"][kManagedLabel].isNull()) return false;
  return std::ranges::any_of(jobKinds(), [&](const JobKind& kind) {
    return kind.isService() && kind.serviceUnit != ServiceUnit::Pod && frameworkOf(kind) == parent;
  });
}

std::string serviceWorkloadName(const JobKind& kind, const Value& service, std::optional<int> group) {
  const std::string_view name = service["metadata"]["name"].text();
  Value seed;
  seed.at("metadata").at("name") = group ? fmt::format("{}-{}", name, *group) : std::string(name);
  seed.at("metadata").at("uid") = service["metadata"]["uid"];
  return workloadNameFor(kind.group, kind.name, seed);
}

std::string workloadNameWithoutUid(const JobKind& kind, const Value& service) {
  Value seed;
  seed.at("metadata").at("name") = service["metadata"]["name"];
  return workloadNameFor(kind.group, kind.name, seed);
}

std::unique_ptr<QueuedJob> serviceAsJob(const JobKind& kind, const Value& service) {
  Value metadata;
  for (const auto* field : {"name", "namespace", "uid", "labels", "annotations"})
    metadata.at(field) = service["metadata"][field];
  const Value& leader = valueAt(service, kind.serviceTemplates.front());
  const Value& podTemplate = leader.isNull() ? valueAt(service, kind.serviceTemplates.back()) : leader;
  return podJob({Value::object({{"metadata", metadata}, {"spec", podTemplate["spec"]}})});
}

Value serviceWorkload(const JobKind& kind, const Value& service, std::optional<int> group, int count,
                      const Config& config) {
  Value workload = workloadFor(*serviceAsJob(kind, service), serviceWorkloadName(kind, service, group), config);
  workload.at("spec").at("podSets") = servicePodSets(kind, service, count);
  const Value& source = service["metadata"];
  const std::string apiVersion = fmt::format("{}/{}", kind.group, kind.version);
  Value& metadata = workload.at("metadata");
  metadata.at("ownerReferences") = Value::array({Value::object(
      {{"apiVersion", apiVersion}, {"kind", kind.name}, {"name", source["name"]}, {"uid", source["uid"]}})});
  setAnnotation(workload, kGroupWorkloadAnnotation, "true");
  setAnnotation(workload, "kueue.x-k8s.io/job-owner-gvk", fmt::format("{}, Kind={}", apiVersion, kind.name));
  setAnnotation(workload, "kueue.x-k8s.io/job-owner-name", source["name"].text());
  for (const std::string_view key : {kExclusiveGroupAnnotation, kMinParallelismAnnotation})
    setAnnotation(workload, key, source["annotations"][key].text());
  return workload;
}

bool paysForTheSame(const JobKind& kind, const Value& workload, const Value& other) {
  return std::ranges::equal(
      workload["spec"]["podSets"].items(), other["spec"]["podSets"].items(), [&](const Value& one, const Value& two) {
        const bool sameSize =
            kind.serviceUnit == ServiceUnit::AllPods || one["count"].integer(1) == two["count"].integer(1);
        return sameSize && one["template"]["spec"]["resourceClaims"] == two["template"]["spec"]["resourceClaims"] &&
               decodePod(one["template"]).spec->needs == decodePod(two["template"]).spec->needs;
      });
}

bool covers(const Value& workload, const Value& pod) {
  const Value& paid = entryNamed(workload["spec"]["podSets"], podSetFor(pod, workload))["template"];
  return model::acceleratorsIn(decodeRequests(pod)) <= model::acceleratorsIn(decodeRequests(paid));
}

Value asMember(Value pod, const Value& workload) {
  int64_t total = 0;
  for (const Value& podSet : workload["spec"]["podSets"].items()) total += podSet["count"].integer(1);
  const std::string podSet(podSetFor(pod, workload));
  Value& metadata = pod.at("metadata");
  metadata.at("labels").at(kManagedLabel) = "true";
  if (!workload["spec"]["queueName"].isNull()) metadata.at("labels").at(kQueueLabel) = workload["spec"]["queueName"];
  Value& annotations = metadata.at("annotations");
  annotations.at(kGroupNameLabel) = workload["metadata"]["name"];
  annotations.at(kPrebuiltWorkloadLabel) = workload["metadata"]["name"];
  annotations.at(kGroupCountAnnotation) = std::to_string(total);
  annotations.at(kRoleHashAnnotation) = podSet;
  annotations.at(kServingAnnotation) = "true";
  if (resizesInPlace(workload)) annotations.at(kFastAdmissionAnnotation) = "true";
  return pod;
}

Value asAddition(Value pod, const Value& service, std::string_view workload) {
  inheritLabels(pod, service);
  setAnnotation(pod, kExtendsAnnotation, workload);
  return pod;
}

}  // namespace muster::dialect::kueue
