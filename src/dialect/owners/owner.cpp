#include "dialect/owners/owner.h"

#include "dialect/core/fields.h"
#include "dialect/owners/shapes.h"

namespace muster::dialect {

std::string_view apiGroupOf(std::string_view apiVersion) {
  const size_t slash = apiVersion.find('/');
  return slash == std::string_view::npos ? std::string_view() : apiVersion.substr(0, slash);
}

Workload workloadOf(const OwnerReference& reference) {
  const std::string_view group = apiGroupOf(reference.apiVersion.view());
  const std::string_view kind = reference.kind.view();
  if (group == "batch") return kind == "Job" ? Workload::Job : Workload::CronJob;
  if (group == "apps" && kind == "Deployment") return Workload::Deployment;
  if (group == "apps" && kind == "DaemonSet") return Workload::DaemonSet;
  if (group == "jobset.x-k8s.io") return Workload::JobSet;
  if (group == "kubeflow.org" && kind.ends_with("Job")) return Workload::Kubeflow;
  if (group == "ray.io" && kind == "RayCluster") return Workload::RayCluster;
  if (group == "ray.io" && (kind == "RayJob" || kind == "RayService")) return Workload::RayParent;
  return kind == "LeaderWorkerSet" ? Workload::LeaderWorkerSet : Workload::Other;
}

Owner decodeOwner(const manifest::Value& object, std::string_view apiVersion, std::string_view kind, Time arrival,
                  std::string_view problem) {
  const manifest::Value& metadata = object["metadata"];
  Owner owner{.self = {apiVersion, kind, metadata["name"].text(), metadata["uid"].text()},
              .parent = decodeController(metadata),
              .labels = decodeLabels(metadata["labels"]),
              .annotations = decodeSchedulingAnnotations(metadata["annotations"]),
              .obstacle = std::string(problem),
              .created = decodeTime(metadata["creationTimestamp"], arrival),
              .suspendedForEviction = !metadata["annotations"][kSuspendedForEviction].isNull()};
  owner.workload = workloadOf(owner.self);
  if (problem.empty()) decodeShapeOf(object, owner);
  return owner;
}

}  // namespace muster::dialect
