#include "dialect/kueue/workload_spec.h"

#include "base/error.h"
#include "dialect/core/job_annotations.h"
#include "dialect/group.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/ownership.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

// The result is empty if the Workload has its pods' priority.
std::string_view workloadPriorityClassOf(const Value& workload) {
  const Value& reference = workload["spec"]["priorityClassRef"];
  return reference["kind"].text() == "WorkloadPriorityClass" ? reference["name"].text() : "";
}

void followPriorityLabel(Value& workload, const QueuedJob& job, const Catalog& catalog, const Priorities& priorities) {
  const std::string_view current = workloadPriorityClassOf(workload);
  const std::string_view named = job.label(kPriorityClassLabel);
  if (named == current || (named.empty() && current == "default")) return;
  // While it holds quota, the server allows only a change from one WorkloadPriorityClass to another.
  if (holdsQuota(workload) && (current.empty() || !catalog.priorityClasses.contains(named))) return;
  setPriority(workload.at("spec"), job, catalog, priorities);
}

// The result is null unless the job's annotation names a class that it may have. A WorkloadPriorityClass comes first.
const PriorityClass* annotatedPriorityOf(const QueuedJob& job, const Priorities& priorities) {
  const std::string_view name = job.annotation(kPriorityAnnotation);
  if (name.empty() || priorities.isRationed(name) || !job.label(kPriorityClassLabel).empty()) return nullptr;
  return priorities.find(name);
}

void followPriorityAnnotation(Value& workload, const QueuedJob& job, const Catalog& catalog,
                              const Priorities& priorities) {
  const PriorityClass* annotated = annotatedPriorityOf(job, priorities);
  if (annotated == nullptr) return;
  // While it holds quota, the server lets its number change, but not its class.
  if (holdsQuota(workload)) {
    workload.at("spec").at("priority") = annotated->value;
  } else {
    setPriority(workload.at("spec"), job, catalog, priorities);
  }
}

void dropOwningPods(Value& workload) {
  Value others;
  for (const Value& owner : workload["metadata"]["ownerReferences"].items()) {
    if (owner["kind"].text() != "Pod") others.push(owner);
  }
  setOrErase(workload.at("metadata"), "ownerReferences", std::move(others));
}

}  // namespace

bool hasPrebuiltWorkload(const QueuedJob& job) { return !prebuiltNameOf(job.objects()[0]).empty(); }

void setPriority(Value& spec, const QueuedJob& job, const Catalog& catalog, const Priorities& priorities) {
  const auto set = [&](std::string_view group, std::string_view kind, std::string_view name, int64_t value) {
    spec.at("priority") = value;
    spec.erase("priorityClassRef");
    if (!name.empty()) spec.add("priorityClassRef", Value::object({{"group", group}, {"kind", kind}, {"name", name}}));
  };
  if (const PriorityClass* annotated = annotatedPriorityOf(job, priorities))
    return set("scheduling.k8s.io", "PriorityClass", job.annotation(kPriorityAnnotation), annotated->value);
  const std::string_view named = job.label(kPriorityClassLabel);
  const Listed* own = findByName(catalog.priorityClasses, named.empty() ? "default" : named);
  if (own != nullptr && own->problem.empty()) {
    return set(kApiGroup, "WorkloadPriorityClass", own->id.name, own->object["value"].integer());
  }
  if (!named.empty()) throw MissingWorkloadPriorityClass(fmt::format("WorkloadPriorityClass \"{}\" not found", named));
  const std::string_view name = job.priorityClass();
  const PriorityClass* ofPods = name.empty() ? priorities.globalDefault() : priorities.find(name);
  if (ofPods == nullptr && !name.empty()) refuse("PriorityClass \"{}\" not found", name);
  set("scheduling.k8s.io", "PriorityClass", name, ofPods != nullptr ? ofPods->value : 0);
}

uint64_t followPriorityClass(Value& workload, const Catalog& catalog, uint64_t revision) {
  const Listed* listed = findByName(catalog.priorityClasses, workloadPriorityClassOf(workload));
  if (listed == nullptr || !listed->problem.empty() || listed->revision <= revision) return revision;
  if (workload["spec"]["priority"] == listed->object["value"]) return listed->revision;
  workload.at("spec").at("priority") = listed->object["value"].integer();
  return revision;
}

void followJob(Value& workload, const QueuedJob& job, std::string_view queue, const Catalog& catalog,
               const Priorities& priorities) {
  if (!hasPrebuiltWorkload(job)) {
    followPriorityLabel(workload, job, catalog, priorities);
    followPriorityAnnotation(workload, job, catalog, priorities);
  }
  // Until it is admitted again, the garbage collector must not take the Workload, and its backoff, with any pods.
  const bool outlastsItsPods = isGroupWorkload(workload) && isTrue(workload, kEvicted);
  if (outlastsItsPods) dropOwningPods(workload);
  if (job.deleted()) return;
  if (!outlastsItsPods) claimFor(job, workload);
  if (holdsQuota(workload) || hasPrebuiltWorkload(job)) return;
  if (!queue.empty()) workload.at("spec").at("queueName") = queue;
  setOrErase(workload.at("spec"), "maximumExecutionTimeSeconds", maximumExecutionTimeOf(job));
  setAnnotation(workload, kGatedByAnnotation, job.annotation(kGatedByAnnotation));
}

}  // namespace muster::dialect::kueue
