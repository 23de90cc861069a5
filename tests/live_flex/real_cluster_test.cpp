#include "live_fleet/support.h"

namespace muster::test {
namespace {

TEST(LiveFlex, BesideRealNodesAFleetLeavesRealRequestsAlone) {
  LiveCluster cluster(apiServerOnly());
  cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: real}}");
  const auto request = [&](const char* name, const char* toleration) {
    cluster.apply(fmt::format(R"(
apiVersion: v1
kind: PodTemplate
metadata: {{name: {0}}}
template:
  spec:
    tolerations: [{{key: nvidia.com/gpu, operator: Exists}}, {1}]
    containers: [{{name: c, image: i, resources: {{limits: {{nvidia.com/gpu: 8}}}}}}]
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {{name: {0}}}
spec: {{provisioningClassName: queued-provisioning.gke.io, podSets: [{{count: 1, podTemplateRef: {{name: {0}}}}}]}})",
                              name, toleration));
  };
  request("real", "{key: other, operator: Exists}");
  request("tolerant", "{operator: Exists}");
  request("with-fakes", "{key: kwok.x-k8s.io/node, operator: Exists}");
  ASSERT_TRUE(succeeds(cluster.muster({"fleet", "create", "--name=flex", "--allow-real-cluster", "--provision-after=0s",
                                       "--node-pools", sourcePath("examples/flex/pools.yaml")})));

  const auto stored = [&](const std::string& name) {
    return cluster.client().get("/apis/autoscaling.x-k8s.io/v1/namespaces/default/provisioningrequests/" + name);
  };
  // Requests are answered in the order of their names.
  EXPECT_TRUE(cluster.eventually([&] { return conditionOf(stored("with-fakes"), "Provisioned") == "True"; }));
  EXPECT_TRUE(stored("real")["status"].isNull());
  EXPECT_TRUE(stored("tolerant")["status"].isNull());
}

}  // namespace
}  // namespace muster::test
