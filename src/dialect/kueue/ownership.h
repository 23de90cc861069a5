#pragma once

#include <string>

#include "manifest/value.h"

// Which job a Workload belongs to. Users choose the names of pod groups and of prebuilt Workloads, so a name alone
// proves nothing.
namespace muster::dialect::kueue {

// On a Workload that was made for a pod group.
inline constexpr std::string_view kGroupWorkloadAnnotation = "kueue.x-k8s.io/is-group-workload";

// Each is read from the label, else from the annotation, and is empty without either.
std::string_view prebuiltNameOf(const manifest::Value& job);
std::string_view groupNameOf(const manifest::Value& pod);

// What a Workload's metadata says of whose it is.
struct Ownership {
  // "Job train"; empty if it has no controller.
  std::string controller;
  std::string controllerUid;
  // Of the job that it was made for. It stays if that job orphans it.
  std::string jobUid;
  bool madeForGroup = false;
  bool ownedByPods = false;

  bool operator==(const Ownership&) const = default;
};

// The result is that entry of the object's ownerReferences, or null.
const manifest::Value& controllerOf(const manifest::Value& object);
Ownership ownershipOf(const manifest::Value& workload);
// How the sentence "Workload NAME ..." ends if this job or pod may not have it. Empty if it may.
std::string whyNotFor(const Ownership& ownership, std::string_view kind, const manifest::Value& job);
bool isGroupWorkload(const manifest::Value& workload);
// The result is the reference to the StatefulSet or LeaderWorkerSet that owns it, or null. Its pods come and go.
const manifest::Value& serviceOwnerOf(const manifest::Value& workload);
inline bool isOfService(const manifest::Value& workload) { return !serviceOwnerOf(workload).isNull(); }
// Whether it has owners, and they are only its job or the pods of its group.
bool goesWithItsJob(const manifest::Value& workload);

}  // namespace muster::dialect::kueue
