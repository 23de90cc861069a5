// The newer features of device claims, claims in a ClusterQueue, and Kubernetes' own PodGroups.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "sim/run.h"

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

}  // namespace
}  // namespace muster::test
