#include "dialect/kueue/ownership.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/jobs/job_kind.h"
#include "dialect/kueue/names.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

std::string_view labelElseAnnotation(const Value& object, std::string_view key) {
  const Value& metadata = object["metadata"];
  return metadata["labels"][key].text(metadata["annotations"][key].text());
}

bool refersToPod(const Value& owner) { return owner["kind"].text() == "Pod"; }

}  // namespace

std::string_view prebuiltNameOf(const Value& job) { return labelElseAnnotation(job, kPrebuiltWorkloadLabel); }

std::string_view groupNameOf(const Value& pod) { return labelElseAnnotation(pod, kGroupNameLabel); }

const Value& controllerOf(const Value& object) {
  static const Value kNoOwner;
  const auto owners = object["metadata"]["ownerReferences"].items();
  const auto found = std::ranges::find_if(owners, [](const Value& owner) { return owner["controller"].boolean(); });
  return found == owners.end() ? kNoOwner : *found;
}

bool isGroupWorkload(const Value& workload) {
  return workload["metadata"]["annotations"][kGroupWorkloadAnnotation].text() == "true";
}

const Value& serviceOwnerOf(const Value& workload) {
  static const Value kNoService;
  for (const Value& owner : workload["metadata"]["ownerReferences"].items()) {
    if (owner["controller"].boolean() || refersToPod(owner)) continue;
    const JobKind* kind = findJobKind(owner["apiVersion"].text(), owner["kind"].text());
    if (kind != nullptr && kind->isService()) return owner;
  }
  return kNoService;
}

Ownership ownershipOf(const Value& workload) {
  const Value& metadata = workload["metadata"];
  Ownership ownership{.jobUid = std::string(metadata["labels"][kJobUidLabel].text()),
                      .madeForGroup = isGroupWorkload(workload)};
  for (const Value& owner : metadata["ownerReferences"].items()) {
    ownership.ownedByPods |= refersToPod(owner);
    if (!owner["controller"].boolean()) continue;
    ownership.controller = fmt::format("{} {}", owner["kind"].text(), owner["name"].text());
    ownership.controllerUid = owner["uid"].text();
  }
  return ownership;
}

std::string whyNotFor(const Ownership& ownership, std::string_view kind, const Value& job) {
  const std::string_view uid = job["metadata"]["uid"].text();
  if (!ownership.controller.empty()) return ownership.controllerUid == uid ? "" : "belongs to " + ownership.controller;
  const bool prebuilt = !prebuiltNameOf(job).empty();
  if (kind == "Pod" && !groupNameOf(job).empty()) {
    return ownership.madeForGroup || prebuilt ? "" : "exists already, and was not made for a pod group";
  }
  if (!uid.empty() && ownership.jobUid == uid) return {};
  if (ownership.madeForGroup || ownership.ownedByPods) return "belongs to a pod group";
  return prebuilt ? "" : "exists already, and was not made for this job";
}

bool goesWithItsJob(const Value& workload) {
  const auto owners = workload["metadata"]["ownerReferences"].items();
  return !owners.empty() && std::ranges::all_of(owners, [](const Value& owner) {
    return owner["controller"].boolean() || refersToPod(owner);
  });
}

}  // namespace muster::dialect::kueue
