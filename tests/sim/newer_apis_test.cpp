// The newer features of device claims, claims in a ClusterQueue, and Kubernetes' own PodGroups.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>

#include "sim/run.h"
#include "support/paths.h"

namespace muster::test {
namespace {

std::string resourceApiText(std::string_view kind, std::string_view name, std::string_view spec) {
  return fmt::format("---\n{{apiVersion: resource.k8s.io/v1, kind: {}, metadata: {{name: {}}}, spec: {{{}}}}}\n", kind,
                     name, spec);
}

// One node, whose GPUs the slice lists, and the template `gpu` that claims one.
std::string claimableGpus(const std::string& slice, const std::string& request = "count: 1") {
  return gpuNode("n1", 0) + resourceApiText("DeviceClass", "gpu.nvidia.com", "extendedResourceName: nvidia.com/gpu") +
         resourceApiText(
             "ResourceSlice", "s",
             "driver: gpu.nvidia.com, nodeName: n1, pool: {name: n1, generation: 1, resourceSliceCount: 1}, " + slice) +
         resourceApiText(
             "ResourceClaimTemplate", "gpu",
             "spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com, " + request + "}}]}}");
}

constexpr const char* kClaimsAGpu = "resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]";

int claimantsRunning(std::string input) {
  for (const char* name : {"p1", "p2", "p3", "p4"}) input += barePod(name, {.gpus = 0, .podSpec = kClaimsAGpu});
  return Simulated(input, {"--until", "1m"}).count("Running");
}

TEST(NewerDevices, ATaintedOneGoesOnlyToARequestThatToleratesIt) {
  const std::string slice = "devices: [{name: a}, {name: b}, {name: c, taints: [{key: hot, effect: NoSchedule}]}]";
  const std::string rule =
      resourceApiText("DeviceTaintRule", "r", "deviceSelector: {device: b}, taint: {key: broken, effect: NoSchedule}");
  EXPECT_EQ(claimantsRunning(claimableGpus(slice) + rule), 1);
  EXPECT_EQ(claimantsRunning(claimableGpus(slice, "tolerations: [{key: hot, operator: Exists}]") + rule), 2);
}

TEST(NewerDevices, PartitionsTakeNoMoreThanTheirCounter) {
  std::string slice = "sharedCounters: [{name: g, counters: {memory: {value: 80Gi}}}], devices: [";
  for (const char* name : {"a", "b", "c"})
    slice += fmt::format("{{name: {}, consumesCounters: [{{counterSet: g, counters: {{memory: {{value: 40Gi}}}}}}]}}, ",
                         name);
  EXPECT_EQ(claimantsRunning(claimableGpus(slice + "]")), 2);
}

TEST(NewerDevices, ASharedOneGivesNoMoreThanItsCapacity) {
  EXPECT_EQ(claimantsRunning(
                claimableGpus("devices: [{name: a, allowMultipleAllocations: true, capacity: {memory: {value: 10Gi}}}]",
                              "capacity: {requests: {memory: 3Gi}}")),
            3);
}

TEST(NewerDevices, ADistinctAttributeNeedsDevicesThatDifferInIt) {
  const auto running = [](std::string_view secondPort) {
    std::string input = claimableGpus(
        fmt::format(
            "devices: [{{name: a, attributes: {{port: {{int: 0}}}}}}, {{name: b, attributes: {{port: {{int: {}}}}}}}]",
            secondPort),
        "count: 2");
    return claimantsRunning(
        input.insert(input.rfind("]}}") + 1, ", constraints: [{distinctAttribute: gpu.nvidia.com/port}]"));
  };
  EXPECT_EQ(running("0"), 0);
  EXPECT_EQ(running("1"), 1);
}

TEST(NewerDevices, ARuleWithoutASelectorTaintsNone) {
  const auto running = [](const std::string& selector) {
    return claimantsRunning(claimableGpus("devices: [{name: a}]") +
                            resourceApiText("DeviceTaintRule", "r", selector + "taint: {key: k, effect: NoSchedule}"));
  };
  EXPECT_EQ(running(""), 1);
  EXPECT_EQ(running("deviceSelector: {}, "), 0);
}

TEST(NewerDevices, OneWithBindingConditionsIsBoundOnceTheyHold) {
  EXPECT_EQ(claimantsRunning(
                claimableGpus("devices: [{name: a, bindingConditions: [Attached], bindingFailureConditions: [Lost]}]")),
            1);
}

TEST(NewerDevices, AnExtendedResourceAndAClaimCompeteForTheSameOnes) {
  const std::string plain =
      "---\n{apiVersion: v1, kind: Pod, metadata: {name: a-plain}, spec: {containers: "
      "[{name: c, resources: {limits: {nvidia.com/gpu: 2}}}]}}\n";
  const Simulated run(claimableGpus("devices: [{name: a}, {name: b}]") + plain +
                          barePod("late", {.gpus = 0, .arriveAt = "10s", .podSpec = kClaimsAGpu}),
                      {"--until", "1m"});
  EXPECT_EQ(run.count("Running", "a-plain"), 1);
  EXPECT_EQ(run.count("Pending", "late"), 1);
}

TEST(NewerDevices, ClaimedGpusCountAgainstAClusterQueue) {
  std::string input = claimableGpus("devices: [{name: a}, {name: b}, {name: c}]") + queueOfGpus(2);
  for (const char* name : {"p1", "p2", "p3"})
    input += barePod(name, {.gpus = 0, .labels = "kueue.x-k8s.io/queue-name: team", .podSpec = kClaimsAGpu});
  EXPECT_EQ(Simulated(input, {"--until", "1m"}).count("Running"), 2);
}

TEST(NewerDevices, AQueuedJobStartsOnceItsTemplateIsMade) {
  const std::string late =
      R"(---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: late, annotations: {muster.dev/arrive-at: 5m}},
 spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: work, labels: {kueue.x-k8s.io/queue-name: team}}, spec: {)" +
      podTemplate({.gpus = 0, .podSpec = "resourceClaims: [{name: gpu, resourceClaimTemplateName: late}]"}) + "}}\n";
  const Simulated run(claimableGpus("devices: [{name: a}]") + queueOfGpus(1) + late, {"--until", "1h"});
  EXPECT_EQ(run.times("bind", "work"), Times{300});
}

TEST(NewerDevices, AMappingNamesTheQuotaThatAClassIsChargedTo) {
  std::string input = claimableGpus("devices: [{name: a}, {name: b}, {name: c}]") + R"(---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: team}, spec: {namespaceSelector: {},
 resourceGroups: [{coveredResources: [example.com/whole, nvidia.com/gpu], flavors: [{name: any, resources: [
   {name: example.com/whole, nominalQuota: 1}, {name: nvidia.com/gpu, nominalQuota: 3}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: team}, spec: {clusterQueue: team}}
)";
  for (const char* name : {"p1", "p2", "p3"})
    input += barePod(name, {.gpus = 0, .labels = "kueue.x-k8s.io/queue-name: team", .podSpec = kClaimsAGpu});
  const ScratchFolder scratch;
  const std::string config =
      scratch.write("config.yaml", R"({apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration,
    resources: {deviceClassMappings: [{name: example.com/whole, deviceClassNames: [gpu.nvidia.com]}]}})");
  EXPECT_EQ(Simulated(input, {"--until", "1m", "--config", config}).count("Running"), 1);
}

TEST(NewerDevices, AVolcanoQueueLimitsTheDevicesOfAClass) {
  std::string input = claimableGpus("devices: [{name: a}, {name: b}, {name: c}]") +
                      "---\n{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: team}, "
                      "spec: {capability: {deviceclass/gpu.nvidia.com: 2}}}\n";
  for (const char* name : {"p1", "p2", "p3"})
    input +=
        barePod(name, {.gpus = 0, .annotations = "scheduling.volcano.sh/queue-name: team", .podSpec = kClaimsAGpu});
  EXPECT_EQ(Simulated(input, {"--until", "1m"}).count("Running"), 2);
}

// The seed gives the nodes, and the sizes, minimums and times of the gangs.
std::string gangsOfSeed(unsigned seed, bool native) {
  std::mt19937 random(seed);
  const auto upTo = [&](unsigned most) { return static_cast<int>(random() % most) + 1; };
  std::string input;
  for (int node = upTo(4); node > 0; --node) input += gpuNode(fmt::format("n{}", node), 4);
  for (int gang = 0; gang < 8; ++gang) {
    const int pods = upTo(5);
    const int minimum = upTo(pods);
    Shape shape{
        .gpus = upTo(3), .runFor = fmt::format("{}m", upTo(20)), .arriveAt = fmt::format("{}s", gang * 100 + upTo(90))};
    const std::string metadata =
        fmt::format("{{name: g{}, annotations: {{muster.dev/arrive-at: {}}}}}", gang, shape.arriveAt);
    if (native) {
      input += fmt::format(
          "---\n{{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {}, "
          "spec: {{schedulingPolicy: {{gang: {{minCount: {}}}}}}}}}\n",
          metadata, minimum);
      shape.podSpec = fmt::format("schedulingGroup: {{podGroupName: g{}}}", gang);
    } else {
      input += fmt::format(
          "---\n{{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {}, "
          "spec: {{minMember: {}}}}}\n",
          metadata, minimum);
      shape.annotations = fmt::format("pod-group-name: g{}", gang);
    }
    for (int pod = 0; pod < pods; ++pod) input += barePod(fmt::format("p{}-{}", gang, pod), shape);
  }
  return input;
}

TEST(NativeGroups, GetTheDecisionsOfEqualKaiGroups) {
  size_t binds = 0;
  for (unsigned seed = 1; seed <= 40; ++seed) {
    const Simulated native(gangsOfSeed(seed, true), {"--until", "6h"});
    const Simulated kai(gangsOfSeed(seed, false), {"--until", "6h"});
    for (const char* type : {"bind", "evict"})
      EXPECT_EQ(native.times(type, "p"), kai.times(type, "p")) << "seed " << seed;
    for (const char* field : {"node", "phase"})
      EXPECT_EQ(native.field(field, "p"), kai.field(field, "p")) << "seed " << seed;
    binds += native.times("bind", "p").size();
  }
  EXPECT_GT(binds, 400);
}

TEST(NativeGroups, StartWholeOrNotAtAll) {
  for (const auto& [gpus, running] : {std::pair(2, 0), std::pair(3, 3)}) {
    std::string input = gpuNode("n1", gpus) +
                        "---\n{apiVersion: scheduling.k8s.io/v1alpha2, kind: PodGroup, "
                        "metadata: {name: g}, spec: {schedulingPolicy: {gang: {minCount: 3}}}}\n";
    for (const char* name : {"p1", "p2", "p3"})
      input += barePod(name, {.podSpec = "schedulingGroup: {podGroupName: g}"});
    EXPECT_EQ(Simulated(input, {"--until", "1m"}).count("Running"), running);
  }
}

// Two groups of two pods under one composite, on nodes of one GPU. Each rack has three nodes.
Simulated compositeOn(int nodes, int leastGroups, const std::string& constraints = "") {
  std::string input = fmt::format(
      "---\n{{apiVersion: scheduling.k8s.io/v1alpha3, kind: CompositePodGroup, metadata: {{name: all}}, spec: {{"
      "workloadRef: {{workloadName: w, templateName: all}}, schedulingPolicy: {{gang: {{minGroupCount: {}}}}}, "
      "{}}}}}\n",
      leastGroups, constraints);
  for (int node = 0; node < nodes; ++node)
    input += gpuNode(fmt::format("n{}", node), 1, fmt::format("rack: r{}", node / 3));
  for (const std::string group : {"a", "b"}) {
    input += fmt::format(
        "---\n{{apiVersion: scheduling.k8s.io/v1alpha3, kind: PodGroup, metadata: {{name: {0}}}, spec: {{"
        "parentCompositePodGroupName: all, workloadRef: {{workloadName: w, templateName: {0}}}, "
        "schedulingPolicy: {{gang: {{minCount: 2}}}}}}}}\n",
        group);
    for (const char* pod : {"0", "1"})
      input += barePod(group + pod, {.podSpec = "schedulingGroup: {podGroupName: " + group + "}"});
  }
  return Simulated(input, {"--until", "1m"});
}

TEST(NativeGroups, ACompositeStartsEnoughWholeGroupsInOneDomain) {
  EXPECT_EQ(compositeOn(3, 2).count("Running"), 0);
  EXPECT_EQ(compositeOn(3, 1).count("Running"), 2);
  EXPECT_EQ(compositeOn(6, 2).count("Running"), 4);
  EXPECT_EQ(compositeOn(6, 2, "schedulingConstraints: {topology: [{key: rack}]}").count("Running"), 0);
}

}  // namespace
}  // namespace muster::test
