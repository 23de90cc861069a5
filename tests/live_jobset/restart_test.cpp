#include <gtest/gtest.h>

#include <map>

#include "base/files.h"
#include "dialect/core/fields.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::Value;

constexpr Duration kPatience = 90 * kSecond;
constexpr std::string_view kJobSetPath = "/apis/jobset.x-k8s.io/v1alpha2/namespaces/default/jobsets/train";

// The pods leave a dead node at once, where by default they would stay for five minutes.
constexpr std::string_view kTwoSlices = R"(
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: gpu}, spec: {nodeLabels: {muster.dev/node-pool: default}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: team}
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: team, namespace: default}, spec: {clusterQueue: team}}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
  namespace: default
  labels: {kueue.x-k8s.io/queue-name: team}
  annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: muster.dev/rack}
spec:
  ttlSecondsAfterFinished: 3600
  failurePolicy: {maxRestarts: 1}
  replicatedJobs:
    - name: slice
      replicas: 2
      template:
        spec:
          parallelism: 2
          completions: 2
          backoffLimit: 0
          template:
            metadata: {annotations: {muster.dev/run-for: 1h}}
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: 0
              tolerations:
                - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
                - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
              containers: [{name: main, image: work, resources: {limits: {nvidia.com/gpu: 4}}}]
)";

bool hasTrueCondition(const Value& object, std::string_view type) {
  return dialect::findCondition(object["status"]["conditions"], type)["status"].text() == "True";
}

// By host name, the node of each running pod of that attempt.
std::map<std::string, std::string> placement(LiveCluster& cluster, int attempt) {
  std::map<std::string, std::string> nodes;
  for (const Value& pod : cluster.pods("jobset.sigs.k8s.io/restart-attempt=" + std::to_string(attempt))) {
    if (pod["status"]["phase"].text() != "Running") continue;
    const Value& spec = pod["spec"];
    nodes[std::string(spec["hostname"].text()).append(".").append(spec["subdomain"].text())] = spec["nodeName"].text();
  }
  return nodes;
}

void expectARackForEachSlice(LiveCluster& cluster, const std::map<std::string, std::string>& nodes) {
  const auto rackOf = [&](const std::string& host) {
    const Value node = cluster.client().get(kube::resources::nodes().path("", nodes.at(host + ".train")));
    return std::string(node["metadata"]["labels"]["muster.dev/rack"].text());
  };
  EXPECT_EQ(rackOf("train-slice-0-0"), rackOf("train-slice-0-1"));
  EXPECT_EQ(rackOf("train-slice-1-0"), rackOf("train-slice-1-1"));
  EXPECT_NE(rackOf("train-slice-0-0"), rackOf("train-slice-1-0"));
}

void restartAfterANodeFails(std::vector<Value> definitions) {
  LiveCluster cluster({.fleet = {.nodeCount = 6, .gpus = 4, .nodesPerRack = 2}, .definitions = std::move(definitions)});
  const auto jobSet = [&] { return cluster.client().get(std::string(kJobSetPath)); };
  const auto workload = [&] {
    return cluster.client().list("/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads").at(0);
  };
  cluster.apply(kTwoSlices);
  ASSERT_TRUE(cluster.eventually([&] { return placement(cluster, 0).size() == 4; }, kPatience));
  const auto first = placement(cluster, 0);
  expectARackForEachSlice(cluster, first);
  EXPECT_EQ(cluster.client().get("/api/v1/namespaces/default/services/train")["spec"]["clusterIP"].text(), "None");
  EXPECT_EQ(cluster.pods().at(0)["spec"]["nodeSelector"]["muster.dev/node-pool"].text(), "default");
  const Value admitted = dialect::findCondition(workload()["status"]["conditions"], "Admitted");
  EXPECT_EQ(admitted["status"].text(), "True");

  const std::string dead = first.at("train-slice-1-0.train");
  ASSERT_EQ(cluster.muster({"fleet", "fail", dead}).exitCode, 0);
  std::map<std::string, std::string> second;
  const auto hasMoved = [&] {
    second = placement(cluster, 0);
    return second.size() == 4 && second.at("train-slice-1-0.train") != dead;
  };
  ASSERT_TRUE(cluster.eventually(hasMoved, kPatience));
  expectARackForEachSlice(cluster, second);
  for (const auto& [host, node] : second) EXPECT_NE(node, dead) << host;
  EXPECT_EQ(cluster.pods().size(), 4);
  EXPECT_EQ(jobSet()["status"]["restarts"].integer(), 0);

  // The job's own failure does spend a restart.
  const auto crash = [&] {
    const std::string pod(cluster.pods("jobset.sigs.k8s.io/job-index=0").at(0)["metadata"]["name"].text());
    return cluster.kubectl({"annotate", "pod", pod, "muster.dev/fail-after=0s"}).exitCode;
  };
  ASSERT_EQ(crash(), 0);
  ASSERT_TRUE(cluster.eventually([&] { return placement(cluster, 1).size() == 4; }, kPatience));
  expectARackForEachSlice(cluster, placement(cluster, 1));
  EXPECT_EQ(jobSet()["status"]["restarts"].integer(), 1);
  EXPECT_TRUE(cluster.eventually([&] { return !hasTrueCondition(jobSet(), "RestartingJobSet"); }, kPatience));
  // It kept its admission throughout.
  EXPECT_EQ(dialect::findCondition(workload()["status"]["conditions"], "Admitted"), admitted);

  // The second failure is one too many.
  ASSERT_EQ(crash(), 0);
  ASSERT_TRUE(cluster.eventually([&] { return hasTrueCondition(workload(), "Finished"); }, kPatience));
  EXPECT_EQ(dialect::findCondition(jobSet()["status"]["conditions"], "Failed")["reason"].text(), "ReachedMaxRestarts");
  EXPECT_TRUE(cluster.eventually([&] { return placement(cluster, 1).empty(); }, kPatience));
  EXPECT_FALSE(readFile(cluster.processes().logPath("scheduler")).contains("forbidden"));
}

TEST(LiveJobSet, TwoSlicesRestartWholeAfterANodeFails) { restartAfterANodeFails({}); }

TEST(LiveJobSet, TheSameHoldsUnderTheUpstreamDefinitions) {
  std::vector<Value> definitions = upstreamDefinitions();
  if (definitions.empty()) GTEST_SKIP() << "no shared material beside the repository";
  restartAfterANodeFails(std::move(definitions));
}

}  // namespace
}  // namespace muster::test
