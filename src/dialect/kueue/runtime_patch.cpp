#include "dialect/kueue/runtime_patch.h"

#include <algorithm>

#include "dialect/jobs/job.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/ownership.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

constexpr std::string_view kPatchManager = "kueue.x-k8s.io/manager";

bool isOwnPatch(const Value& entry) { return entry["manager"].text() == kPatchManager; }

// This adds the entry if there is none.
Value& jobSetPatchOf(Value& trainJob) {
  Value& patches = trainJob.at("spec").at("runtimePatches");
  if (std::ranges::none_of(patches.items(), isOwnPatch)) patches.push(Value::object({{"manager", kPatchManager}}));
  return editAt(*std::ranges::find_if(patches.editItems(), isOwnPatch), "trainingRuntimeSpec.template");
}

}  // namespace

void patchReplicatedJobs(Value& trainJob, const std::vector<PodAdditions>& additions) {
  const auto patchesJobs = [](const Value& entry) {
    return isOwnPatch(entry) && !valueAt(entry, "trainingRuntimeSpec.template.spec.replicatedJobs").items().empty();
  };
  if (additions.empty()) {
    if (std::ranges::any_of(trainJob["spec"]["runtimePatches"].items(), patchesJobs))
      jobSetPatchOf(trainJob).erase("spec");
    return;
  }
  Value jobs;
  for (const PodAdditions& added : additions)
    editAt(jobs.push(Value::object({{"name", added.podSet}})), "template.spec.template") = added.fields;
  editAt(jobSetPatchOf(trainJob), "spec.replicatedJobs") = std::move(jobs);
}

void markForScheduler(Value& trainJob) {
  editAt(jobSetPatchOf(trainJob), "metadata.labels").at(kManagedLabel) = "true";
}

bool isMarkedForScheduler(const Value& jobSet) {
  const Value& owner = controllerOf(jobSet);
  const JobKind* kind = findJobKind(owner["apiVersion"].text(), owner["kind"].text());
  return kind != nullptr && kind->runsAsJobSet() && jobSet["metadata"]["labels"][kManagedLabel].text() == "true";
}

}  // namespace muster::dialect::kueue
