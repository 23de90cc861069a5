// GB200 racks, and the features of devices that write to the API server. The tests play the driver.
#include <gtest/gtest.h>

#include <set>

#include "attachments/objects.h"
#include "base/files.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/feature_gates.h"
#include "support/live_cluster.h"

namespace muster::test::objects {
namespace {

using manifest::Value;

std::multiset<std::string> cliquesOf(LiveCluster& cluster, const std::string& job) {
  std::multiset<std::string> cliques;
  for (const Value& it : cluster.pods("job-name=" + job)) {
    if (it["spec"]["nodeName"].isNull()) continue;
    const Value node = cluster.client().get(kube::resources::nodes().path({}, it["spec"]["nodeName"].text()));
    cliques.emplace(node["metadata"]["labels"]["nvidia.com/gpu.clique"].text());
  }
  return cliques;
}

TEST(Gb200Racks, AGangWithAChannelKeepsToOneClique) {
  LiveCluster cluster;
  ASSERT_EQ(cluster.muster({"fleet", "create", "--gb200", "--node-count=36"}).exitCode, 0);
  EXPECT_TRUE(cluster.muster({"fleet", "validate"}).output.contains("slices        ok       36 of 36"));

  // The first gang leaves 6 nodes of its rack, which the second would fill if it did not prefer one clique.
  const std::string example = readFile(sourcePath("examples/gb200.yaml"));
  std::set<std::string> used;
  for (const std::string name : {"pretrain", "finetune"}) {
    cluster.apply(std::string(example).replace(example.find("pretrain"), name.size(), name));
    ASSERT_TRUE(cluster.eventually([&] { return cliquesOf(cluster, name).size() == 12; }));
    const std::multiset<std::string> cliques = cliquesOf(cluster, name);
    EXPECT_EQ(cliques.count(*cliques.begin()), 12) << name;
    used.insert(*cliques.begin());
  }
  EXPECT_EQ(used, (std::set<std::string>{"kwok.0", "kwok.1"}));

  ASSERT_EQ(cluster.muster({"fleet", "delete"}).exitCode, 0);
  EXPECT_EQ(cluster.kubectl({"get", "resourceslices,deviceclasses", "--output=name"}).output, "");
}

class AlphaDevices : public testing::Test {
 protected:
  bool isBound(const std::string& name) { return !cluster_.pod(name)["spec"]["nodeName"].isNull(); }
  bool getsBound(const std::string& name, Duration timeout = 30 * kSecond) {
    return cluster_.eventually([&] { return isBound(name); }, timeout);
  }
  std::vector<Value> allClaims() { return cluster_.client().list("/apis/resource.k8s.io/v1/resourceclaims"); }
  Value allocatedDevices(const std::string& claim) {
    return cluster_.client().get(claimPath(claim))["status"]["allocation"]["devices"]["results"];
  }
  static std::string claimPath(const std::string& claim) {
    return "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims/" + claim;
  }

  void reportCondition(const std::string& claim, std::string_view type) {
    const Value patch = manifest::parseYaml(fmt::format(
        "status: {{devices: [{{driver: gpu.nvidia.com, pool: kwok-node-0, device: {}, conditions: [{{type: {}, "
        "status: 'True', reason: Test, message: '', lastTransitionTime: '{}'}}]}}]}}",
        allocatedDevices(claim).items()[0]["device"].text(), type, formatTimestamp(wallClock())));
    cluster_.client().call(kube::Request::patch(claimPath(claim) + "/status", patch)).check();
  }

  LiveCluster cluster_{{.fleet = {.nodeCount = 1},
                        .apiServerArguments = {fmt::format("--feature-gates={}", kNewerDeviceGates),
                                               "--runtime-config=resource.k8s.io/v1alpha3=true"}}};
};

TEST_F(AlphaDevices, AnExtendedResourceGetsAClaimAndNoDeviceThatARuleTaints) {
  const auto asksForAGpu = [](const std::string& name) {
    return object("v1", "Pod", name,
                  "spec: {containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]}");
  };
  cluster_.apply(
      object("resource.k8s.io/v1alpha3", "DeviceTaintRule", "broken",
             "spec: {deviceSelector: {device: gpu-0}, taint: {key: broken, effect: NoSchedule}}") +
      object("resource.k8s.io/v1", "DeviceClass", "gpu.nvidia.com", "spec: {extendedResourceName: nvidia.com/gpu}") +
      gpus("kwok-node-0", 2) + asksForAGpu("first"));
  ASSERT_TRUE(getsBound("first"));
  const Value made = cluster_.pod("first")["status"]["extendedResourceClaimStatus"];
  EXPECT_EQ(allocatedDevices(std::string(made["resourceClaimName"].text())).items()[0]["device"], "gpu-1");

  cluster_.apply(asksForAGpu("second"));
  EXPECT_FALSE(getsBound("second", 3 * kSecond));
  cluster_.kubectl({"delete", "devicetaintrule", "broken"});
  EXPECT_TRUE(getsBound("second"));
  EXPECT_EQ(allClaims().size(), 2);
}

TEST_F(AlphaDevices, APodIsBoundOnceItsDeviceIsAttachedAndLetsGoOfOneThatFails) {
  cluster_.apply(gpuClass() +
                 gpus("kwok-node-0", 2, "40Gi", "bindingConditions: [Attached], bindingFailureConditions: [Lost]") +
                 deviceClaim("good", gpuRequest("count: 1")) + pod("good", claims("good")) +
                 deviceClaim("bad", gpuRequest("count: 1")) + pod("bad", claims("bad")));
  ASSERT_TRUE(
      cluster_.eventually([&] { return !allocatedDevices("good").isNull() && !allocatedDevices("bad").isNull(); }));
  EXPECT_FALSE(getsBound("good", 2 * kSecond));
  reportCondition("good", "Attached");
  EXPECT_TRUE(getsBound("good"));

  reportCondition("bad", "Lost");
  EXPECT_TRUE(
      cluster_.eventually([&] { return cluster_.client().get(claimPath("bad"))["status"]["devices"].isNull(); }));
  EXPECT_FALSE(isBound("bad"));
}

TEST_F(AlphaDevices, PodsShareOneUpToItsCapacity) {
  cluster_.apply(gpuClass() + gpus("kwok-node-0", 1, "40Gi", "allowMultipleAllocations: true") +
                 claimTemplate("part", gpuRequest("capacity: {requests: {memory: 16Gi}}")));
  for (const char* name : {"first", "second"}) {
    cluster_.apply(pod(name, claimsFrom("part")));
    ASSERT_TRUE(getsBound(name));
  }
  cluster_.processes().stopProcess("scheduler");
  cluster_.processes().startScheduler(local::Scheduler::Muster, {});
  cluster_.apply(pod("third", claimsFrom("part")));
  EXPECT_FALSE(getsBound("third", 4 * kSecond));
  cluster_.kubectl({"delete", "pod", "first"});
  EXPECT_TRUE(getsBound("third"));
}

}  // namespace
}  // namespace muster::test::objects
