#include "dialect/kueue/enqueue.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "dialect/jobs/job.h"
#include "dialect/jobs/suspension.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/ownership.h"
#include "dialect/kueue/pod_additions.h"
#include "dialect/kueue/runtime_patch.h"
#include "dialect/kueue/service.h"
#include "dialect/kueue/slice.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

constexpr std::string_view kOwnSchedulerName = "muster";

bool hasQueueingOwner(const Value& metadata, const Config& config) {
  return std::ranges::any_of(metadata["ownerReferences"].items(), [&](const Value& owner) {
    return owner["controller"].boolean() && std::ranges::count(queueingOwnerKinds(config), owner["kind"].text()) > 0;
  });
}

void gateQueuedPod(Value& pod, bool claimPods) {
  // Its service has yet to say which Workload it belongs to.
  if (!awaitsItsService(pod)) pod.at("metadata").at("labels").at(kManagedLabel) = "true";
  addGate(pod, kAdmissionGate);
  if (claimPods) claimForMuster(pod.at("spec"));
}

void claimTemplates(const JobKind& kind, Value& job) {
  for (const JobPodSet& podSet : podSetsOf(kind, job)) claimForMuster(editAt(job, podSet.path).at("spec"));
}

// A manifest that is applied again replaces a list of worker groups whole, and with it what admission added.
void keepAdditions(const JobKind& kind, Value& job, const Value& before) {
  const std::vector<JobPodSet> earlier = podSetsOf(kind, before);
  const Value written = job;
  for (const JobPodSet& podSet : podSetsOf(kind, written)) {
    const auto old = std::ranges::find(earlier, podSet.name, &JobPodSet::name);
    if (old == earlier.end() || !hasGate(*old->podTemplate, kElasticGate) || hasGate(*podSet.podTemplate, kElasticGate))
      continue;
    Value& podTemplate = editAt(job, podSet.path);
    for (const auto& [part, field] :
         {std::pair("metadata", "labels"), {"metadata", "annotations"}, {"spec", "nodeSelector"}}) {
      for (const auto& [key, value] : (*old->podTemplate)[part][field].members()) {
        if (podTemplate[part][field][key].isNull()) podTemplate.at(part).at(field).at(key) = value;
      }
    }
    Value lists;
    for (const auto* field : {"tolerations", "schedulingGates"})
      lists.at("spec").at(field) = (*old->podTemplate)["spec"][field];
    addTo(podTemplate, lists);
  }
}

}  // namespace

std::string frameworkOf(const JobKind& kind) {
  return kind.group == "apps" ? lowerCase(kind.name) : fmt::format("{}/{}", kind.group, lowerCase(kind.name));
}

void claimForMuster(Value& podSpec) {
  const std::string_view named = podSpec["schedulerName"].text();
  // The API server has filled in the default before a webhook is asked.
  if (named.empty() || named == "default-scheduler") podSpec.at("schedulerName") = kOwnSchedulerName;
}

void claimForOwner(Value& jobSet) {
  if (isMarkedForScheduler(jobSet)) claimTemplates(*findJobKind("jobset.x-k8s.io", "JobSet"), jobSet);
}

bool isExternalFramework(const Value& ownerReference, const Config& config) {
  const std::string_view apiVersion = ownerReference["apiVersion"].text();
  const std::string name = fmt::format("{}.{}.{}", ownerReference["kind"].text(),
                                       apiVersion.substr(apiVersion.find('/') + 1), apiGroupOf(apiVersion));
  return std::ranges::count(config.externalFrameworks, name) > 0;
}

bool ownedByQueuedKind(const Value& workload, const Config& config) {
  const auto owners = workload["metadata"]["ownerReferences"].items();
  return !owners.empty() && std::ranges::all_of(owners, [&](const Value& owner) {
    if (owner["apiVersion"].text() == "v1" && owner["kind"].text() == "Pod") return config.managesPods();
    const JobKind* kind = findQueueableKind(owner["apiVersion"].text(), owner["kind"].text());
    return kind != nullptr && config.manages(frameworkOf(*kind));
  });
}

bool needsKueue(const Value& workload, const Config& config) {
  constexpr std::array<std::string_view, 3> kKinds{"AppWrapper", "SparkApplication", "PaddleJob"};
  const Value& owner = controllerOf(workload);
  return std::ranges::count(kKinds, owner["kind"].text()) > 0 && !isExternalFramework(owner, config);
}

std::string whyKueueIsNeeded(const Value& workload) {
  const Value& owner = controllerOf(workload);
  return fmt::format("muster cannot start or stop {} {}, since only Kueue queues that kind", owner["kind"].text(),
                     owner["name"].text());
}

bool mayAwaitAdmission(const JobKind& kind, const Value& job) {
  const bool isNew = job["status"]["startTime"].isNull() && job["status"]["conditions"].items().empty();
  const auto admitted = [](const JobPodSet& podSet) { return hasAdditions(*podSet.podTemplate); };
  return isSuspended(kind, job) || isNew || std::ranges::any_of(podSetsOf(kind, job), admitted);
}

bool missedItsGate(const Value& pod) {
  const Value& labels = pod["metadata"]["labels"];
  if (labels[kQueueLabel].isNull() || !labels[kManagedLabel].isNull()) return false;
  const bool isNew = pod["status"]["conditions"].items().empty() && pod["spec"]["nodeName"].text().empty();
  return isNew && !hasGate(pod, kAdmissionGate) && controllerOf(pod).isNull();
}

std::vector<std::string> queueingOwnerKinds(const Config& config) {
  std::vector<std::string> kinds;
  for (const JobKind& kind : queueableKinds()) kinds.emplace_back(kind.name);
  for (const std::string& external : config.externalFrameworks) kinds.push_back(external.substr(0, external.find('.')));
  return kinds;
}

bool enqueue(Value& object, const Config& config, bool namespaceHasDefaultQueue, bool claimPods) {
  const bool isPod = object["apiVersion"].text() == "v1" && object["kind"].text() == "Pod";
  const JobKind* kind = findIntegratedKind(object["apiVersion"].text(), object["kind"].text());
  if (!isPod && (kind == nullptr || isPartOfService(object))) return false;
  const Value& metadata = object["metadata"];
  if (isPod && !metadata["annotations"][kParentAnnotation].isNull()) {
    // The template that Kueue marked has no gate.
    gateQueuedPod(object, claimPods);
    return true;
  }
  const bool named = !metadata["labels"][kQueueLabel].text().empty();
  if (!named && !namespaceHasDefaultQueue && !config.manageJobsWithoutQueueName) return false;
  if (!config.manages(isPod ? "pod" : frameworkOf(*kind)) || hasQueueingOwner(metadata, config)) return false;
  // Such a pod is placed already, or is part of a workload that has been admitted.
  const bool spokenFor =
      !object["spec"]["nodeName"].text().empty() || !metadata["annotations"][kWorkloadAnnotation].isNull();
  if (isPod && !named && spokenFor) return false;
  if (!isPod && runsElsewhere(*kind, object)) return false;
  if (!isPod && kind->canQueue() && !canBeSuspended(*kind, object) && !isSuspended(*kind, object))
    refuseAt(object["spec"].line(), "{}", whyNotSuspendable(*kind));

  if (!named && namespaceHasDefaultQueue) object.at("metadata").at("labels").at(kQueueLabel) = kDefaultQueue;
  if (isPod) {
    gateQueuedPod(object, claimPods);
    return true;
  }
  if (kind->isService()) {
    markTemplates(*kind, object, claimPods);
    return true;
  }
  suspend(*kind, object);
  if (claimPods) kind->runsAsJobSet() ? markForScheduler(object) : claimTemplates(*kind, object);
  return true;
}

void keepQueued(Value& object, const Value& before, const Config& config, bool claimPods) {
  const JobKind* kind = findIntegratedKind(object["apiVersion"].text(), object["kind"].text());
  if (kind == nullptr || !config.manages(frameworkOf(*kind)) || isPartOfService(object)) return;
  if (kind->isService()) {
    const bool named = !object["metadata"]["labels"][kQueueLabel].text().empty();
    if (named || config.manageJobsWithoutQueueName) markChangedTemplates(*kind, object, before, claimPods);
  } else if (isElastic(*kind, before) && !isSuspended(*kind, object) && !isSuspended(*kind, before)) {
    keepScheduler(object, before);
    keepAdditions(*kind, object, before);
  }
}

void keepScheduler(Value& job, const Value& before) {
  const JobKind* kind = findQueueableKind(job["apiVersion"].text(), job["kind"].text());
  if (kind == nullptr) return;
  for (const JobPodSet& podSet : podSetsOf(*kind, job)) {
    if (valueAt(before, podSet.path)["spec"]["schedulerName"].text() != kOwnSchedulerName) continue;
    claimForMuster(editAt(job, podSet.path).at("spec"));
  }
}

}  // namespace muster::dialect::kueue
