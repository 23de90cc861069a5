// What the API server adds to a pod or refuses, and what that means for a queued job.
#include "sim/run.h"

namespace muster::test {
namespace {

std::string gpuQuota(int gpus) {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: cap}}, "
      "spec: {{hard: {{requests.nvidia.com/gpu: {}}}}}}}\n",
      gpus);
}

std::string queuedJob(const std::string& name, const std::string& spec, const Shape& shape,
                      const std::string& kind = "Job") {
  std::string text = workload(kind, name, spec, shape);
  return text.insert(text.find("metadata: {") + 11, "labels: {kueue.x-k8s.io/queue-name: team}, ");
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
  const Simulated run(gpuNode("n1", 8) + gpuQuota(2) +
                      workload("Job", "j", "parallelism: 3, completions: 3", {.runFor = "1m"}));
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
  const Simulated run(
      node + queueOfGpus(8) + queuedJob("j", "", {}) +
          "---\n{apiVersion: v1, kind: Pod, metadata: {name: cpu-only}, spec: {containers: [{name: c}]}}",
      {"--until", "1m"});
  EXPECT_EQ(run.times("bind", "j-"), Times{0});
  EXPECT_EQ(run.count("Pending", "cpu-only"), 1);
}

TEST(Timeouts, ALaterStageOfAJobSetIsNotLate) {
  const std::string stages = "replicatedJobs: [{name: a, template: {spec: {" + podTemplate({.runFor = "2h"}) +
                             "}}}, {name: b, dependsOn: [{name: a, status: Complete}], template: {spec: {" +
                             podTemplate({.runFor = "1m"}) + "}}}]";
  const Simulated run(gpuNode("n1", 8) + queueOfGpus(8) + queuedJob("job", stages, {}, "JobSet"), {"--until", "5h"});
  EXPECT_EQ(run.times("bind", "job-"), (Times{0, 7200}));
}

TEST(Topology, AResourceOfAFlavorWithoutOneDoesNotKeepAJobOut) {
  const std::string queue = R"(---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: hall}, spec: {levels: [{nodeLabel: rack}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: gpus}, spec: {topologyName: hall, nodeLabels: {rack: a}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: budget}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: team}, spec: {namespaceSelector: {}, resourceGroups: [
  {coveredResources: [nvidia.com/gpu], flavors: [{name: gpus, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]},
  {coveredResources: [example.com/credits], flavors: [{name: budget, resources: [{name: example.com/credits, nominalQuota: 1}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: team}, spec: {clusterQueue: team}}
)";
  const ScratchFolder scratch;
  const std::string config =
      scratch.write("config.yaml", R"({apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration,
    resources: {transformations: [{input: nvidia.com/gpu, strategy: Retain, outputs: {example.com/credits: 1}}]}})");
  const Shape shape{.runFor = "1m", .annotations = "kueue.x-k8s.io/podset-required-topology: rack"};
  const Simulated run(gpuNode("n1", 8, "rack: a") + queue + queuedJob("j1", "", shape) + queuedJob("j2", "", shape),
                      {"--config", config});
  EXPECT_EQ(run.times("bind", "j"), (Times{0, 60}));
}

}  // namespace
}  // namespace muster::test
