#include "sim/autoscaler/provisioner.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "dialect/core/node.h"
#include "dialect/kueue/workload_status.h"
#include "manifest/yaml.h"

namespace muster::sim {
namespace {

using manifest::parseYaml;
using manifest::Value;

Provisioner::Pool poolOf(const std::string& name, int size, bool whole, bool queued) {
  return {name + "-", 0, size, whole, queued, [name](int position) {
            return parseYaml(
                fmt::format(R"({{metadata: {{name: {}-{}, labels: {{muster.dev/provisioned: "true", type: gpu}}}},
                                             status: {{capacity: {{nvidia.com/gpu: 8}}}}}})",
                            name, position));
          }};
}

std::string gpuPodSpec(int gpus) {
  return fmt::format("nodeSelector: {{type: gpu}}, containers: [{{resources: {{limits: {{nvidia.com/gpu: {}}}}}}}]",
                     gpus);
}

struct Cloud {
  explicit Cloud(Provisioner::Options options) : provisioner(std::move(options)) {}

  void request(const std::string& name, int pods, int gpus, const std::string& spec = "") {
    provisioner.apply(parseYaml(fmt::format("{{kind: PodTemplate, metadata: {{name: {}}}, template: {{spec: {{{}}}}}}}",
                                            name, gpuPodSpec(gpus))));
    provisioner.apply(
        parseYaml(fmt::format("{{kind: ProvisioningRequest, metadata: {{name: {0}}}, spec: {{podSets: "
                              "[{{podTemplateRef: {{name: {0}}}, count: {1}}}], {2}}}}}",
                              name, pods, spec)));
  }

  void pod(const std::string& name, const std::string& node = "") {
    provisioner.setPod(dialect::decodePod(
        parseYaml(fmt::format("{{metadata: {{name: {}}}, spec: {{nodeName: '{}', {}}}, status: {{conditions: "
                              "[{{type: PodScheduled, status: 'False', message: no room}}]}}}}",
                              name, node, gpuPodSpec(8)))));
  }

  // "+a -b r:Provisioned", for all that happens in that time.
  std::string run(Duration span = 0) {
    std::string story;
    const Time end = now + span;
    while (provisioner.nextStep() <= end) {
      now = std::max(now, provisioner.nextStep());
      const auto [added, removed, answers] = provisioner.step(now);
      for (const Value& node : added) {
        story += fmt::format("+{} ", node["metadata"]["name"].text());
        provisioner.setNode(dialect::decodeNode(node));
        lastNode = node;
      }
      for (const Symbol& name : removed) {
        story += fmt::format("-{} ", name.view());
        provisioner.removeNode(name);
      }
      for (const auto& [space, name, patch] : answers) {
        std::string_view state;
        for (const char* type : {"Accepted", "Provisioned", "BookingExpired", "CapacityRevoked", "Failed"}) {
          if (dialect::isTrue(patch, type)) state = type;
        }
        story += fmt::format("{}:{} ", name, state);
      }
    }
    now = end;
    return story;
  }

  Provisioner provisioner;
  Time now = 0;
  Value lastNode;
};

TEST(Provisioner, GrantsRequestsInTurnAfterTheDelay) {
  Cloud cloud({.delay = 10 * kSecond, .refusals = 1, .pools = {poolOf("a", 3, false, true)}});
  cloud.request("first", 1, 8);
  EXPECT_EQ(cloud.run(kMinute), "first:Accepted first:Failed ");
  cloud.request("r", 3, 4);
  cloud.request("s", 2, 8);
  cloud.request("vast", 4, 8);
  cloud.pod("ignored");
  EXPECT_EQ(cloud.run(9 * kSecond), "r:Accepted s:Accepted vast:Accepted ");
  EXPECT_EQ(cloud.run(kSecond), "+a-0 +a-1 s:Accepted vast:Failed r:Provisioned ");
  cloud.pod("user", "a-0");
  cloud.provisioner.remove("ProvisioningRequest", "default", "r");
  EXPECT_EQ(cloud.run(), "-a-1 +a-1 +a-2 s:Provisioned ");
  cloud.provisioner.removePod("default", "user");
  EXPECT_EQ(cloud.run(), "-a-0 ");
  EXPECT_EQ(cloud.run(kHour), "s:BookingExpired -a-1 -a-2 ");
  EXPECT_EQ(cloud.provisioner.nextStep(), kNever);
}

TEST(Provisioner, MakesNodesToMeasureAndRevokesThem) {
  Cloud cloud({});
  cloud.request("r", 1, 4, "parameters: {maxRunDurationSeconds: '300'}");
  EXPECT_TRUE(cloud.run().ends_with("r:Provisioned "));
  EXPECT_EQ(cloud.lastNode["metadata"]["labels"]["type"].text(), "gpu");
  EXPECT_EQ(cloud.lastNode["status"]["capacity"]["nvidia.com/gpu"].text(), "4");
  const std::string node(cloud.lastNode["metadata"]["name"].text());
  cloud.pod("user", node);
  EXPECT_EQ(cloud.run(299 * kSecond), "");
  EXPECT_EQ(cloud.run(kSecond), "-" + node + " r:CapacityRevoked ");
}

TEST(Provisioner, ACapacityCheckAddsNothing) {
  Cloud cloud({});
  cloud.request("r", 1, 8,
                "provisioningClassName: check-capacity.autoscaling.x-k8s.io, parameters: {maxRunDurationSeconds: '9'}");
  EXPECT_EQ(cloud.run(kMinute), "r:Accepted ");
  cloud.provisioner.setNode(dialect::decodeNode(
      parseYaml("{metadata: {name: own, labels: {type: gpu}}, status: {capacity: {nvidia.com/gpu: 8}}}")));
  EXPECT_EQ(cloud.run(kHour), "r:Provisioned r:BookingExpired ");
}

TEST(Provisioner, SlicesComeAndGoWholeForWaitingPods) {
  Cloud cloud({.delay = kSecond, .pools = {poolOf("a", 2, true, false), poolOf("b", 2, true, false)}});
  cloud.pod("p");
  EXPECT_EQ(cloud.run(kHour), "+a-0 +a-1 ");
  cloud.pod("p", "a-0");
  cloud.pod("q");
  EXPECT_EQ(cloud.run(kHour), "");
  cloud.pod("r");
  EXPECT_EQ(cloud.run(kHour), "+b-0 +b-1 ");
  for (const char* name : {"q", "r"}) cloud.provisioner.removePod("default", name);
  EXPECT_EQ(cloud.run(59 * kSecond), "");
  EXPECT_EQ(cloud.run(kHour), "-b-0 -b-1 ");
}

}  // namespace
}  // namespace muster::sim
