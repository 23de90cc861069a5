// A template is not the pod that the API server makes of it.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "support/live_cluster.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

std::string forecastJob(const std::string& name, const std::string& priority, const std::string& podSpec = "") {
  return QueuedJobText{.name = name,
                       .priority = priority,
                       .podAnnotations = "muster.dev/run-for: 1h",
                       .podSpec = "schedulerName: muster, " + podSpec}
      .text();
}

bool hasRunningPod(LiveCluster& cluster, const std::string& job) {
  return std::ranges::any_of(cluster.pods("job-name=" + job), [](const manifest::Value& pod) {
    return pod["status"]["phase"].text() == "Running" && pod["metadata"]["deletionTimestamp"].isNull();
  });
}

TEST(Forecasts, AJobWhosePodsTheServerRefusesEvictsNobodyUntilThatIsMended) {
  LiveCluster cluster({.fleet = {.nodeCount = 1}});
  cluster.apply(flavorAndClassesText() +
                clusterQueueText("team", 1, "preemption: {withinClusterQueue: LowerPriority}"));
  cluster.apply(forecastJob("victim", "low"));
  ASSERT_TRUE(cluster.eventually([&] { return hasRunningPod(cluster, "victim"); }));
  const auto enforce = [&](const std::string& level) {
    return cluster
        .kubectl({"label", "namespace", "default", "--overwrite", "pod-security.kubernetes.io/enforce=" + level})
        .exitCode;
  };
  ASSERT_EQ(enforce("baseline"), 0);
  cluster.apply(forecastJob("urgent", "high", "hostNetwork: true"));
  ASSERT_TRUE(cluster.eventually([&] {
    return cluster.kubectl({"get", "workloads", "--output=yaml"})
        .output.contains("the API server would refuse its pods");
  }));
  EXPECT_TRUE(hasRunningPod(cluster, "victim"));
  ASSERT_EQ(enforce("privileged"), 0);
  EXPECT_TRUE(cluster.eventually([&] { return hasRunningPod(cluster, "urgent"); }, kMinute));
}

TEST(Forecasts, AQueuedGpuJobRunsOnNodesWhoseTaintTheServerToleratesForIt) {
  LiveCluster cluster({.fleet = {.nodeCount = 1, .gpus = 8},
                       .apiServerArguments = {"--enable-admission-plugins=ExtendedResourceToleration"}});
  ASSERT_EQ(cluster.kubectl({"taint", "nodes", "--all", "nvidia.com/gpu=present:NoSchedule"}).exitCode, 0);
  cluster.apply(flavorAndClassesText() + kueueObjectText("LocalQueue", "team", "spec: {clusterQueue: team}") +
                kueueObjectText("ClusterQueue", "team", R"(spec: {namespaceSelector: {}, resourceGroups: [{
    coveredResources: [nvidia.com/gpu], flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]}]})"));
  cluster.apply(R"({apiVersion: batch/v1, kind: Job, metadata: {name: train, labels: {kueue.x-k8s.io/queue-name: team}},
    spec: {template: {metadata: {annotations: {muster.dev/run-for: 1h}}, spec: {schedulerName: muster, restartPolicy: Never,
      containers: [{name: main, image: work, resources: {limits: {nvidia.com/gpu: 8}}}]}}}})");
  EXPECT_TRUE(cluster.eventually([&] { return hasRunningPod(cluster, "train"); }));
}

}  // namespace
}  // namespace muster::test
