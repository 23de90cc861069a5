// Kubernetes' own claim, ephemeral-volume and volume controllers run here. No CSI driver does: the test provisions.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "attachments/objects.h"
#include "bench/run_folder.h"
#include "manifest/json.h"
#include "support/live_cluster.h"

namespace muster::test::objects {
namespace {

using manifest::Value;

constexpr Duration kPatience = 90 * kSecond;
constexpr std::string_view kVolumeClaims = "/api/v1/namespaces/default/persistentvolumeclaims";
constexpr std::string_view kDeviceClaims = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";

class LiveAttachments : public testing::Test {
 protected:
  std::multiset<std::string> nodesOf(const std::string& app) {
    std::multiset<std::string> nodes;
    for (const Value& it : cluster_.pods("app=" + app)) {
      if (!it["spec"]["nodeName"].isNull() && it["metadata"]["deletionTimestamp"].isNull())
        nodes.emplace(it["spec"]["nodeName"].text());
    }
    return nodes;
  }

  bool eventuallyBound(const std::string& app, size_t pods) {
    return cluster_.eventually([&] { return nodesOf(app).size() == pods; }, kPatience);
  }

  bool eventuallyTold(const std::string& app, std::string_view text) {
    return cluster_.eventually(
        [&] {
          return std::ranges::any_of(cluster_.pods("app=" + app),
                                     [&](const Value& it) { return manifest::toJson(it["status"]).contains(text); });
        },
        kPatience);
  }

  void restartScheduler() {
    cluster_.processes().stopProcess("scheduler");
    cluster_.processes().startScheduler(local::Scheduler::Muster, {});
  }

  // By the claim's name.
  std::map<std::string, std::string> selectedNodes() {
    std::map<std::string, std::string> nodes;
    for (const Value& claim : cluster_.client().list(std::string(kVolumeClaims))) {
      const Value& selected = claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"];
      if (!selected.isNull()) nodes.emplace(claim["metadata"]["name"].text(), selected.text());
    }
    return nodes;
  }

  void provision(const std::string& claim, const std::string& nodeName) {
    cluster_.apply(volume("for-" + claim, "storageClassName: disk, claimRef: {namespace: default, name: " + claim +
                                              "}, " + onlyAt(nodeName)));
  }

  // Checks that every allocated claim has its own devices, on the node of the pods that it is reserved for.
  size_t devicesInUse() {
    std::set<std::string> devices;
    for (const Value& claim : cluster_.client().list(std::string(kDeviceClaims))) {
      for (const Value& result : claim["status"]["allocation"]["devices"]["results"].items()) {
        EXPECT_TRUE(devices.insert(fmt::format("{}/{}", result["pool"].text(), result["device"].text())).second);
        EXPECT_FALSE(claim["status"]["reservedFor"].items().empty());
        for (const Value& consumer : claim["status"]["reservedFor"].items())
          EXPECT_EQ(cluster_.pod(consumer["name"].text())["spec"]["nodeName"], result["pool"]);
      }
    }
    return devices.size();
  }

  LiveCluster cluster_{{.fleet = {.nodeCount = 2, .gpus = 4, .resourceSlices = true}}};
};

TEST_F(LiveAttachments, AGangBindsWhenAllItsVolumesAreReady) {
  const std::vector<Value> nodes = cluster_.client().list(kube::resources::nodes().path());
  const std::string first(nodes[0]["metadata"]["name"].text());
  const std::string second(nodes[1]["metadata"]["name"].text());
  const int cpus = std::stoi(std::string(nodes[0]["status"]["allocatable"]["cpu"].text()));
  cluster_.apply(storageClass("local", "kubernetes.io/no-provisioner") + storageClass("disk") +
                 volume("v1", "storageClassName: local, " + onlyAt(first)) +
                 volume("v2", "storageClassName: local, " + onlyAt(second)) +
                 gang("static", 2, mountsEphemeral("local"), 0));
  ASSERT_TRUE(eventuallyBound("static", 2));
  EXPECT_EQ(nodesOf("static"), (std::multiset{first, second}));

  cluster_.apply(gang("dynamic", 2, mountsEphemeral("disk"), cpus));
  ASSERT_TRUE(cluster_.eventually([&] { return selectedNodes().size() == 2; }, kPatience));
  const auto selected = selectedNodes();
  const auto& [early, earlyNode] = *selected.begin();
  const auto& [late, lateNode] = *selected.rbegin();
  provision(early, earlyNode);
  cluster_.apply(gang("rival", 1, ""));
  ASSERT_TRUE(eventuallyTold("rival", "2 nodes lack cpu"));

  // A provisioner that fails takes its node back, and a new leader carries on.
  const std::string path = fmt::format("{}/{}", kVolumeClaims, late);
  cluster_.client()
      .call(kube::Request::patch(
          path, manifest::parseJson(R"({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": null}}})")))
      .check();
  ASSERT_TRUE(cluster_.eventually([&] { return selectedNodes() == selected; }, kPatience));
  restartScheduler();
  cluster_.apply(gang("rival-2", 1, ""));
  ASSERT_TRUE(eventuallyTold("rival-2", "2 nodes lack cpu"));
  EXPECT_EQ(nodesOf("dynamic").size(), 0U);
  provision(late, lateNode);
  EXPECT_TRUE(eventuallyBound("dynamic", 2));
  EXPECT_EQ(nodesOf("rival").size(), 0U);
}

TEST_F(LiveAttachments, ClaimsAreAllocatedSurviveARestartAndYieldToPreemption) {
  cluster_.apply(urgentClass() + claimTemplate("two", gpuRequest("count: 2")) +
                 claimTemplate("all", gpuRequest("allocationMode: All")) +
                 deviceClaim("common", gpuRequest("count: 4")) +
                 gang("sharers", 3, claims("common") + ", priorityClassName: urgent"));
  ASSERT_TRUE(eventuallyBound("sharers", 3));
  cluster_.apply(gang("low", 2, claimsFrom("two")));
  ASSERT_TRUE(eventuallyBound("low", 2));
  EXPECT_EQ(devicesInUse(), 8U);
  const Value common = cluster_.client().get(fmt::format("{}/common", kDeviceClaims));
  EXPECT_EQ(common["status"]["reservedFor"].items().size(), 3U);
  EXPECT_EQ(common["metadata"]["finalizers"], Value::array({"resource.kubernetes.io/delete-protection"}));

  restartScheduler();
  cluster_.apply(gang("next", 1, claimsFrom("two")));
  ASSERT_TRUE(eventuallyTold("next", "2 nodes lack resource.k8s.io/gpu"));
  cluster_.apply(gang("high", 1, claimsFrom("all") + ", priorityClassName: urgent"));
  ASSERT_TRUE(eventuallyBound("high", 1));
  EXPECT_EQ(nodesOf("sharers").size(), 3U);
  EXPECT_EQ(nodesOf("low").size() + nodesOf("next").size(), 0U);
  EXPECT_EQ(devicesInUse(), 8U);
}

// There are more jobs than devices, so some get one that another had.
TEST_F(LiveAttachments, TelescopesDraTemplatesRunInTheBenchmark) {
  const std::string folder = sharedPath("upstream/telescope/job-scheduling/dra");
  if (folder.empty()) GTEST_SKIP() << "../shared is absent";
  const ScratchFolder scratch;
  const RunResult run = cluster_.muster({"bench", "run", "--node-count=2", "--job-count=20", "--namespaces=1",
                                         "--dra-enabled=true", "--operation-timeout=2m", "--job-template-path",
                                         folder + "/job_template.yaml", "--resource-claim-template-path",
                                         folder + "/resource-claim-template.yaml", "--dir", scratch.path()});
  ASSERT_EQ(run.exitCode, 0) << run.output << run.errors;
  EXPECT_EQ(bench::loadResults({scratch.path()}).at(0).jobs.done, 20);
}

}  // namespace
}  // namespace muster::test::objects
