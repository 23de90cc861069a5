#include "dialect/core/pod.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/core/node.h"
#include "manifest/yaml.h"

namespace muster::dialect {
namespace {

Pod podFrom(const std::string& yaml) { return decodePod(manifest::parseYaml(yaml)); }

int64_t requestOf(const std::string& yaml, std::string_view resource = "cpu") {
  return model::amountOf(podFrom(yaml).spec->needs->requests, resource);
}

TEST(PodRequests, LimitsStandInOnlyForAbsentRequests) {
  const std::string pod = R"(
spec:
  containers:
  - resources: {requests: {cpu: 0}, limits: {cpu: 4, nvidia.com/gpu: 2}}
  - resources: {limits: {cpu: 0.5, hugepages-2Mi: 4Mi}})";
  EXPECT_EQ(requestOf(pod), 500);
  EXPECT_EQ(requestOf(pod, "nvidia.com/gpu"), 2);
  EXPECT_EQ(requestOf(pod, "hugepages-2Mi"), 4 << 20);
}

TEST(PodRequests, AnInitContainerRunsBesideEarlierSidecarsOnly) {
  EXPECT_EQ(requestOf(R"(
spec:
  overhead: {cpu: 100m}
  initContainers:
  - {restartPolicy: Always, resources: {requests: {cpu: 1}}}
  - {resources: {requests: {cpu: 8}}}
  - {restartPolicy: Always, resources: {requests: {cpu: 2}}}
  containers: [{resources: {requests: {cpu: 3}}}])"),
            9100);
  EXPECT_EQ(requestOf(R"(
spec:
  initContainers: [{resources: {requests: {cpu: 4}}}, {restartPolicy: Always, resources: {requests: {cpu: 2}}}]
  containers: [{resources: {requests: {cpu: 3}}}])"),
            5000);
}

TEST(PodRequests, PodLevelRequestsWinAndPodLevelLimitsFillGaps) {
  const std::string containers = "containers: [{resources: {requests: {cpu: 1, nvidia.com/gpu: 1}}}]";
  EXPECT_EQ(requestOf("spec: {resources: {requests: {cpu: 6}}, " + containers + "}"), 6000);
  const std::string limited = "spec: {resources: {limits: {cpu: 6, memory: 1Ki}}, " + containers + "}";
  EXPECT_EQ(requestOf(limited), 1000);
  EXPECT_EQ(requestOf(limited, "memory"), 1024);
  EXPECT_EQ(requestOf(limited, "nvidia.com/gpu"), 1);
}

TEST(PodRequests, AResizeHoldsTheLargerSizeUnlessItIsInfeasible) {
  const auto resized = [](int wanted, const std::string& conditions) {
    return requestOf(fmt::format(R"(
spec: {{containers: [{{name: a, resources: {{requests: {{cpu: {}}}}}}}]}}
status: {{conditions: [{}], containerStatuses: [{{name: a, resources: {{requests: {{cpu: 4}}}}}}]}})",
                                 wanted, conditions));
  };
  EXPECT_EQ(resized(1, ""), 4000);
  EXPECT_EQ(resized(9, ""), 9000);
  EXPECT_EQ(resized(9, "{type: PodResizePending, reason: Infeasible}"), 4000);
}

TEST(PodRequests, ABadQuantityNamesItsLineAndTheRestIsSalvaged) {
  const manifest::Value pod = manifest::parseYaml(R"(metadata: {name: p}
spec:
  nodeName: n1
  containers:
  - resources: {requests: {cpu: lots, nvidia.com/gpu: 8}})");
  try {
    decodePod(pod);
    FAIL() << "it was accepted";
  } catch (const InputError& error) {
    EXPECT_EQ(error.line(), 5);
    const Pod salvaged = salvagePod(pod, error.what());
    EXPECT_EQ(salvaged.node.view(), "n1");
    EXPECT_EQ(model::amountOf(salvaged.spec->needs->requests, model::kGpu), 8);
    EXPECT_TRUE(salvaged.spec->obstacle.contains("lots"));
  }
  EXPECT_THROW(podFrom("spec: {containers: [{resources: {requests: {cpu: -1}}}]}"), InputError);
}

TEST(PodConstraints, HostNetworkTakesItsContainerPorts) {
  const std::string containers =
      "containers: [{ports: [{containerPort: 80}, {containerPort: 1, hostPort: 9, hostIP: 0.0.0.0}]}]";
  EXPECT_EQ(podFrom("spec: {" + containers + "}").spec->needs->hostPorts.size(), 1);
  const Pod pod = podFrom("spec: {hostNetwork: true, " + containers + "}");
  ASSERT_EQ(pod.spec->needs->hostPorts.size(), 2);
  EXPECT_EQ(pod.spec->needs->hostPorts[0].port, 80);
  EXPECT_EQ(pod.spec->needs->hostPorts[0].protocol.view(), "TCP");
  EXPECT_TRUE(pod.spec->needs->hostPorts[1].address.empty());
}

TEST(PodConstraints, LabelKeysTakeThePodsOwnValues) {
  const Pod pod = podFrom(R"(
metadata: {namespace: lab, labels: {run: seven, tenant: a}}
spec:
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: zone, labelSelector: {}, matchLabelKeys: [run, absent], mismatchLabelKeys: [tenant]})");
  const model::PodMatcher& matcher = pod.spec->needs->antiAffinity.at(0).pods;
  EXPECT_EQ(matcher.namespaces, std::vector<Symbol>{"lab"});
  EXPECT_TRUE(model::matches(matcher.labels, {{"run", "seven"}, {"tenant", "b"}}));
  EXPECT_FALSE(model::matches(matcher.labels, {{"run", "seven"}, {"tenant", "a"}}));
  EXPECT_FALSE(model::matches(matcher.labels, {{"run", "eight"}, {"tenant", "b"}}));
}

TEST(PodConstraints, WhatCannotBeHonouredIsNamed) {
  for (const auto& [spec, field] : std::initializer_list<std::pair<std::string, std::string_view>>{
           {"volumes: [{name: data, iscsi: {iqn: x}}]", "spec.volumes[data].iscsi"},
           {"schedulingGates: [{name: example.com/wait}]", "example.com/wait"}}) {
    EXPECT_TRUE(podFrom("spec: {" + spec + "}").spec->obstacle.contains(field)) << spec;
  }
  EXPECT_EQ(podFrom("spec: {volumes: [{name: a, emptyDir: {}}]}").spec->obstacle, "");
}

TEST(GpuShares, AreReadFromAnnotationsWithTheirDevices) {
  const Pod pod = podFrom(R"(
metadata:
  annotations:
    gpu-fraction: "0.07"
    gpu-fraction-num-devices: "2"
    muster.dev/gpus: 0,3
    muster.dev/bound-at: "1970-01-01T00:00:05.25Z"
spec: {nodeName: n1})");
  EXPECT_EQ(pod.spec->needs->gpuShare.thousandths, 70);
  EXPECT_EQ(pod.gpus, (std::vector{0, 3}));
  EXPECT_TRUE(pod.boundByMuster);
  EXPECT_EQ(pod.started, 5250);
}

TEST(GpuShares, BadOnesMakeThePodInvalid) {
  for (const std::string annotations :
       {"gpu-fraction: '1.5'", "gpu-fraction: '0'", "gpu-fraction: nan", "gpu-memory: 2Gi",
        "gpu-fraction: '0.5', gpu-memory: '100'", "gpu-fraction-num-devices: '2'"}) {
    const Pod pod = podFrom("metadata: {annotations: {" + annotations + "}}");
    EXPECT_TRUE(pod.spec->invalid && pod.spec->obstacle.contains("gpu-")) << annotations;
  }
}

TEST(GpuShares, OnlyMustersOwnReservationPodsGoUncharged) {
  const std::string rest =
      ", labels: {app: muster-gpu-reservation}}\nspec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}";
  EXPECT_EQ(requestOf("metadata: {namespace: muster-gpu-reservation" + rest, model::kGpu), 0);
  EXPECT_EQ(requestOf("metadata: {namespace: lab" + rest, model::kGpu), 1);
}

TEST(Nodes, TakeTheirDefaults) {
  const model::Node node = decodeNode(manifest::parseYaml(R"(
metadata: {name: n1, labels: {nvidia.com/gpu.memory: "40960"}, annotations: {muster.dev/outside-shares: "true"}}
status: {capacity: {cpu: 2}})"));
  EXPECT_EQ(model::amountOf(node.allocatable, model::kCpu), 2000);
  EXPECT_EQ(model::amountOf(node.allocatable, model::kPods), 110);
  EXPECT_EQ(node.gpuMemoryMib, 40900);
  EXPECT_TRUE(node.ready);
  EXPECT_FALSE(node.countsTowardsShares);
  EXPECT_FALSE(decodeNode(manifest::parseYaml("status: {conditions: [{type: Ready, status: Unknown}]}")).ready);
}

TEST(PodEnds, NameTheContainerThatFailedFirstOrElseEndedLast) {
  const auto stop = [](int code, const std::string& reason, int second) {
    return fmt::format("{{state: {{terminated: {{exitCode: {}, reason: {}, finishedAt: '1970-01-01T00:00:0{}Z'}}}}}},",
                       code, reason, second);
  };
  const auto endOf = [](const std::string& phase, const std::string& main, const std::string& init) {
    const Pod pod = podFrom(
        fmt::format("status: {{phase: {}, containerStatuses: [{}], initContainerStatuses: [{}]}}", phase, main, init));
    return fmt::format("{} {} {}", pod.end->exitCode.value_or(-1), pod.end->reason.view(), pod.end->at / kSecond);
  };
  const std::string sidecar = stop(143, "Error", 9);
  EXPECT_EQ(endOf("Failed", stop(0, "Completed", 1) + stop(1, "Error", 5) + stop(137, "OOMKilled", 3), sidecar),
            "137 OOMKilled 3");
  EXPECT_EQ(endOf("Succeeded", stop(0, "Completed", 4) + stop(0, "Completed", 2), sidecar), "0 Completed 4");
  EXPECT_EQ(endOf("Failed", "{state: {waiting: {}}}", stop(0, "Completed", 1) + stop(2, "Error", 2)), "2 Error 2");
  EXPECT_EQ(endOf("Failed", "", ""), "-1  0");
  EXPECT_EQ(podFrom("status: {phase: Running}").end, nullptr);
}

TEST(Quantities, AreWrittenAsKubernetesReadsThem) {
  EXPECT_EQ(encodeQuantity("cpu", 1500), "1500m");
  EXPECT_EQ(encodeQuantity("cpu", 2000), "2");
  EXPECT_EQ(encodeQuantity("gpu.memory", 4864.0 * (1 << 20)), "4864Mi");
  EXPECT_EQ(encodeQuantity("nvidia.com/gpu", 1024), "1024");
  EXPECT_EQ(encodeQuantity("memory", 3.0 * (1 << 30)), "3Gi");
  EXPECT_EQ(encodeQuantity("nvidia.com/gpu", 0.25), "250m");
}

}  // namespace
}  // namespace muster::dialect
