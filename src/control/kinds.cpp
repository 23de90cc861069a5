#include "control/kinds.h"

#include <algorithm>
#include <array>
#include <vector>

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

constexpr std::array kCoreKinds{
    builtIn("", "Pod", "pods", Role::Pod),
    clusterWide(builtIn("", "Node", "nodes", Role::Node)),
    clusterWide(builtIn("", "Namespace", "namespaces", Role::Namespace)),
    clusterWide(builtIn("scheduling.k8s.io", "PriorityClass", "priorityclasses", Role::PriorityClass)),
    builtIn("policy", "PodDisruptionBudget", "poddisruptionbudgets", Role::DisruptionBudget),
};

constexpr std::array kOtherKinds{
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

std::vector<Kind> listKinds() {
  std::vector<Kind> all(kCoreKinds.begin(), kCoreKinds.end());
  for (const dialect::JobKind& job : dialect::jobKinds()) {
    if (!job.watched) continue;
    all.push_back({job.group, job.version, job.name, job.plural, Role::Owner});
    all.back().custom = job.isCustom();
    all.back().job = &job;
  }
  all.insert(all.end(), kOtherKinds.begin(), kOtherKinds.end());
  return all;
}

}  // namespace

std::span<const Kind> kinds() {
  static const std::vector<Kind> kKinds = listKinds();
  return kKinds;
}

const Kind* findKind(std::string_view apiVersion, std::string_view name) {
  const std::string_view group = dialect::apiGroupOf(apiVersion);
  for (const Kind& kind : kinds()) {
    if (kind.name == name && kind.group == group) return &kind;
  }
  return nullptr;
}

const Kind& serviceKind() {
  static constexpr Kind kService = builtIn("", "Service", "services", Role::Attachment);
  return kService;
}

const Kind& kindFor(Role role) { return *std::ranges::find(kinds(), role, &Kind::role); }

}  // namespace muster::control
