// Cluster Autoscaler and Karpenter, each with its provider of fake nodes. A node has 8 GPUs, and there is none at
// first.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "live_neighbours/neighbour.h"

namespace muster::test {
namespace {

void startClusterAutoscaler(LiveCluster& cluster) {
  cluster.apply(R"(
apiVersion: v1
kind: ConfigMap
metadata: {name: kwok-provider-config, namespace: default}
data:
  config: |
    {apiVersion: v1alpha1, readNodesFrom: configmap, nodegroups: {fromNodeLabelKey: pool}, nodes: {skipTaint: true},
     configmap: {name: kwok-provider-templates}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kwok-provider-templates, namespace: default}
data:
  templates: |
    apiVersion: v1
    kind: List
    items:
      - apiVersion: v1
        kind: Node
        metadata:
          name: gpus
          labels: {pool: gpus, kubernetes.io/os: linux}
          annotations: {cluster-autoscaler.kwok.nodegroup/max-count: "20"}
        status:
          capacity: &room {cpu: "16", memory: 64Gi, pods: "110", nvidia.com/gpu: "8"}
          allocatable: *room
          conditions: [{type: Ready, status: "True"}])");
  startNeighbour(cluster,
                 {"cluster-autoscaler", "--cloud-provider=kwok", "--kubeconfig=" + cluster.kubeconfig(),
                  "--leader-elect=false", "--scan-interval=1s", "--scale-down-unneeded-time=10s",
                  "--scale-down-delay-after-add=10s", "--unremovable-node-recheck-timeout=1s"},
                 {"KWOK_PROVIDER_MODE=local", "POD_NAMESPACE=default"});
}

void startKarpenter(LiveCluster& cluster, const ScratchFolder& scratch) {
  const std::string types = scratch.write("types.json", R"([{"name": "gpus", "architecture": "amd64",
    "operatingSystems": ["linux"], "resources": {"cpu": "16", "memory": "64Gi", "pods": "110", "nvidia.com/gpu": "8"},
    "offerings": [{"Price": 1, "Available": true, "Requirements": [
      {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
      {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a"]}]}]}])");
  cluster.apply(R"(
{apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass, metadata: {name: default}}
---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: gpus}, spec: {
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 10s, budgets: [{nodes: 100%}]},
  template: {spec: {requirements: [], nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}}}}})");
  startNeighbour(cluster,
                 {"karpenter", "-instance-types-file-path", types, "-leader-election-namespace", "kube-system"});
}

class Autoscalers : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const std::string program = GetParam();
    if (const std::string why = prepareFor(program); !why.empty()) GTEST_SKIP() << why;
    cluster_ = std::make_unique<LiveCluster>(clusterFor(program, 0));
    if (program == "karpenter") {
      startKarpenter(*cluster_, scratch_);
    } else {
      startClusterAutoscaler(*cluster_);
    }
  }

  void TearDown() override {
    if (!HasFailure() || cluster_ == nullptr) return;
    fmt::print(stderr, "{}\n{}\n", cluster_->kubectl({"get", "nodes,pods,workloads", "--all-namespaces"}).output,
               cluster_->kubectl({"get", "events"}).output);
  }

  static std::string jobSpec(std::string_view of, int pods, const std::string& podMembers = "") {
    return fmt::format(R"({{completionMode: Indexed, parallelism: {0}, completions: {0}, template: {{
      metadata: {{labels: {{of: {1}}}, annotations: {{muster.dev/run-for: 1h}}}}, spec: {{{2}}}}}}})",
                       pods, of, podSpecText(8, "main", "restartPolicy: Never, " + podMembers));
  }

  void submitJob(std::string_view name, int pods, std::string_view labels = "") {
    cluster_->apply(fmt::format("{{apiVersion: batch/v1, kind: Job, metadata: {{name: {}, labels: {{{}}}}}, spec: {}}}",
                                name, labels, jobSpec(name, pods)));
  }

  // One pod, and then three.
  void submitOrderedJobSet(std::string_view status, std::string_view labels, const std::string& firstPod = "") {
    cluster_->apply(fmt::format(R"({{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet,
      metadata: {{name: ordered, labels: {{{}}}}}, spec: {{replicatedJobs: [{{name: first, template: {{spec: {}}}}},
        {{name: then, dependsOn: [{{name: first, status: {}}}], template: {{spec: {}}}}}]}}}})",
                                labels, jobSpec("first", 1, firstPod), status, jobSpec("then", 3)));
  }

  bool comesToRun(const std::string& of, int pods) {
    return cluster_->eventually([&] { return std::ranges::count_if(cluster_->pods("of=" + of), isRunning) == pods; },
                                90 * kSecond);
  }
  std::vector<std::string> nodes() {
    std::vector<std::string> names;
    for (const auto& node : cluster_->client().list("/api/v1/nodes"))
      names.emplace_back(node["metadata"]["name"].text());
    return names;
  }

  static constexpr const char* kInQueue = "kueue.x-k8s.io/queue-name: team";
  ScratchFolder scratch_;
  std::unique_ptr<LiveCluster> cluster_;
};

TEST_P(Autoscalers, AGangGrowsThePoolFromZeroAndAQueuedOneFromPartFull) {
  submitJob("gang", 3);
  ASSERT_TRUE(comesToRun("gang", 3));
  EXPECT_EQ(nodes().size(), 3);
  cluster_->apply(gpuQueueText(64));
  // Two of its five pods would fit on the nodes that this leaves.
  submitJob("queued", 5, kInQueue);
  submitJob("small", 1);
  cluster_->kubectl({"delete", "job", "gang"});
  ASSERT_TRUE(comesToRun("queued", 5));
  ASSERT_TRUE(comesToRun("small", 1));
  EXPECT_TRUE(cluster_->eventually([&] { return nodes().size() == 6; }, 90 * kSecond)) << nodes().size();
  EXPECT_TRUE(cluster_->eventually([&] { return cluster_->pods("", "kube-system").empty(); }));
}

TEST_P(Autoscalers, AnOrderedJobSetGrowsThePoolForPodsThatDoNotExistYet) {
  submitOrderedJobSet("Ready", "");
  ASSERT_TRUE(comesToRun("then", 3));
  EXPECT_EQ(nodes().size(), 4);
}

TEST_P(Autoscalers, AStageThatWaitsForAnotherToCompleteBuysItsNodesThen) {
  cluster_->apply(gpuQueueText(64));
  submitOrderedJobSet("Complete", kInQueue);
  ASSERT_TRUE(comesToRun("first", 1));
  EXPECT_EQ(nodes().size(), 1);
  cluster_->kubectl({"annotate", "pods", "--all", "--overwrite", "muster.dev/run-for=0s"});
  ASSERT_TRUE(comesToRun("then", 3));
  EXPECT_EQ(nodes().size(), 3);
}

TEST_P(Autoscalers, RoomHeldForPodsToComeIsNotScaledAway) {
  cluster_->apply(gpuQueueText(64));
  submitOrderedJobSet("Ready", kInQueue, "readinessGates: [{conditionType: example.com/warm}]");
  ASSERT_TRUE(comesToRun("first", 1));
  const std::vector<std::string> grown = nodes();
  ASSERT_EQ(grown.size(), 4);
  // An empty node goes after ten seconds, and Karpenter checks again for fifteen.
  EXPECT_FALSE(cluster_->eventually([&] { return nodes() != grown; }, kMinute));
  cluster_->kubectl({"patch", "pod", std::string(cluster_->pods("of=first")[0]["metadata"]["name"].text()),
                     "--subresource=status",
                     R"(--patch={"status": {"conditions": [{"type": "example.com/warm", "status": "True"}]}})"});
  ASSERT_TRUE(comesToRun("then", 3));
  EXPECT_EQ(nodes(), grown);
  cluster_->kubectl({"delete", "jobset", "ordered"});
  EXPECT_TRUE(cluster_->eventually([&] { return nodes().empty(); }, 2 * kMinute));
}

TEST_P(Autoscalers, AJobOverItsQueuesLimitBuysNoNode) {
  cluster_->apply(gpuQueueText(16));
  cluster_->apply(R"({apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: capped}, spec: {resources: {
    gpu: {quota: 16, limit: 16}, cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}}}})");
  submitJob("over-kueue", 3, kInQueue);
  submitJob("over-kai", 3, "kai.scheduler/queue: capped");
  ASSERT_TRUE(cluster_->eventually([&] { return cluster_->pods("of=over-kai").size() == 3; }));
  // This one shows that the autoscaler is at work.
  submitJob("allowed", 1);
  ASSERT_TRUE(comesToRun("allowed", 1));
  EXPECT_FALSE(cluster_->eventually([&] { return nodes().size() != 1; }, 20 * kSecond));
}

INSTANTIATE_TEST_SUITE_P(Real, Autoscalers, testing::Values("cluster-autoscaler", "karpenter"),
                         [](const auto& each) { return each.index == 0 ? "ClusterAutoscaler" : "Karpenter"; });

}  // namespace
}  // namespace muster::test
