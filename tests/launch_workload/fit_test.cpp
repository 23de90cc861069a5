#include "launch/workload/fit.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "launch/workload/job_set.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/failures.h"

namespace muster::test {
namespace {

using launch::Fit;
using manifest::parseYaml;
using manifest::Value;
using enum Fit::Verdict;

// A cluster of v5litepod-16 slices: four nodes of four chips each.
class TpuCluster {
 public:
  explicit TpuCluster(const std::vector<int>& poolSizes, int quota = 32) {
    manifest::forEachYamlObject(fmt::format(R"(
{{apiVersion: kueue.x-k8s.io/v1beta1, kind: ResourceFlavor, metadata: {{name: v5e}}, spec: {{nodeLabels: {0}}}}}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {{name: all}}
spec:
  namespaceSelector: {{}}
  resourceGroups: [{{coveredResources: [google.com/tpu], flavors: [{{name: v5e, resources: [{{name: google.com/tpu, nominalQuota: {1}}}]}}]}}]
---
{{apiVersion: kueue.x-k8s.io/v1beta1, kind: LocalQueue, metadata: {{name: q, namespace: default}}, spec: {{clusterQueue: all}}}}
)",
                                            manifest::toJson(device_.nodeLabels()), quota),
                                [&](Value object) { objects_.push_back(std::move(object)); });
    for (size_t pool = 0; pool < poolSizes.size(); ++pool) {
      for (int index = 0; index < poolSizes[pool]; ++index) {
        Value& node = objects_.emplace_back(
            parseYaml("{apiVersion: v1, kind: Node, spec: {}, status: {allocatable: {google.com/tpu: 4, pods: 15}}}"));
        node.at("metadata") =
            Value::object({{"name", fmt::format("n{}-{}", pool, index)}, {"labels", device_.nodeLabels()}});
        node.at("metadata").at("labels").at(launch::kNodePoolLabel) = std::to_string(pool);
      }
    }
  }

  // Changes the last object of that kind.
  void change(std::string_view kind, std::string_view patch) {
    manifest::applyMergePatch(
        *std::find_if(objects_.rbegin(), objects_.rend(), [&](const Value& object) { return object["kind"] == kind; }),
        parseYaml(patch));
  }

  Fit fit(int slices, const std::string& queue = "q", bool elastic = false,
          const std::string& device = "v5litepod-16") const {
    const launch::WorkloadRequest request{.name = "w",
                                          .command = "x",
                                          .device = launch::deviceNamed(device),
                                          .slices = slices,
                                          .timeLimit = kSecond,
                                          .annotations = {{"muster.dev/run-for", "1s"}}};
    return launch::rehearse(objects_, launch::jobSetFor(request, {.queue = queue}, "image"), elastic);
  }

 private:
  launch::Device device_ = launch::deviceNamed("v5litepod-16");
  std::vector<Value> objects_;
};

testing::AssertionResult is(const Fit& fit, Fit::Verdict verdict, std::string_view reason = "") {
  if (fit.verdict != verdict)
    return testing::AssertionFailure() << "verdict " << static_cast<int>(fit.verdict) << ": " << fit.reason;
  return mentions(fit.reason, reason);
}

TEST(FitCheck, GoesByQuotaAndByNodes) {
  EXPECT_TRUE(is(TpuCluster({4, 4}).fit(2), Fits));
  EXPECT_TRUE(is(TpuCluster({4, 4, 4}).fit(3), Never, "google.com/tpu"));
  EXPECT_TRUE(is(TpuCluster({4, 4, 4}).fit(3, ""), Fits));
  EXPECT_TRUE(is(TpuCluster({4}).fit(2), Never));
  EXPECT_TRUE(is(TpuCluster({4}).fit(2, ""), Never));
  EXPECT_TRUE(is(TpuCluster({4, 4}).fit(1, "q", false, "v5p-8"), Never, "v5e"));
}

TEST(FitCheck, ASliceNeedsOnePool) {
  EXPECT_TRUE(is(TpuCluster({3, 3, 2}).fit(1), Never));
  EXPECT_TRUE(is(TpuCluster({3, 4}).fit(1), Fits));
}

TEST(FitCheck, WhatPassesByItselfIsNoObstacle) {
  TpuCluster cluster({4});
  cluster.change("Node",
                 R"({spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]},
                             status: {conditions: [{type: Ready, status: Unknown}]}})");
  cluster.change("ClusterQueue", "spec: {stopPolicy: Hold}");
  EXPECT_TRUE(is(cluster.fit(1), Fits));
  cluster.change("Node", "spec: {taints: [{key: another-team, effect: NoSchedule}]}");
  EXPECT_TRUE(is(cluster.fit(1), Never));
}

TEST(FitCheck, PoolsThatGrowAreHeldToTheirQuotaAlone) {
  EXPECT_TRUE(is(TpuCluster({}).fit(2), OnceGrown));
  EXPECT_TRUE(is(TpuCluster({}).fit(3), Never, "google.com/tpu"));
  EXPECT_TRUE(is(TpuCluster({4}).fit(2, "q", true), OnceGrown));
  EXPECT_TRUE(is(TpuCluster({4}).fit(3, "q", true), Never, "google.com/tpu"));
  EXPECT_TRUE(is(TpuCluster({}).fit(2, "", true), OnceGrown));
  TpuCluster marked({4});
  marked.change("ResourceFlavor", "metadata: {annotations: {muster.dev/autoscaled: 'true'}}");
  EXPECT_TRUE(is(marked.fit(2), OnceGrown));
  TpuCluster checked({4});
  checked.change("ClusterQueue", "spec: {admissionChecks: [dws-prov]}");
  EXPECT_TRUE(is(checked.fit(2), OnceGrown));
}

}  // namespace
}  // namespace muster::test
