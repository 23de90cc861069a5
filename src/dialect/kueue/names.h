#pragma once

#include <string_view>

// The labels, annotations, gates and finalizers that Kueue's users and tools know.
namespace muster::dialect::kueue {

inline constexpr std::string_view kApiGroup = "kueue.x-k8s.io";
inline constexpr std::string_view kApiVersion = "kueue.x-k8s.io/v1beta2";
// The LocalQueue that takes the unlabelled jobs of its namespace.
inline constexpr std::string_view kDefaultQueue = "default";

// On jobs.
inline constexpr std::string_view kQueueLabel = "kueue.x-k8s.io/queue-name";
inline constexpr std::string_view kPriorityClassLabel = "kueue.x-k8s.io/priority-class";
inline constexpr std::string_view kMaxExecutionLabel = "kueue.x-k8s.io/max-exec-time-seconds";
inline constexpr std::string_view kPrebuiltWorkloadLabel = "kueue.x-k8s.io/prebuilt-workload-name";
inline constexpr std::string_view kMinParallelismAnnotation = "kueue.x-k8s.io/job-min-parallelism";
inline constexpr std::string_view kEqualCompletionsAnnotation = "kueue.x-k8s.io/job-completions-equal-parallelism";
inline constexpr std::string_view kStoppingAnnotation = "kueue.x-k8s.io/stopping";
inline constexpr std::string_view kGatedByAnnotation = "kueue.x-k8s.io/admission-gated-by";

// On elastic jobs, their Workloads and their pods. The gate holds a pod until there is quota for it.
inline constexpr std::string_view kElasticAnnotation = "kueue.x-k8s.io/elastic-job";
inline constexpr std::string_view kElasticGate = "kueue.x-k8s.io/elastic-job";
inline constexpr std::string_view kSliceNameAnnotation = "kueue.x-k8s.io/workload-slice-name";
inline constexpr std::string_view kReplacesAnnotation = "kueue.x-k8s.io/workload-slice-replacement-for";

// On the pods of a service. The first names the service's framework.
inline constexpr std::string_view kParentAnnotation = "kueue.x-k8s.io/pod-suspending-parent";
inline constexpr std::string_view kServingAnnotation = "kueue.x-k8s.io/pod-group-serving";
inline constexpr std::string_view kFastAdmissionAnnotation = "kueue.x-k8s.io/pod-group-fast-admission";
// The pod has a Workload of its own, and belongs beside the pods of the one that this names.
inline constexpr std::string_view kExtendsAnnotation = "muster.dev/extends";

// On plain pods. The gate holds one until it is admitted.
inline constexpr std::string_view kAdmissionGate = "kueue.x-k8s.io/admission";
inline constexpr std::string_view kManagedLabel = "kueue.x-k8s.io/managed";
inline constexpr std::string_view kPodFinalizer = "kueue.x-k8s.io/managed";
inline constexpr std::string_view kGroupNameLabel = "kueue.x-k8s.io/pod-group-name";
inline constexpr std::string_view kGroupCountAnnotation = "kueue.x-k8s.io/pod-group-total-count";
inline constexpr std::string_view kRoleHashAnnotation = "kueue.x-k8s.io/role-hash";

// On any pod. It says whether the pod may be deleted without its kubelet.
inline constexpr std::string_view kSafeToDeleteAnnotation = "kueue.x-k8s.io/safe-to-forcefully-delete";

// Added to pods at admission.
inline constexpr std::string_view kWorkloadAnnotation = "kueue.x-k8s.io/workload";
inline constexpr std::string_view kPodSetLabel = "kueue.x-k8s.io/podset";
inline constexpr std::string_view kLocalQueueLabel = "kueue.x-k8s.io/local-queue-name";
inline constexpr std::string_view kClusterQueueLabel = "kueue.x-k8s.io/cluster-queue-name";
inline constexpr std::string_view kTopologyGate = "kueue.x-k8s.io/topology";

// On Workloads.
inline constexpr std::string_view kJobUidLabel = "kueue.x-k8s.io/job-uid";
inline constexpr std::string_view kInUseFinalizer = "kueue.x-k8s.io/resource-in-use";

}  // namespace muster::dialect::kueue
