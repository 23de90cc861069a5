// Services, TrainJobs and elastic jobs in a ClusterQueue.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "manifest/json.h"
#include "sim/run.h"

namespace muster::test {
namespace {

constexpr const char* kElastic = "kueue.x-k8s.io/elastic-job: 'true'";

// Two queues that lend to each other, on nodes of one GPU. A rack has four nodes.
std::string twoTeams(int nodes, int first, int second) {
  std::string text = R"(---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: racks}, spec: {levels: [{nodeLabel: rack}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any},
 spec: {nodeLabels: {pool: gpu}, topologyName: racks}}
)";
  for (int node = 0; node < nodes; ++node)
    text += gpuNode(fmt::format("n{}", node), 1, fmt::format("pool: gpu, rack: r{}", node / 4));
  for (const auto& [name, quota] : {std::pair("first", first), std::pair("second", second)}) {
    text += fmt::format(R"(---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {{name: {0}}}, spec: {{namespaceSelector: {{}},
  cohortName: lab, preemption: {{reclaimWithinCohort: Any}}, resourceGroups: [{{coveredResources: [nvidia.com/gpu],
  flavors: [{{name: any, resources: [{{name: nvidia.com/gpu, nominalQuota: {1}}}]}}]}}]}}}}
---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {{name: {0}}}, spec: {{clusterQueue: {0}}}}}
)",
                        name, quota);
  }
  return text;
}

struct QueuedText {
  std::string type = "apiVersion: batch/v1, kind: Job";
  std::string name = "work";
  std::string queue = "first";
  std::string at = "0s";
  std::string annotations = "note: none";

  std::string with(const std::string& spec) const {
    return fmt::format(
        "---\n{{{}, metadata: {{name: {}, labels: {{kueue.x-k8s.io/queue-name: {}}}, "
        "annotations: {{muster.dev/arrive-at: {}, {}}}}}, spec: {{{}}}}}\n",
        type, name, queue, at, annotations, spec);
  }
};

std::string oneGpuPods(const std::string& annotations = "") {
  return fmt::format(
      "{{metadata: {{annotations: {{{}}}}}, spec: {{containers: [{{name: node, image: work, "
      "resources: {{limits: {{nvidia.com/gpu: 1}}}}}}]}}}}",
      annotations);
}

std::string elasticJob(int pods, const std::string& at, const std::string& podAnnotations = "") {
  return QueuedText{.at = at, .annotations = kElastic}.with(fmt::format(
      "parallelism: {}, completions: 99, completionMode: Indexed, template: {}", pods, oneGpuPods(podAnnotations)));
}

std::string ownersJob(int pods, const std::string& at, const std::string& runFor = "9h") {
  return QueuedText{.name = "owner", .queue = "second", .at = at}.with(fmt::format(
      "parallelism: {0}, completions: {0}, template: {1}", pods, oneGpuPods("muster.dev/run-for: " + runFor)));
}

std::string replicasOf(const std::string& kind, int pods, const std::string& at = "0s") {
  return QueuedText{.type = "apiVersion: apps/v1, kind: " + kind, .at = at}.with(
      fmt::format("replicas: {}, template: {}", pods, oneGpuPods()));
}

Simulated anHourOf(const std::string& input) { return Simulated(input, {"--until", "1h"}); }

TEST(ElasticJobs, GrowAsFarAsTheQuotaGoesAndRestartNothing) {
  const Simulated run = anHourOf(twoTeams(8, 5, 0) + elasticJob(2, "0s") + elasticJob(8, "5m"));
  EXPECT_EQ(run.times("bind", "work"), (Times{0, 0, 300, 300, 300}));
  EXPECT_EQ(run.times("evict", "work"), Times());
}

TEST(ElasticJobs, GiveQuotaBackWhenTheyShrink) {
  const Simulated run = anHourOf(twoTeams(8, 4, 0) + elasticJob(4, "0s") + ownersJob(3, "1m") + elasticJob(1, "5m"));
  EXPECT_EQ(run.times("bind", "owner"), Times(3, 300));
  EXPECT_EQ(run.count("Running", "work"), 1);
}

TEST(ElasticJobs, GrowOnlyWithinTheirRack) {
  const std::string rack = "kueue.x-k8s.io/podset-required-topology: rack";
  const Simulated run = anHourOf(twoTeams(8, 8, 0) + elasticJob(2, "0s", rack) + elasticJob(6, "5m", rack));
  EXPECT_EQ(run.count("Running", "work"), 4);
  EXPECT_EQ(run.times("evict", "work"), Times());
}

TEST(ElasticJobs, GiveUpPodsUnderReclaimAndGetThemBack) {
  const Simulated run = anHourOf(twoTeams(6, 2, 4) + elasticJob(6, "0s") + ownersJob(2, "5m", "10m"));
  EXPECT_EQ(run.times("evict", "work").size(), 2);
  EXPECT_EQ(run.count("Succeeded", "owner"), 2);
  EXPECT_EQ(run.count("Running", "work"), 6);
}

TEST(ElasticJobs, SayWhyAPodThatTheyAddedWaits) {
  const Simulated run = anHourOf(twoTeams(8, 2, 0) + elasticJob(2, "0s") + elasticJob(3, "5m"));
  EXPECT_HAS(manifest::toJson(run.json["pods"]), "insufficient unused quota for nvidia.com/gpu");
}

TEST(ElasticJobs, ThatHaveGrownHaveTheirEvictionOnRecord) {
  const std::string input = twoTeams(4, 0, 4) + elasticJob(2, "0s") + elasticJob(3, "5m") + ownersJob(4, "10m") +
                            barePod("late", {.gpus = 0, .arriveAt = "20m"});
  const RunResult answer = runMuster({"explain", "job/work", "-f", "-"}, input);
  EXPECT_HAS(answer.output.substr(answer.output.find("Recent attempts")), "Preempted to accommodate");
}

TEST(ElasticJobs, ReserveNothingThatOnlyTheirOwnEndWouldFree) {
  const auto ofPairs = [](int pods, const std::string& at) {
    return QueuedText{.queue = "team", .at = at, .annotations = kElastic}.with(
        fmt::format("parallelism: {}, completions: 99, {}", pods, podTemplate({.gpus = 2})));
  };
  const std::string small = barePod("small", {.arriveAt = "50m", .labels = "kueue.x-k8s.io/queue-name: team"});
  // The first lacks quota for a third pod, and the second lacks room.
  for (const auto& [gpus, quota] : {std::pair(8, 5), std::pair(5, 8)}) {
    const Simulated run =
        anHourOf(gpuNode("n1", gpus) + queueOfGpus(quota) + ofPairs(2, "0s") + ofPairs(3, "5m") + small);
    EXPECT_EQ(run.times("bind", "work"), (Times{0, 0}));
    EXPECT_EQ(run.times("bind", "small"), Times{3000}) << gpus << " GPUs";
  }
}

TEST(ElasticJobs, RayClustersAndServicesGrowWithinTheirQuota) {
  for (const std::string kind : {"RayCluster", "RayService"}) {
    const auto rayWith = [&](int workers, const std::string& at) {
      const std::string cluster = fmt::format(
          "headGroupSpec: {{template: {0}}}, workerGroupSpecs: [{{groupName: g, replicas: {1}, template: {0}}}]",
          oneGpuPods(), workers);
      return QueuedText{.type = "apiVersion: ray.io/v1, kind: " + kind, .at = at, .annotations = kElastic}.with(
          kind == "RayService" ? "rayClusterConfig: {" + cluster + "}" : cluster);
    };
    const Simulated run = anHourOf(twoTeams(8, 4, 0) + rayWith(1, "0s") + rayWith(6, "5m"));
    EXPECT_EQ(run.times("bind", "work"), (Times{0, 0, 300, 300})) << kind;
    EXPECT_EQ(run.times("evict", "work"), Times()) << kind;
  }
}

TEST(Services, RunNoMoreReplicasThanTheQuotaHolds) {
  for (const char* kind : {"Deployment", "StatefulSet"}) {
    const Simulated run = anHourOf(twoTeams(8, 4, 0) + replicasOf(kind, 2) + replicasOf(kind, 6, "5m"));
    EXPECT_EQ(run.times("bind", "work"), (Times{0, 0, 300, 300})) << kind;
  }
}

TEST(Services, GiveUpReplicasUnderReclaimAndGetThemBack) {
  for (const char* kind : {"Deployment", "StatefulSet"}) {
    const Simulated run = anHourOf(twoTeams(6, 2, 4) + replicasOf(kind, 6) + ownersJob(2, "5m", "10m"));
    EXPECT_EQ(run.times("evict", "work").size(), 2) << kind;
    EXPECT_EQ(run.count("Succeeded", "owner"), 2) << kind;
    EXPECT_EQ(run.count("Running", "work"), 6) << kind;
  }
}

TEST(Services, AStatefulSetThatHasGrownGivesUpItsHighestOrdinals) {
  const Simulated run = anHourOf(twoTeams(8, 2, 4) + replicasOf("StatefulSet", 3) + replicasOf("StatefulSet", 6, "1m") +
                                 ownersJob(2, "5m"));
  for (int ordinal = 0; ordinal < 6; ++ordinal)
    EXPECT_EQ(run.times("evict", fmt::format("work-{}", ordinal)).size(), ordinal < 4 ? 0 : 1) << ordinal;
}

TEST(Services, AStatefulSetGrowsOnlyWithinItsRack) {
  const auto replicas = [](int pods, const std::string& at) {
    return QueuedText{.type = "apiVersion: apps/v1, kind: StatefulSet", .at = at}.with(
        fmt::format("replicas: {}, template: {}", pods, oneGpuPods("kueue.x-k8s.io/podset-required-topology: rack")));
  };
  EXPECT_EQ(anHourOf(twoTeams(8, 8, 0) + replicas(2, "0s") + replicas(7, "5m")).count("Running", "work"), 4);
}

TEST(Services, AStatefulSetOfNoReplicasHoldsNoQuota) {
  const Simulated run = anHourOf(twoTeams(8, 4, 0) + replicasOf("StatefulSet", 4) + replicasOf("StatefulSet", 0, "5m") +
                                 ownersJob(4, "1m", "10m") + replicasOf("StatefulSet", 3, "30m"));
  EXPECT_EQ(run.times("bind", "owner"), Times(4, 300));
  EXPECT_EQ(run.count("Running", "work"), 3);
}

TEST(Services, AStatefulSetKeepsAWorkloadThatKueueNamedWithoutItsUid) {
  const std::string set =
      QueuedText{.type = "apiVersion: apps/v1, kind: StatefulSet"}.with("replicas: 2, template: " + oneGpuPods());
  const std::string workload = fmt::format(R"(---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, metadata: {{name: statefulset-work-4be6d,
  annotations: {{kueue.x-k8s.io/is-group-workload: 'true'}},
  ownerReferences: [{{apiVersion: apps/v1, kind: StatefulSet, name: work, uid: u1}}]}},
 spec: {{queueName: first, podSets: [{{name: main, count: 2, template: {}}}]}}}}
)",
                                           oneGpuPods());
  const Simulated run = anHourOf(twoTeams(8, 4, 0) + workload + set + ownersJob(2, "5m"));
  EXPECT_EQ(run.count("Running", "work"), 2);
  EXPECT_EQ(run.times("bind", "owner"), Times(2, 300));
}

TEST(Services, ALeaderWorkerSetLosesWholeGroups) {
  const std::string groups = QueuedText{.type = "apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet"}.with(
      "replicas: 3, leaderWorkerTemplate: {size: 3, workerTemplate: " + oneGpuPods() + "}");
  const Simulated run = anHourOf(twoTeams(8, 4, 3) + groups + ownersJob(3, "5m"));
  EXPECT_EQ(run.times("bind", "work"), Times(6, 0));
  EXPECT_EQ(run.count("Running", "work"), 3);
  EXPECT_EQ(run.count("Running", "owner"), 3);
}

TEST(TrainJobs, TakeTurnsAtTheSizeThatTheyGiveTheirRuntime) {
  std::string input = twoTeams(8, 4, 0) + fmt::format(R"(---
{{apiVersion: trainer.kubeflow.org/v1alpha1, kind: ClusterTrainingRuntime, metadata: {{name: torch}}, spec: {{template: {{
  spec: {{replicatedJobs: [{{name: node, template: {{
    metadata: {{labels: {{trainer.kubeflow.org/trainjob-ancestor-step: trainer}}}}, spec: {{template: {}}}}}}}]}}}}}}}}
)",
                                                      oneGpuPods("muster.dev/run-for: 10m"));
  for (const char* name : {"one", "two"}) {
    input += QueuedText{.type = "apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob", .name = name}.with(
        "runtimeRef: {name: torch}, trainer: {numNodes: 3}");
  }
  const Simulated run = anHourOf(input);
  EXPECT_EQ(run.times("bind", "one"), Times(3, 0));
  EXPECT_EQ(run.times("bind", "two"), Times(3, 600));
}

}  // namespace
}  // namespace muster::test
