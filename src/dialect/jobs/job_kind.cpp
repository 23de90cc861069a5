#include "dialect/jobs/job_kind.h"

#include "dialect/core/fields.h"

namespace muster::dialect {
namespace {

JobKind batchJob() {
  return {.group = "batch",
          .name = "Job",
          .podSets = {{.name = "main", .podTemplate = "spec.template", .replicaIsJob = true}},
          .grouping = Grouping::Job,
          .nameLabels = {"batch.kubernetes.io/job-name", "job-name"},
          .ranks = {.indexLabel = kCompletionIndexLabel},
          .suspend = "spec.suspend",
          .suspendedToEvict = true,
          .elasticity = Elasticity::OnRequest,
          .deadline = "spec.activeDeadlineSeconds",
          .succeeded = {.value = "Complete"},
          .failed = {.value = "Failed"},
          .willSucceed = {.value = "SuccessCriteriaMet"},
          .willFail = {.value = "FailureTarget"}};
}

JobKind jobSet() {
  return {.group = "jobset.x-k8s.io",
          .version = "v1alpha2",
          .name = "JobSet",
          .podSets = {{.at = "spec.replicatedJobs",
                       .nameField = "name",
                       .podTemplate = "template.spec.template",
                       .replicas = "replicas",
                       .replicaIsJob = true,
                       .dependsOn = "dependsOn"}},
          .grouping = Grouping::JobSet,
          .nameLabels = {"jobset.sigs.k8s.io/jobset-name"},
          .podSetLabel = kReplicatedJobLabel,
          .ranks = {.indexLabel = kCompletionIndexLabel, .jobIndexLabel = kJobIndexLabel},
          .suspend = "spec.suspend",
          .suspendedToEvict = true,
          .succeeded = {.value = "Completed"},
          .failed = {.value = "Failed"}};
}

JobKind replicated(std::string_view name) {
  return {.group = "apps", .name = name, .podSets = {{.at = "spec", .name = "main", .replicas = "replicas"}}};
}

JobKind deployment() {
  JobKind kind = replicated("Deployment");
  kind.grouping = Grouping::EachPodAlone;
  kind.kaiPriorityClass = "inference";
  kind.serviceUnit = ServiceUnit::Pod;
  kind.serviceTemplates = {"spec.template"};
  return kind;
}

JobKind statefulSet() {
  JobKind kind = replicated("StatefulSet");
  kind.memberLabel = "statefulset.kubernetes.io/pod-name";
  kind.ranks.indexLabel = "apps.kubernetes.io/pod-index";
  kind.serviceUnit = ServiceUnit::AllPods;
  kind.serviceTemplates = {"spec.template"};
  return kind;
}

// muster groups and ranks the pods of such a job, but does not queue it.
JobKind unwatchedKubeflowJob(std::string_view name) {
  return {.group = "kubeflow.org",
          .name = name,
          .watched = false,
          .grouping = Grouping::Roles,
          .nameLabels = {"training.kubeflow.org/job-name"},
          .priorityClass = "spec.runPolicy.schedulingPolicy.priorityClass",
          .ranks = {.indexLabel = kReplicaIndexLabel},
          .deadline = "spec.runPolicy.activeDeadlineSeconds",
          .ready = {.value = "Running"},
          .succeeded = {.value = "Succeeded"},
          .failed = {.value = "Failed"}};
}

// Each role is the path of a member of the map of replica specs.
JobKind kubeflowJob(std::string_view name, std::initializer_list<std::string_view> roles) {
  JobKind kind = unwatchedKubeflowJob(name);
  kind.watched = true;
  kind.suspend = "spec.runPolicy.suspend";
  kind.suspendedToEvict = true;
  for (const std::string_view role : roles) {
    kind.podSets.push_back({.at = role, .name = role.substr(role.rfind('.') + 1), .replicas = "replicas"});
  }
  return kind;
}

JobKind mpiJob() {
  JobKind kind = kubeflowJob("MPIJob", {"spec.mpiReplicaSpecs.Launcher", "spec.mpiReplicaSpecs.Worker"});
  kind.version = "v2beta1";
  kind.olderVersion = "v1";
  kind.ranks.leaderIsCountedIf = {"spec.runLauncherAsWorker", "true"};
  return kind;
}

// The head comes first, and the workers second.
JobKind rayKind(std::string_view name, Grouping grouping, std::string_view head, std::string_view workers) {
  return {.group = "ray.io",
          .name = name,
          .podSets = {{.at = head, .name = "head"},
                      {.at = workers,
                       .nameField = "groupName",
                       .replicas = "replicas",
                       .podsPerReplica = "numOfHosts",
                       .minReplicas = "minReplicas",
                       .maxReplicas = "maxReplicas",
                       .suspend = "suspend"}},
          .grouping = grouping,
          .elasticity = Elasticity::OnRequest,
          .raySpec = head.substr(0, head.rfind('.')),
          .childKind = grouping == Grouping::RayParent ? "RayCluster" : ""};
}

JobKind rayJob() {
  JobKind kind = rayKind("RayJob", Grouping::RayParent, "spec.rayClusterSpec.headGroupSpec",
                         "spec.rayClusterSpec.workerGroupSpecs");
  kind.podSets.push_back({.at = "spec.submitterPodTemplate", .name = "submitter", .podTemplate = ""});
  kind.suspend = "spec.suspend";
  kind.ready = {"status.rayClusterStatus.state", "ready"};
  kind.succeeded = {"status.jobDeploymentStatus", "Complete"};
  kind.failed = {"status.jobDeploymentStatus", "Failed"};
  kind.invalid = {"status.jobDeploymentStatus", "ValidationFailed"};
  kind.deadline = "spec.activeDeadlineSeconds";
  kind.suspendedToEvict = true;
  kind.suspendableIf = {"spec.shutdownAfterJobFinishes", "true"};
  kind.runsElsewhereWith = "spec.clusterSelector";
  return kind;
}

JobKind rayCluster() {
  JobKind kind = rayKind("RayCluster", Grouping::RayCluster, "spec.headGroupSpec", "spec.workerGroupSpecs");
  kind.suspend = "spec.suspend";
  kind.ready = {"status.state", "ready"};
  return kind;
}

JobKind rayService() {
  JobKind kind = rayKind("RayService", Grouping::RayParent, "spec.rayClusterConfig.headGroupSpec",
                         "spec.rayClusterConfig.workerGroupSpecs");
  kind.suspend = "spec.rayClusterConfig.suspend";
  kind.suspendReachesNewChildrenOnly = true;
  kind.ready = {.value = "Ready"};
  // An upgrade runs a second cluster beside the first.
  kind.elasticity = Elasticity::Always;
  return kind;
}

JobKind trainJob() {
  return {.group = "trainer.kubeflow.org",
          .version = "v1alpha1",
          .name = "TrainJob",
          .suspend = "spec.suspend",
          .suspendedToEvict = true,
          .childKind = "JobSet",
          .deadline = "spec.activeDeadlineSeconds",
          .succeeded = {.value = "Complete"},
          .failed = {.value = "Failed"}};
}

std::vector<JobKind> makeJobKinds() {
  return {
      batchJob(),
      jobSet(),
      {.group = "batch", .name = "CronJob", .watched = false, .grouping = Grouping::Periodic},
      deployment(),
      replicated("ReplicaSet"),
      {.group = "leaderworkerset.x-k8s.io",
       .name = "LeaderWorkerSet",
       .grouping = Grouping::LeaderAndWorkers,
       .nameLabels = {kLeaderWorkerSetLabel},
       .ranks = {.indexLabel = kWorkerIndexLabel, .leaderIsCounted = true},
       .serviceUnit = ServiceUnit::Group,
       .serviceTemplates = {"spec.leaderWorkerTemplate.leaderTemplate", "spec.leaderWorkerTemplate.workerTemplate"}},
      statefulSet(),
      {.group = "apps",
       .name = "DaemonSet",
       .watched = false,
       .grouping = Grouping::EachPodAlone,
       .neverEvicted = true},
      kubeflowJob("PyTorchJob", {"spec.pytorchReplicaSpecs.Master", "spec.pytorchReplicaSpecs.Worker"}),
      kubeflowJob("TFJob", {"spec.tfReplicaSpecs.Chief", "spec.tfReplicaSpecs.Master", "spec.tfReplicaSpecs.PS",
                            "spec.tfReplicaSpecs.Worker", "spec.tfReplicaSpecs.Evaluator"}),
      kubeflowJob("XGBoostJob", {"spec.xgbReplicaSpecs.Master", "spec.xgbReplicaSpecs.Worker"}),
      kubeflowJob("JAXJob", {"spec.jaxReplicaSpecs.Worker"}),
      mpiJob(),
      unwatchedKubeflowJob("PaddleJob"),
      {.group = "kubeflow.org", .name = "Notebook", .watched = false, .kaiPriorityClass = "build"},
      rayJob(),
      rayCluster(),
      rayService(),
      trainJob(),
  };
}

}  // namespace

std::span<const JobKind> jobKinds() {
  static const std::vector<JobKind> kJobKinds = makeJobKinds();
  return kJobKinds;
}

const JobKind* findJobKind(std::string_view apiVersion, std::string_view name) {
  const std::string_view group = apiVersion.substr(0, apiVersion.find('/'));
  for (const JobKind& kind : jobKinds()) {
    if (kind.name == name && kind.group == group) return &kind;
  }
  return nullptr;
}

const JobKind* findIntegratedKind(std::string_view apiVersion, std::string_view name) {
  const JobKind* kind = findJobKind(apiVersion, name);
  return kind != nullptr && (kind->canQueue() || kind->isService()) ? kind : nullptr;
}

const JobKind* findQueueableKind(std::string_view apiVersion, std::string_view name) {
  const JobKind* kind = findJobKind(apiVersion, name);
  return kind != nullptr && kind->canQueue() ? kind : nullptr;
}

const JobKind& kindOf(const OwnerReference& reference) {
  static const JobKind kOtherKubeflowJob = unwatchedKubeflowJob("");
  static const JobKind kUnknown{.watched = false};
  if (const JobKind* kind = findJobKind(reference.apiVersion.view(), reference.kind.view())) return *kind;
  const bool ofKubeflow = apiGroupOf(reference.apiVersion.view()) == kOtherKubeflowJob.group;
  return ofKubeflow && reference.kind.view().ends_with("Job") ? kOtherKubeflowJob : kUnknown;
}

std::string_view apiGroupOf(std::string_view apiVersion) {
  const size_t slash = apiVersion.find('/');
  return slash == std::string_view::npos ? std::string_view() : apiVersion.substr(0, slash);
}

std::string_view roleOf(const Pod& pod) {
  const std::string_view type = labelOf(pod, "training.kubeflow.org/replica-type");
  return type.empty() ? labelOf(pod, "training.kubeflow.org/job-role") : type;
}

// A LeaderWorkerSet's pods have a StatefulSet's label too, so it comes first in the table.
std::optional<int> rankOf(const Pod& pod) {
  for (const JobKind& kind : jobKinds()) {
    if (kind.ranks.indexLabel.empty()) continue;
    if (const auto rank = parseInteger(labelOf(pod, kind.ranks.indexLabel))) return rank;
  }
  return std::nullopt;
}

}  // namespace muster::dialect
