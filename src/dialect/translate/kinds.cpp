#include "dialect/translate/kinds.h"

#include <algorithm>
#include <array>
#include <vector>

namespace muster::dialect {
namespace {

constexpr Kind builtIn(std::string_view group, std::string_view name, std::string_view plural, Role role) {
  return {.group = group, .version = "v1", .name = name, .plural = plural, .role = role};
}

constexpr Kind custom(std::string_view group, std::string_view version, std::string_view name, std::string_view plural,
                      Role role, Dialect dialect = Dialect::Core) {
  return {.group = group,
          .version = version,
          .name = name,
          .plural = plural,
          .role = role,
          .custom = true,
          .dialect = dialect};
}

constexpr Kind ofKueue(std::string_view name, std::string_view plural) {
  return custom("kueue.x-k8s.io", "v1beta2", name, plural, Role::Admission, Dialect::Kueue);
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
    custom("scheduling.run.ai", "v2alpha2", "PodGroup", "podgroups", Role::PodGroup, Dialect::Kai),
    clusterWide(custom("scheduling.run.ai", "v2", "Queue", "queues", Role::Queue, Dialect::Kai)),
    clusterWide(custom("kai.scheduler", "v1alpha1", "Topology", "topologies", Role::Topology, Dialect::Kai)),
    custom("scheduling.volcano.sh", "v1beta1", "PodGroup", "podgroups", Role::PodGroup, Dialect::Volcano),
    clusterWide(custom("scheduling.volcano.sh", "v1beta1", "Queue", "queues", Role::Queue, Dialect::Volcano)),
    clusterWide(custom("topology.volcano.sh", "v1alpha1", "HyperNode", "hypernodes", Role::Topology, Dialect::Volcano)),
    custom("scheduling.x-k8s.io", "v1alpha1", "PodGroup", "podgroups", Role::PodGroup, Dialect::Coscheduling),
    custom("scheduling.k8s.io", "v1beta1", "PodGroup", "podgroups", Role::NativeGroup),
    custom("scheduling.k8s.io", "v1alpha3", "CompositePodGroup", "compositepodgroups", Role::NativeGroup),
    clusterWide(custom("kueue.x-k8s.io", "v1beta2", "Topology", "topologies", Role::Topology, Dialect::Kueue)),
    clusterWide(ofKueue("ResourceFlavor", "resourceflavors")),
    clusterWide(ofKueue("ClusterQueue", "clusterqueues")),
    clusterWide(ofKueue("Cohort", "cohorts")),
    clusterWide(ofKueue("WorkloadPriorityClass", "workloadpriorityclasses")),
    clusterWide(ofKueue("AdmissionCheck", "admissionchecks")),
    clusterWide(ofKueue("ProvisioningRequestConfig", "provisioningrequestconfigs")),
    ofKueue("LocalQueue", "localqueues"),
    ofKueue("Workload", "workloads"),
    builtIn("", "ResourceQuota", "resourcequotas", Role::Admission),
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
    clusterWide(custom("resource.k8s.io", "v1", "DeviceTaintRule", "devicetaintrules", Role::Attachment)),
    custom("resource.k8s.io", "v1", "ResourceClaim", "resourceclaims", Role::Attachment),
    custom("resource.k8s.io", "v1", "ResourceClaimTemplate", "resourceclaimtemplates", Role::Attachment),
};

std::vector<Kind> listKinds() {
  std::vector<Kind> all(kCoreKinds.begin(), kCoreKinds.end());
  for (const JobKind& job : jobKinds()) {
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
  const std::string_view group = apiGroupOf(apiVersion);
  for (const Kind& kind : kinds()) {
    if (kind.name == name && kind.group == group) return &kind;
  }
  return nullptr;
}

const Kind* findKind(Dialect dialect, Role role) {
  for (const Kind& kind : kinds()) {
    if (kind.role == role && kind.dialect == dialect) return &kind;
  }
  return nullptr;
}

const Kind& serviceKind() {
  static constexpr Kind kService = builtIn("", "Service", "services", Role::Attachment);
  return kService;
}

const Kind& kindFor(Role role) { return *std::ranges::find(kinds(), role, &Kind::role); }

}  // namespace muster::dialect
