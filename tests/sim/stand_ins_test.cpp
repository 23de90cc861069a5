// What a cluster's other controllers would do, a simulation does in their place.
#include "run.h"

namespace muster::test {
namespace {

std::string queueOfOneGpu() {
  return R"(---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: team}, spec: {namespaceSelector: {},
  preemption: {withinClusterQueue: LowerPriority},
  resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 1}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: team}, spec: {clusterQueue: team}}
)" + gpuNode("n1", 1);
}

std::string foreignWorkload(const std::string& name, int priority, const std::string& arriveAt) {
  return fmt::format(R"(---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload,
  metadata: {{name: {0}, annotations: {{muster.dev/arrive-at: {1}}},
    ownerReferences: [{{apiVersion: example.com/v1, kind: Training, name: {0}, uid: {0}, controller: true}}]}},
  spec: {{queueName: team, priority: {2}, podSets: [{{name: main, count: 1, template: {3}}}]}}}}
)",
                     name, arriveAt, priority,
                     "{spec: {containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]}}");
}

Times admissionTimes(const Simulated& run) {
  Times times;
  for (const manifest::Value& event : run.json["events"].items()) {
    if (event["type"].text() == "admit") times.push_back(event["t"].number());
  }
  return times;
}

TEST(StandIns, AnotherOperatorsJobIsReadyAndGivesItsQuotaBack) {
  const Simulated run(queueOfOneGpu() + foreignWorkload("low", 0, "0s") + foreignWorkload("high", 9, "1m"),
                      {"--until=3h"});
  EXPECT_EQ(admissionTimes(run), (Times{0, 60}));
}

TEST(StandIns, AJobThatIsNotExpandedIntoPodsDoesNotTimeOut) {
  const Simulated run(queueOfOneGpu() + R"(---
{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: torch, labels: {kueue.x-k8s.io/queue-name: team}},
  spec: {pytorchReplicaSpecs: {Master: {template: {spec: {containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}}}
)",
                      {"--until=3h"});
  EXPECT_EQ(admissionTimes(run), (Times{0}));
}

TEST(StandIns, AnEvictedPodStillCountsTowardsItsBudget) {
  const std::string input = gpuNode("n1", 2) + barePod("web-a", {.labels = "app: web"}) +
                            barePod("web-b", {.labels = "app: web"}) +
                            "---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, "
                            "spec: {maxUnavailable: 50%, selector: {matchLabels: {app: web}}}}\n" +
                            urgentPod(1, "10s", "") + barePod("later", {.arriveAt = "5m", .podSpec = "priority: 500"});
  const Simulated run(input);
  EXPECT_EQ(run.times("evict", "web-"), (Times{10}));
  EXPECT_EQ(run.count("Pending", "later"), 1);
}

TEST(StandIns, APodWithAnAbsentOwnerKeepsItsPlaceInLine) {
  const std::string owned = R"(---
{apiVersion: v1, kind: Pod, metadata: {name: first,
    ownerReferences: [{apiVersion: example.com/v1, kind: Training, name: absent, controller: true}]},
  spec: {priority: 5, containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]}}
)";
  const Simulated run(gpuNode("n1", 1) + barePod("early", {.runFor = "1s", .podSpec = "priority: 0"}) + owned);
  EXPECT_EQ(run.times("bind", "first"), (Times{0}));
  EXPECT_EQ(run.times("evict", ""), Times{});
}

}  // namespace
}  // namespace muster::test
