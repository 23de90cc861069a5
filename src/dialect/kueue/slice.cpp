#include "dialect/kueue/slice.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/jobs/job.h"
#include "dialect/jobs/ray.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/ownership.h"
#include "dialect/kueue/queued_job.h"
#include "dialect/kueue/workload.h"
#include "dialect/kueue/workload_status.h"

namespace muster::dialect::kueue {

using manifest::Value;

bool isElastic(const JobKind& kind, const Value& job) {
  return kind.elasticity == Elasticity::Always || (kind.elasticity == Elasticity::OnRequest &&
                                                   job["metadata"]["annotations"][kElasticAnnotation].text() == "true");
}

void checkElasticity(const JobKind& kind, const Value& job) {
  const Value& asked = job["metadata"]["annotations"][kElasticAnnotation];
  if (asked.text() == "true" && kind.elasticity == Elasticity::Never)
    refuseAt(asked.line(), "annotation {} is for a Job or a Ray cluster, and not for a {}", kElasticAnnotation,
             kind.name);
  if (!kind.raySpec.empty() && autoscales(valueAt(job, kind.raySpec)) && !isElastic(kind, job)) {
    refuseAt(job.line(), "{}.enableInTreeAutoscaling: true needs the annotation {}: \"true\" in a queue", kind.raySpec,
             kElasticAnnotation);
  }
}

bool isSlice(const Value& workload) { return workload["metadata"]["annotations"][kElasticAnnotation].text() == "true"; }

std::string_view chainOf(const Value& workload) {
  const Value& metadata = workload["metadata"];
  return isSlice(workload) ? metadata["annotations"][kSliceNameAnnotation].text(metadata["name"].text())
                           : metadata["name"].text();
}

std::string_view predecessorOf(const Value& workload) {
  const std::string_view key = workload["metadata"]["annotations"][kReplacesAnnotation].text();
  return key.substr(key.find('/') + 1);
}

bool hasGrown(const Value& workload) {
  return !predecessorOf(workload).empty() && workload["status"]["schedulingStats"]["evictions"].items().empty();
}

bool resizesInPlace(const Value& workload) {
  return isSlice(workload) || serviceOwnerOf(workload)["kind"].text() == "StatefulSet";
}

int sizeOf(const Value& workload, std::string_view podSet) {
  const int64_t asked = entryNamed(workload["spec"]["podSets"], podSet)["count"].integer(1);
  const Value& granted = entryNamed(workload["status"]["admission"]["podSetAssignments"], podSet);
  return static_cast<int>(std::min(asked, granted["count"].integer(asked)));
}

void setCounts(Value& workload, const std::vector<int>& counts) {
  size_t index = 0;
  for (Value& podSet : workload.at("spec").at("podSets").editItems()) podSet.at("count") = counts[index++];
}

Value nextSlice(const Value& current, const std::vector<int>& counts, int attempt) {
  const Value& before = current["metadata"];
  const Value& job = controllerOf(current);
  Value seed;
  seed.at("metadata").at("name") = job["name"];
  seed.at("metadata").at("uid") = fmt::format("{}\n{}", before["uid"].text(), attempt);
  Value metadata =
      Value::object({{"name", workloadNameFor(apiGroupOf(job["apiVersion"].text()), job["kind"].text(), seed)},
                     {"namespace", before["namespace"]},
                     {"finalizers", Value::array({kInUseFinalizer})},
                     {"ownerReferences", before["ownerReferences"]}});
  if (!before["labels"].isNull()) metadata.add("labels", before["labels"]);
  Value& annotations = metadata.at("annotations");
  for (const auto& [key, value] : before["annotations"].members()) {
    if (!key.starts_with("muster.dev/")) annotations.add(key, value);
  }
  annotations.at(kSliceNameAnnotation) = chainOf(current);
  annotations.at(kReplacesAnnotation) = fmt::format("{}/{}", before["namespace"].text(), before["name"].text());
  Value next = Value::object(
      {{"apiVersion", kApiVersion}, {"kind", "Workload"}, {"metadata", metadata}, {"spec", current["spec"]}});
  setCounts(next, counts);
  return next;
}

model::Grant grantBeyond(model::Grant whole, const model::Grant& base) {
  for (size_t index = 0; index < std::min(whole.podSets.size(), base.podSets.size()); ++index) {
    model::PodSetGrant& granted = whole.podSets[index];
    const int added = std::max(granted.count - base.podSets[index].count, 0);
    for (model::FlavorCharge& charge : granted.charges)
      charge.amount = charge.amount / std::max(granted.count, 1) * added;
    granted.count = added;
  }
  return whole;
}

model::Grant grantWith(model::Grant base, const model::Grant& added) {
  for (size_t index = 0; index < std::min(base.podSets.size(), added.podSets.size()); ++index) {
    model::PodSetGrant& granted = base.podSets[index];
    const model::PodSetGrant& more = added.podSets[index];
    if (more.count == 0) continue;
    const int before = std::exchange(granted.count, granted.count + more.count);
    granted.charges = more.charges;
    for (model::FlavorCharge& charge : granted.charges) charge.amount = charge.amount / more.count * granted.count;
    // The domains must add up to the count, so they are left out where those of the running pods are not known.
    int known = 0;
    for (const model::DomainCount& domain : granted.domains) known += domain.count;
    if (before == 0) granted.levels = more.levels;
    if (known != before || granted.levels != more.levels) {
      granted.domains.clear();
      continue;
    }
    for (const model::DomainCount& domain : more.domains) {
      const auto same = std::ranges::find(granted.domains, domain.values, &model::DomainCount::values);
      (same != granted.domains.end() ? *same : granted.domains.emplace_back(domain.values)).count += domain.count;
    }
  }
  return base;
}

}  // namespace muster::dialect::kueue
