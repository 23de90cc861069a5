#pragma once

#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "dialect/core/pod.h"

// The one description of each kind of object that makes pods. To teach muster a kind, add a row to the table in
// job_kind.cpp. A path is names and list indices, joined by dots: "spec.replicatedJobs.0.template".
namespace muster::dialect {

inline constexpr std::string_view kCompletionIndexLabel = "batch.kubernetes.io/job-completion-index";
inline constexpr std::string_view kReplicatedJobLabel = "jobset.sigs.k8s.io/replicatedjob-name";
inline constexpr std::string_view kJobIndexLabel = "jobset.sigs.k8s.io/job-index";
inline constexpr std::string_view kReplicaIndexLabel = "training.kubeflow.org/replica-index";
inline constexpr std::string_view kLeaderWorkerSetLabel = "leaderworkerset.sigs.k8s.io/name";
inline constexpr std::string_view kWorkerIndexLabel = "leaderworkerset.sigs.k8s.io/worker-index";
inline constexpr std::string_view kGroupIndexLabel = "leaderworkerset.sigs.k8s.io/group-index";
inline constexpr std::string_view kExclusiveGroupAnnotation = "leaderworkerset.sigs.k8s.io/exclusive-topology";

// The test holds when the field has that value. With no field, it holds when the condition of that type is true.
struct FieldTest {
  std::string_view field;
  std::string_view value;
};

// This says where a kind keeps a pod set, or a list of them. The paths after the first start from there.
struct PodSetPaths {
  std::string_view at;
  // A pod set has this name. The members of a list have theirs in this field.
  std::string_view name;
  std::string_view nameField;
  std::string_view podTemplate = "template";
  // Each of these counts as 1 where it is empty or absent.
  std::string_view replicas;
  std::string_view podsPerReplica;
  // The operator keeps the replicas between these two, and makes none while the third is true.
  std::string_view minReplicas;
  std::string_view maxReplicas;
  std::string_view suspend;
  // Each replica is a Job with this template, or is the Job itself if that is `at`. Its width replaces podsPerReplica.
  bool replicaIsJob = false;
  // This field lists the earlier pod sets that must be Ready or Complete before this one starts.
  std::string_view dependsOn;
};

// How the pods of a job that names no group form gangs, and how they are numbered.
enum class Grouping {
  // The kind says nothing. An owner above or below it decides, or else all its pods are one group with a minimum of 1.
  Unstated,
  // Each job that it makes stands alone.
  Periodic,
  EachPodAlone,
  Job,
  JobSet,
  // The spec maps roles to their replicas, as Kubeflow's jobs do.
  Roles,
  RayCluster,
  // The job makes a RayCluster, and perhaps pods of its own.
  RayParent,
  LeaderAndWorkers,
};

// A service has no field to suspend it by, so its pods wait behind a gate. This says which of them share a Workload.
enum class ServiceUnit { None, Pod, AllPods, Group };

// An elastic job changes its size while it runs.
enum class Elasticity { Never, OnRequest, Always };

struct Ranks {
  // This pod label counts the pods of a pod set, or of each of its jobs where the second label counts those.
  std::string_view indexLabel;
  std::string_view jobIndexLabel;
  // The leader has index 0, and the workers go on from 1. Otherwise each pod set starts from 0.
  bool leaderIsCounted = false;
  // The leader is counted while this holds.
  FieldTest leaderIsCountedIf;
};

struct JobKind {
  std::string_view group;
  // Any other version reads alike. Some clusters serve only the older one.
  std::string_view version = "v1";
  std::string_view olderVersion;
  std::string_view name;
  std::string plural = lowerCase(name) + "s";
  // muster watches these objects. One of any other kind is fetched when a pod names it.
  bool watched = true;

  std::vector<PodSetPaths> podSets;
  Grouping grouping = Grouping::Unstated;
  // Its controller gives each pod these labels with the job's name, and this one with the pod set's.
  std::vector<std::string_view> nameLabels;
  std::string_view podSetLabel;
  // Where no label has the job's name, this one at least marks the pods of the kind.
  std::string_view memberLabel;
  // This field names a priority class that stands before those of the pod templates.
  std::string_view priorityClass;
  // In a KAI queue, work that names no priority class gets this one.
  std::string_view kaiPriorityClass;

  Ranks ranks;

  // Only a service, or a kind with this field, can wait in a ClusterQueue.
  std::string_view suspend;
  // Outside a ClusterQueue too, muster evicts it by suspending it, since that counts as no failure.
  bool suspendedToEvict = false;
  // If this is given, the operator fails a suspended job of which it does not hold.
  FieldTest suspendableIf;
  // With this field the job runs in another's pods, so it neither queues nor can be suspended.
  std::string_view runsElsewhereWith;
  bool neverEvicted = false;
  Elasticity elasticity = Elasticity::Never;
  // This field holds the spec of a RayCluster.
  std::string_view raySpec;
  // Its operator makes jobs of this kind, whose specs say which pods it really runs.
  std::string_view childKind;
  // The operator copies `suspend` to a child when it makes it, and never again.
  bool suspendReachesNewChildrenOnly = false;

  ServiceUnit serviceUnit = ServiceUnit::None;
  std::vector<std::string_view> serviceTemplates;

  // This field holds the seconds that the job may run for.
  std::string_view deadline;

  // This is empty for a kind that counts its ready pods instead.
  FieldTest ready;
  FieldTest succeeded;
  FieldTest failed;
  // The operator has refused the job for good.
  FieldTest invalid;
  // These hold from when the end is certain, while pods may still run.
  FieldTest willSucceed;
  FieldTest willFail;

  bool isCustom() const { return group.contains('.'); }
  bool canQueue() const { return !suspend.empty(); }
  bool isService() const { return serviceUnit != ServiceUnit::None; }
  // Its own spec has no pod templates.
  bool runsAsJobSet() const { return childKind == "JobSet"; }
};

std::span<const JobKind> jobKinds();
// The first argument is a group, with or without its version. The result is null for a kind that the table lacks.
const JobKind* findJobKind(std::string_view apiVersion, std::string_view name);
// These two see the kinds that join a ClusterQueue by their own label.
inline auto integratedKinds() {
  return jobKinds() | std::views::filter([](const JobKind& kind) { return kind.canQueue() || kind.isService(); });
}
const JobKind* findIntegratedKind(std::string_view apiVersion, std::string_view name);
// These two see only those of them that are suspended while they wait.
inline auto queueableKinds() { return jobKinds() | std::views::filter(&JobKind::canQueue); }
const JobKind* findQueueableKind(std::string_view apiVersion, std::string_view name);
// The webhook guards muster.dev/user on these kinds and on pods. On any other kind, it is not believed.
inline bool recordsUser(const JobKind& kind) {
  return kind.canQueue() || kind.isService() || kind.grouping == Grouping::Periodic;
}
// A kind that the table lacks gets a description without a name.
const JobKind& kindOf(const OwnerReference& reference);

// This is "batch" for "batch/v1", and empty for "v1".
std::string_view apiGroupOf(std::string_view apiVersion);
// This is the role that one of Kubeflow's operators gave the pod, such as "worker". It is empty for any other pod.
std::string_view roleOf(const Pod& pod);
// This is the pod's index by the label of any kind.
std::optional<int> rankOf(const Pod& pod);

}  // namespace muster::dialect
