// What the real operators do, as tests/live_neighbours sees it, with no operator.
#include <algorithm>

#include "sim/run.h"

namespace muster::test {
namespace {

std::string operated(const std::string& apiVersion, const std::string& kind, const std::string& spec,
                     const std::string& metadata = "") {
  return fmt::format("---\n{{apiVersion: {}, kind: {}, metadata: {{name: job, {}}}, spec: {{{}}}}}\n", apiVersion, kind,
                     metadata, spec);
}

const std::string kInTeamsQueue = "labels: {kueue.x-k8s.io/queue-name: team}";
const std::string kWorker = podTemplate({.gpus = 8, .runFor = "10m"});
const std::string kHelper = podTemplate({.gpus = 0, .runFor = "10m"});
const std::string kRayCluster = "headGroupSpec: {" + kHelper + "}, workerGroupSpecs: [{groupName: g, replicas: 2, " +
                                "minReplicas: 2, maxReplicas: 2, " + kWorker + "}]";
const Arguments kTwoNodes = {"--nodes", "2:cpu=8,memory=8Gi,nvidia.com/gpu=8", "--until", "2h"};

struct OperatedCase {
  std::string apiVersion;
  std::string kind;
  std::string spec;
  // The pods that take GPUs have names that start with this.
  std::string workers;
  bool canBeQueued = true;
};

const std::vector<OperatedCase> kOperatedCases = {
    {"kubeflow.org/v1", "PyTorchJob", "pytorchReplicaSpecs: {Master: {" + kWorker + "}, Worker: {" + kWorker + "}}",
     "job-"},
    {"kubeflow.org/v1", "TFJob", "tfReplicaSpecs: {Chief: {" + kHelper + "}, Worker: {replicas: 2, " + kWorker + "}}",
     "job-worker"},
    {"kubeflow.org/v2beta1", "MPIJob",
     "mpiReplicaSpecs: {Launcher: {" + kHelper + "}, Worker: {replicas: 2, " + kWorker + "}}", "job-worker"},
    {"ray.io/v1", "RayCluster", kRayCluster, "job-g"},
    {"ray.io/v1", "RayJob", "shutdownAfterJobFinishes: true, rayClusterSpec: {" + kRayCluster + "}", "job-g"},
    {"leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet",
     "leaderWorkerTemplate: {size: 2, workerT" + kWorker.substr(1) + "}", "job-", false},
    {"batch.volcano.sh/v1alpha1", "Job", "tasks: [{name: w, replicas: 2, " + kWorker + "}]", "job-", false},
};

TEST(Operators, EachKindStartsWholeIsPreemptedAndStartsAgain) {
  const std::string others = barePod("first", {.gpus = 8, .runFor = "1m"}) + urgentPod(8, "5m", "1m");
  for (const OperatedCase& each : kOperatedCases) {
    SCOPED_TRACE(each.kind);
    const Simulated run(
        others + operated(each.apiVersion, each.kind, each.spec, "annotations: {muster.dev/arrive-at: 1s}"), kTwoNodes);
    const Times urgent = run.times("bind", "urgent");
    ASSERT_EQ(urgent.size(), 1);
    EXPECT_EQ(run.times("bind", each.workers), (Times{60, 60, urgent[0] + 60, urgent[0] + 60}));
  }
}

TEST(Operators, EachKindWaitsForQuotaAndGivesItBack) {
  for (const OperatedCase& each : kOperatedCases) {
    if (!each.canBeQueued) continue;
    SCOPED_TRACE(each.kind);
    const std::string job = operated(each.apiVersion, each.kind, each.spec, kInTeamsQueue);
    EXPECT_EQ(Simulated(queueOfGpus(8) + job, kTwoNodes).times("bind", "job"), Times{});
    const Simulated run(
        queueOfGpus(16) + job + barePod("next", {.arriveAt = "1s", .labels = "kueue.x-k8s.io/queue-name: team"}),
        kTwoNodes);
    EXPECT_EQ(run.times("bind", each.workers), (Times{0, 0}));
    // A RayCluster serves until it is deleted.
    if (each.kind != "RayCluster") {
      EXPECT_GE(run.times("bind", "next").at(0), 600);
    }
  }
}

TEST(Operators, ALeaderWhoseWorkersComeLaterStartsOnlyWithRoomForThem) {
  const std::string nodes = gpuNode("a1", 8, "rack: a") + gpuNode("b1", 8, "rack: b") + gpuNode("b2", 8, "rack: b");
  const std::string group = "leaderWorkerTemplate: {size: 2, workerT" + kWorker.substr(1) + "}";
  const Simulated exclusive(nodes + operated("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", group,
                                             "annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: rack}"),
                            {"--until", "1m"});
  Arguments taken = exclusive.field("node", "job-");
  std::ranges::sort(taken);
  EXPECT_EQ(taken, (Arguments{"b1", "b2"}));
  const Simulated leaderFirst(gpuNode("a1", 8) + operated("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet",
                                                          "startupPolicy: LeaderReady, " + group));
  EXPECT_EQ(leaderFirst.times("bind", "job-"), Times{});
}

TEST(Operators, ARayJobThatKubeRayCouldNotSuspendIsNotQueued) {
  const RunResult result = runMuster(
      {"simulate", "-f", "-", "--nodes", "2:cpu=8,memory=8Gi,nvidia.com/gpu=8"},
      queueOfGpus(16) + operated("ray.io/v1", "RayJob", "rayClusterSpec: {" + kRayCluster + "}", kInTeamsQueue));
  EXPECT_HAS(result.output + result.errors, "shutdownAfterJobFinishes");
}

TEST(Operators, ADaemonSetTakesItsRoomOnEveryNodeThatItSelects) {
  const Simulated run(gpuNode("a", 8, "pool: x") + gpuNode("b", 8, "pool: x") + gpuNode("c", 4) +
                      workload("DaemonSet", "agent", "", {.podSpec = "nodeSelector: {pool: x}"}) +
                      barePod("whole", {.gpus = 8, .arriveAt = "1s"}));
  EXPECT_EQ(run.field("node", "agent"), (Arguments{"a", "b"}));
  EXPECT_EQ(run.count("Pending", "whole"), 1);
}

TEST(Operators, ALauncherThatDoesNotNameItsWorkloadStartsWithTheWorkers) {
  // mpi-operator 0.7 makes the launcher's Job before the admission, and never updates its template.
  const std::string job =
      operated("kubeflow.org/v2beta1", "MPIJob", kOperatedCases[2].spec, kInTeamsQueue + ", uid: u");
  const std::string owner =
      "ownerReferences: [{apiVersion: kubeflow.org/v2beta1, kind: MPIJob, name: job, uid: u, controller: true}]";
  std::string pods;
  for (const auto& [name, role, gpus] :
       {std::tuple("job-launcher", "launcher", 0), std::tuple("job-worker-0", "worker", 8),
        std::tuple("job-worker-1", "worker", 8)}) {
    std::string pod = barePod(
        name, {.gpus = gpus, .arriveAt = "5s", .labels = fmt::format("training.kubeflow.org/job-role: {}", role)});
    pods += pod.insert(pod.find("metadata: {") + 11, owner + ", ");
  }
  EXPECT_EQ(Simulated(queueOfGpus(16) + job + pods, kTwoNodes).times("bind", "job-"), (Times{5, 5, 5}));
}

TEST(Operators, RaysCleanUpPodWaitsForNoWorkers) {
  const auto startOf = [](const std::string& nodeType) {
    std::string job =
        workload("Job", "last", "", {.gpus = 0, .labels = "ray.io/cluster: job, ray.io/node-type: " + nodeType});
    job.insert(job.find("metadata: {") + 11,
               "ownerReferences: [{apiVersion: ray.io/v1, kind: RayCluster, name: job, uid: u, controller: true}], ");
    return Simulated(operated("ray.io/v1", "RayCluster", kRayCluster, "uid: u") + job, kTwoNodes).times("bind", "last");
  };
  EXPECT_EQ(startOf("redis-cleanup"), Times{0});
  EXPECT_EQ(startOf("head"), Times{});
}

}  // namespace
}  // namespace muster::test
