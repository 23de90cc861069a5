#include "control/kinds.h"

#include <algorithm>
#include <array>

namespace muster::control {
namespace {

constexpr Kind builtIn(std::string_view group, std::string_view name, std::string_view plural, Role role) {
  return {.group = group, .version = "v1", .name = name, .plural = plural, .role = role};
}

constexpr Kind custom(std::string_view group, std::string_view version, std::string_view name, std::string_view plural,
                      Role role) {
  return {.group = group, .version = version, .name = name, .plural = plural, .role = role, .custom = true};
}

constexpr Kind kueue(std::string_view name, std::string_view plural) {
  return custom("kueue.x-k8s.io", "v1beta2", name, plural, Role::Admission);
}

constexpr Kind clusterWide(Kind kind) {
  kind.namespaced = false;
  return kind;
}

constexpr std::array kKinds{
    builtIn("", "Pod", "pods", Role::Pod),
    clusterWide(builtIn("", "Node", "nodes", Role::Node)),
    clusterWide(builtIn("", "Namespace", "namespaces", Role::Namespace)),
    clusterWide(builtIn("scheduling.k8s.io", "PriorityClass", "priorityclasses", Role::PriorityClass)),
    builtIn("policy", "PodDisruptionBudget", "poddisruptionbudgets", Role::DisruptionBudget),
    builtIn("batch", "Job", "jobs", Role::Owner),
    builtIn("apps", "Deployment", "deployments", Role::Owner),
    builtIn("apps", "ReplicaSet", "replicasets", Role::Owner),
    builtIn("apps", "StatefulSet", "statefulsets", Role::Owner),
    custom("jobset.x-k8s.io", "v1alpha2", "JobSet", "jobsets", Role::Owner),
    custom("kubeflow.org", "v1", "PyTorchJob", "pytorchjobs", Role::Owner),
    custom("kubeflow.org", "v1", "TFJob", "tfjobs", Role::Owner),
    custom("kubeflow.org", "v1", "XGBoostJob", "xgboostjobs", Role::Owner),
    custom("kubeflow.org", "v1", "JAXJob", "jaxjobs", Role::Owner),
    custom("kubeflow.org", "v2beta1", "MPIJob", "mpijobs", Role::Owner),
    custom("ray.io", "v1", "RayCluster", "rayclusters", Role::Owner),
    custom("ray.io", "v1", "RayJob", "rayjobs", Role::Owner),
    custom("ray.io", "v1", "RayService", "rayservices", Role::Owner),
    custom("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet", "leaderworkersets", Role::Owner),
    custom("scheduling.run.ai", "v2alpha2", "PodGroup", "podgroups", Role::KaiPodGroup),
    clusterWide(custom("scheduling.run.ai", "v2", "Queue", "queues", Role::KaiQueue)),
    clusterWide(custom("kai.scheduler", "v1alpha1", "Topology", "topologies", Role::KaiTopology)),
    custom("scheduling.volcano.sh", "v1beta1", "PodGroup", "podgroups", Role::VolcanoPodGroup),
    clusterWide(custom("scheduling.volcano.sh", "v1beta1", "Queue", "queues", Role::VolcanoQueue)),
    clusterWide(custom("topology.volcano.sh", "v1alpha1", "HyperNode", "hypernodes", Role::HyperNode)),
    custom("scheduling.x-k8s.io", "v1alpha1", "PodGroup", "podgroups", Role::CoschedulingPodGroup),
    clusterWide(custom("kueue.x-k8s.io", "v1beta2", "Topology", "topologies", Role::KueueTopology)),
    clusterWide(kueue("ResourceFlavor", "resourceflavors")),
    clusterWide(kueue("ClusterQueue", "clusterqueues")),
    clusterWide(kueue("Cohort", "cohorts")),
    clusterWide(kueue("WorkloadPriorityClass", "workloadpriorityclasses")),
    clusterWide(kueue("AdmissionCheck", "admissionchecks")),
    clusterWide(kueue("ProvisioningRequestConfig", "provisioningrequestconfigs")),
    kueue("LocalQueue", "localqueues"),
    kueue("Workload", "workloads"),
    builtIn("", "LimitRange", "limitranges", Role::Admission),
    clusterWide(builtIn("node.k8s.io", "RuntimeClass", "runtimeclasses", Role::Admission)),
    custom("autoscaling.x-k8s.io", "v1", "ProvisioningRequest", "provisioningrequests", Role::Provisioning),
    builtIn("", "PodTemplate", "podtemplates", Role::Provisioning),
    builtIn("", "PersistentVolumeClaim", "persistentvolumeclaims", Role::Attachment),
    clusterWide(builtIn("", "PersistentVolume", "persistentvolumes", Role::Attachment)),
    clusterWide(builtIn("storage.k8s.io", "StorageClass", "storageclasses", Role::Attachment)),
    clusterWide(builtIn("storage.k8s.io", "CSINode", "csinodes", Role::Attachment)),
    clusterWide(builtIn("storage.k8s.io", "CSIDriver", "csidrivers", Role::Attachment)),
    clusterWide(builtIn("storage.k8s.io", "VolumeAttachment", "volumeattachments", Role::Attachment)),
    builtIn("storage.k8s.io", "CSIStorageCapacity", "csistoragecapacities", Role::Attachment),
    clusterWide(custom("resource.k8s.io", "v1", "DeviceClass", "deviceclasses", Role::Attachment)),
    clusterWide(custom("resource.k8s.io", "v1", "ResourceSlice", "resourceslices", Role::Attachment)),
    custom("resource.k8s.io", "v1", "ResourceClaim", "resourceclaims", Role::Attachment),
    custom("resource.k8s.io", "v1", "ResourceClaimTemplate", "resourceclaimtemplates", Role::Attachment),
};

}  // namespace

std::span<const Kind> kinds() { return kKinds; }

const Kind* findKind(std::string_view apiVersion, std::string_view name) {
  const size_t slash = apiVersion.find('/');
  const std::string_view group = slash == std::string_view::npos ? "" : apiVersion.substr(0, slash);
  const auto* found =
      std::ranges::find_if(kKinds, [&](const Kind& kind) { return kind.name == name && kind.group == group; });
  return found == kKinds.end() ? nullptr : found;
}

const Kind& serviceKind() {
  static constexpr Kind kService = builtIn("", "Service", "services", Role::Attachment);
  return kService;
}

const Kind& kindFor(Role role) { return *std::ranges::find(kKinds, role, &Kind::role); }

}  // namespace muster::control
