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

std::string queueOfGpus(int gpus) {
  return fmt::format(R"(---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {{name: any}}}}
---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {{name: team}}, spec: {{namespaceSelector: {{}},
  resourceGroups: [{{coveredResources: [nvidia.com/gpu, cpu, memory], flavors: [{{name: any, resources: [
    {{name: nvidia.com/gpu, nominalQuota: {}}}, {{name: cpu, nominalQuota: 9}}, {{name: memory, nominalQuota: 9Gi}}]}}]}}]}}}}
---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {{name: team}}, spec: {{clusterQueue: team}}}}
)",
                     gpus);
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
    {"leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderWorkerTemplate: {size: 2, workerT" + kWorker.substr(1) + "}",
     "job-", false},
    {"batch.volcano.sh/v1alpha1", "Job", "tasks: [{name: w, replicas: 2, " + kWorker + "}]", "job-", false},
};

TEST(Operators, EachKindStartsWholeIsPreemptedAndStartsAgain) {
  const std::string others = barePod("first", {.gpus = 8, .runFor = "1m"}) + urgentPod(8, "5m", "1m");
  for (const OperatedCase& each : kOperatedCases) {
    SCOPED_TRACE(each.kind);
    const Simulated run(others + operated(each.apiVersion, each.kind, each.spec, "annotations: {muster.dev/arrive-at: 1s}"),
                        kTwoNodes);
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
    const Simulated run(queueOfGpus(16) + job + barePod("next", {.arriveAt = "1s", .labels = "kueue.x-k8s.io/queue-name: team"}),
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
  const RunResult result =
      runMuster({"simulate", "-f", "-", "--nodes", "2:cpu=8,memory=8Gi,nvidia.com/gpu=8"},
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

std::string gpuQuota(int gpus) {
  return fmt::format("---\n{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: cap}}, "
                     "spec: {{hard: {{requests.nvidia.com/gpu: {}}}}}}}\n",
                     gpus);
}

std::string queuedJob(const std::string& name, const std::string& spec, const Shape& shape) {
  std::string text = workload("Job", name, spec, shape);
  return text.insert(text.find("metadata: {") + 11, kInTeamsQueue + ", ");
}

TEST(PodAdmission, ALimitRangeAndARuntimeClassAddToWhatAPodTakes) {
  const std::string pods = workload("Job", "j", "parallelism: 4", {.gpus = 0, .podSpec = "runtimeClassName: boxed"});
  const std::string rules = R"(---
{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, defaultRequest: {cpu: 2}}]}}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: boxed}, handler: b, overhead: {podFixed: {cpu: 1}}}
)";
  EXPECT_EQ(Simulated(rules + pods, {"--nodes", "1:cpu=8"}).count("Running", "j-"), 2);
}

TEST(PodAdmission, AResourceQuotaRefusesThePodsPastItUntilOthersEnd) {
  const Simulated run(gpuNode("n1", 8) + gpuQuota(2) + workload("Job", "j", "parallelism: 3, completions: 3", {.runFor = "1m"}));
  const Times binds = run.times("bind", "j-");
  ASSERT_EQ(binds.size(), 3);
  EXPECT_EQ(binds[1], 0);
  EXPECT_GE(binds[2], 60);
}

TEST(PodAdmission, AQueuedJobThatAResourceQuotaForbidsHoldsNoQuota) {
  const Simulated run(gpuNode("n1", 8) + gpuQuota(4) + queueOfGpus(8) + queuedJob("large", "parallelism: 8", {}) +
                          queuedJob("small", "", {.arriveAt = "1s"}),
                      {"--until", "1m"});
  EXPECT_EQ(run.times("bind", "small"), Times{1});
  EXPECT_HAS(run.field("message", "large").at(0), "ResourceQuota");
}

TEST(PodAdmission, AQueuedGpuJobToleratesTheTaintOfGkesGpuNodes) {
  const std::string node = R"(---
{apiVersion: v1, kind: Node, metadata: {name: n1, labels: {cloud.google.com/gke-nodepool: gpus}},
 spec: {taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]}, status: {allocatable: {cpu: 8, nvidia.com/gpu: 8}}}
)";
  const Simulated run(node + queueOfGpus(8) + queuedJob("j", "", {}) + "---\n{apiVersion: v1, kind: Pod, metadata: {name: cpu-only}, spec: {containers: [{name: c}]}}", {"--until", "1m"});
  EXPECT_EQ(run.times("bind", "j-"), Times{0});
  EXPECT_EQ(run.count("Pending", "cpu-only"), 1);
}

TEST(Timeouts, ALaterStageOfAJobSetIsNotLate) {
  const std::string stages = "replicatedJobs: [{name: a, template: {spec: {" + podTemplate({.runFor = "2h"}) +
                             "}}}, {name: b, dependsOn: [{name: a, status: Complete}], template: {spec: {" +
                             podTemplate({.runFor = "1m"}) + "}}}]";
  const Simulated run(gpuNode("n1", 8) + queueOfGpus(8) + operated("jobset.x-k8s.io/v1alpha2", "JobSet", stages, kInTeamsQueue),
                      {"--until", "5h"});
  EXPECT_EQ(run.times("bind", "job-"), (Times{0, 7200}));
}

}  // namespace
}  // namespace muster::test
