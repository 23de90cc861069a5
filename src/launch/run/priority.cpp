#include "launch/run/priority.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/core/job_annotations.h"
#include "dialect/jobs/job.h"
#include "dialect/kueue/names.h"
#include "launch/cloud/objects.h"
#include "launch/jobs/job_watch.h"
#include "launch/workload/request.h"
#include "launch/workload/site.h"

namespace muster::launch {
namespace {

using manifest::Value;

struct PriorityPatch {
  FoundJob target;
  Value patch;
};

bool isInKueuesQueue(const FoundJob& job) {
  return job.resource.kind == "Workload" || !job.object["metadata"]["labels"][dialect::kueue::kQueueLabel].isNull();
}

bool namesDefaultScheduler(const FoundJob& job) {
  const auto isDefault = [](const Value& pod) {
    return pod["spec"]["schedulerName"].text("default-scheduler") == "default-scheduler";
  };
  const dialect::JobKind* kind = dialect::findJobKind(job.resource.apiVersion, job.resource.kind);
  if (kind == nullptr) return job.resource.kind == "Pod" && isDefault(job.object);
  return std::ranges::any_of(dialect::podSetsOf(*kind, job.object),
                             [&](const dialect::JobPodSet& podSet) { return isDefault(*podSet.podTemplate); });
}

// The priority of a group is its PodGroup's, in the dialects that have a field for it.
PriorityPatch patchOfPodGroup(const FoundJob& group, const std::string& priorityClass) {
  const std::string_view apiGroup = dialect::apiGroupOf(group.resource.apiVersion);
  if (apiGroup != "scheduling.run.ai" && apiGroup != "scheduling.volcano.sh")
    fail("the priority of {} cannot change, since a PodGroup of {} keeps the one that it began with", group.name(),
         apiGroup);
  return {group, Value::object({{"spec", Value::object({{"priorityClassName", priorityClass}})}})};
}

// Kubernetes fixes a pod's own priority, so a PriorityClass goes into an annotation that muster reads.
Value patchOfJob(const std::string& priorityClass, PriorityKind kind) {
  const bool ofPods = kind == PriorityKind::OfPods;
  Value metadata;
  metadata.at("annotations").at(dialect::kPriorityAnnotation) = ofPods ? Value(priorityClass) : Value();
  metadata.at("labels").at(dialect::kueue::kPriorityClassLabel) = ofPods ? Value() : Value(priorityClass);
  return Value::object({{"metadata", metadata}});
}

std::vector<PriorityPatch> patchesFor(kube::Client& client, const FoundJob& job, const std::string& priorityClass,
                                      const ClusterOffer& offer) {
  const bool queued = isInKueuesQueue(job);
  const PriorityKind kind = kindOfPriority(priorityClass, queued, offer);
  if (job.resource.kind == "PodGroup") return {patchOfPodGroup(job, priorityClass)};
  if (const std::string group = podGroupOf(job); !queued && !group.empty())
    return {patchOfPodGroup(findJob(client, job.space(), "podgroup/" + group), priorityClass)};
  if (kind == PriorityKind::OfPods && !offer.hasMuster && !showsMuster(client))
    fail("only muster's scheduler can give a job another PriorityClass, and it does not answer");
  if (kind == PriorityKind::OfPods && std::ranges::count(offer.rationedClasses, priorityClass) > 0)
    fail("Kubernetes limits who may use {}, so only a new job can have it: submit one with --priority", priorityClass);
  if (!queued && namesDefaultScheduler(job))
    fail("the priority of {} cannot change: it is in no queue, and its pods are default-scheduler's", job.name());
  const dialect::JobKind* described = dialect::findJobKind(job.resource.apiVersion, job.resource.kind);
  const bool watched = described != nullptr ? described->watched : job.resource.kind == "Pod" || isGroupOfPods(job);
  if (!watched)
    fail("the priority of {} cannot change, since muster does not watch a {}", job.name(), job.resource.kind);
  if (queued && described != nullptr && described->isService())
    fail("a queued {} takes its priority from its pod template; change it there", job.resource.kind);
  std::vector<PriorityPatch> patches;
  for (const FoundJob& target : isGroupOfPods(job) ? membersOf(client, job) : std::vector{job})
    patches.push_back({target, patchOfJob(priorityClass, kind)});
  if (patches.empty()) fail("{} has no pods to take a priority", job.reference());
  return patches;
}

// Kueue's API lets a Workload that holds quota change only from one WorkloadPriorityClass to another.
bool keepsPriorityWhileItRuns(kube::Client& client, const FoundJob& job) {
  return std::ranges::any_of(listWorkloadsOf(client, job), [](const Value& workload) {
    const Value& spec = workload["spec"];
    return !workload["status"]["admission"].isNull() && spec["priorityClassRef"]["kind"] != "WorkloadPriorityClass";
  });
}

}  // namespace

void changePriority(kube::Client& client, const FoundJob& job, const std::string& priorityClass, ClusterOffer offer,
                    bool dryRun) {
  if (priorityClass.empty()) refuse("give the name of a priority class");
  checkObjectName("the priority class", priorityClass);
  if (endingOf(job)) fail("{} has ended", job.name());
  readPriorityClasses(client, offer);
  if (!offer.priorityClasses) fail("you may not list the priority classes, and muster's scheduler does not answer");
  for (auto& [target, patch] : patchesFor(client, job, priorityClass, offer)) {
    patch.at("metadata").at("uid") = target.uid();
    client.call(kube::Request::patch(kube::withQuery(target.path(), "dryRun", dryRun ? "All" : ""), patch)).check();
  }
  fmt::print("{} {} the priority {}\n", job.reference(), dryRun ? "would have" : "has", priorityClass);
  if (kindOfPriority(priorityClass, isInKueuesQueue(job), offer) == PriorityKind::OfWorkloads &&
      keepsPriorityWhileItRuns(client, job))
    tell("note: it was admitted with no WorkloadPriorityClass, so this counts only once it is back in line");
}

}  // namespace muster::launch
