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

// On plain pods. The gate holds one until it is admitted.
inline constexpr std::string_view kAdmissionGate = "kueue.x-k8s.io/admission";
inline constexpr std::string_view kManagedLabel = "kueue.x-k8s.io/managed";
inline constexpr std::string_view kPodFinalizer = "kueue.x-k8s.io/managed";
inline constexpr std::string_view kGroupNameLabel = "kueue.x-k8s.io/pod-group-name";
inline constexpr std::string_view kGroupCountAnnotation = "kueue.x-k8s.io/pod-group-total-count";
inline constexpr std::string_view kRoleHashAnnotation = "kueue.x-k8s.io/role-hash";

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
