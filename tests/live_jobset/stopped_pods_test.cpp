#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::Value;

constexpr std::string_view kOneQueue = R"(
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: all}
spec:
  namespaceSelector: {}
  resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 99}]}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: q}, spec: {clusterQueue: all}})";

// Its policy fails it for the exit code of a pod that is stopped, unless `firstRule` spares that pod.
std::string touchyJobSpec(std::string_view firstRule) {
  return fmt::format(R"({{completionMode: Indexed, parallelism: 2, completions: 2, backoffLimit: 0,
      podFailurePolicy: {{rules: [{}{{action: FailJob, onExitCodes: {{operator: NotIn, values: [42]}}}}]}},
      template: {{metadata: {{labels: {{app: touchy}}, annotations: {{muster.dev/run-for: 1h}}}},
                 spec: {{schedulerName: muster, restartPolicy: Never,
                        containers: [{{name: c, image: i, resources: {{limits: {{nvidia.com/gpu: 1}}}}}}]}}}}}})",
                     firstRule);
}

TEST(LiveStoppedPods, FailNoJobWhateverItsPolicyMakesOfTheirExitCodes) {
  LiveCluster cluster({.fleet = {.nodeCount = 2, .gpus = 16}});
  cluster.apply(kOneQueue);
  const auto cordon = [&](const char* verb) { return cluster.kubectl({verb, "kwok-node-1"}).exitCode; };
  ASSERT_EQ(cordon("cordon"), 0);
  for (const bool queued : {false, true}) {
    const auto metadata = [&](std::string_view ending) {
      return fmt::format("{{name: {}{}, labels: {{{}}}}}", queued ? "queued" : "plain", ending,
                         queued ? "kueue.x-k8s.io/queue-name: q" : "");
    };
    cluster.apply(fmt::format(
        "{{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {}, spec: {{suspend: {}, failurePolicy: "
        "{{maxRestarts: 3, rules: [{{name: fatal, action: FailJobSet, onJobFailureReasons: [PodFailurePolicy]}}]}}, "
        "replicatedJobs: [{{name: w, template: {{spec: {}}}}}]}}}}",
        metadata(""), queued, touchyJobSpec("")));
    for (const std::string rule : {"", "{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}, "}) {
      cluster.apply(fmt::format("{{apiVersion: batch/v1, kind: Job, metadata: {}, spec: {{suspend: {}, {}}}",
                                metadata(rule.empty() ? "-touchy" : "-sparing"), queued,
                                touchyJobSpec(rule).substr(1)));
    }
  }
  const auto allAre = [&](const std::function<bool(const Value&)>& isSo) {
    return cluster.eventually([&] { return std::ranges::count_if(cluster.pods("app=touchy"), isSo) == 12; }, kMinute);
  };
  ASSERT_TRUE(allAre([](const Value& pod) { return pod["status"]["phase"] == "Running"; }));
  ASSERT_EQ(cordon("uncordon"), 0);

  // From here on the test is the kubelet. A real one takes a moment to end a pod, and shows it for a while after that.
  cluster.processes().stopProcess("fleet-kwok-0");
  const std::vector<Value> stopped = cluster.pods("app=touchy");
  const auto pathOf = [](const Value& pod, std::string_view part) {
    return kube::resources::pods().path("default", pod["metadata"]["name"].text(), part);
  };
  cluster.muster({"drain", "kwok-node-0", "--timeout", "1ms"});
  ASSERT_TRUE(allAre([](const Value& pod) { return !pod["metadata"]["deletionTimestamp"].isNull(); }));
  cluster.loop().runFor(kSecond);
  const Value exited = manifest::parseYaml(
      "status: {phase: Failed, containerStatuses: [{name: c, image: i, state: {terminated: {exitCode: 1}}}]}");
  for (const Value& pod : stopped) cluster.client().call(kube::Request::patch(pathOf(pod, "status"), exited)).check();
  // The Job controller looks at changed pods once a second.
  cluster.loop().runFor(3 * kSecond);
  for (const Value& pod : stopped) cluster.client().remove(pathOf(pod, ""), Value::object({{"gracePeriodSeconds", 0}}));

  EXPECT_TRUE(allAre([](const Value& pod) { return pod["spec"]["nodeName"] == "kwok-node-1"; }))
      << cluster.kubectl({"get", "jobsets,jobs,pods"}).output;
  for (const Value& set : cluster.client().list("/apis/jobset.x-k8s.io/v1alpha2/jobsets"))
    EXPECT_EQ(set["status"]["restarts"].integer(), 0) << manifest::toJson(set["status"]);
}

}  // namespace
}  // namespace muster::test
