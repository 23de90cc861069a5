#include <set>

#include "base/files.h"
#include "fleet/pools.h"
#include "live_fleet/support.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

using manifest::Value;

constexpr Duration kPatience = 90 * kSecond;

void runFlexJobs(std::vector<Value> definitions) {
  local::ClusterOptions options;
  options.definitions = std::move(definitions);
  options.fleet.pools = fleet::readPools(sourcePath("examples/flex/pools.yaml"));
  options.fleet.settings.refusals = 1;
  LiveCluster cluster(options);
  const auto all = [&](const std::string& path) { return cluster.client().list(path); };
  const auto nodes = [&] { return all(kube::resources::nodes().path()).size(); };
  const auto requests = [&] { return all("/apis/autoscaling.x-k8s.io/v1/provisioningrequests"); };
  const auto job = [&](const char* name) {
    return cluster.client().get(kube::resources::jobs().path("default", name));
  };
  const auto workloadOf = [&](const char* name) {
    for (const Value& workload : all("/apis/kueue.x-k8s.io/v1beta2/workloads")) {
      if (workload["metadata"]["ownerReferences"].items()[0]["name"] == name) return workload;
    }
    return Value();
  };
  const auto isClean = [&] { return nodes() == 0 && requests().empty() && all("/api/v1/podtemplates").empty(); };
  Value train = manifest::parseYaml(readFile(sourcePath("examples/flex/job.yaml")));
  cluster.apply(readFile(sourcePath("examples/flex/queues.yaml")));
  cluster.client().create(train);

  // The first request is refused. While the second waits, the job has no pods, and muster is killed.
  ASSERT_TRUE(cluster.eventually(
      [&] {
        const std::vector<Value> made = requests();
        return made.size() == 1 && made[0]["metadata"]["name"].text().ends_with("-dws-prov-2");
      },
      kPatience))
      << manifest::toYaml(workloadOf("train"));
  const std::vector<std::string> serve = cluster.processes().argumentsOf("scheduler");
  cluster.processes().stopProcess("scheduler", 0);
  const Value request = requests()[0];
  EXPECT_EQ(request["spec"]["parameters"]["maxRunDurationSeconds"].text(), "3600");
  EXPECT_EQ(request["spec"]["podSets"].items()[0]["count"].integer(), 4);
  if (conditionOf(request, "Provisioned") != "True") {
    EXPECT_TRUE(job("train")["spec"]["suspend"].boolean());
    EXPECT_TRUE(cluster.pods().empty());
  }
  cluster.processes().startProcess("scheduler", serve);

  ASSERT_TRUE(cluster.eventually([&] { return job("train")["status"]["ready"] == 4; }, kPatience))
      << manifest::toYaml(workloadOf("train"));
  ASSERT_EQ(requests().size(), 1U);
  EXPECT_EQ(requests()[0]["metadata"]["uid"], request["metadata"]["uid"]);
  std::set<std::string> used;
  for (const Value& pod : cluster.pods()) {
    used.emplace(pod["spec"]["nodeName"].text());
    EXPECT_EQ(pod["metadata"]["annotations"]["autoscaling.x-k8s.io/consume-provisioning-request"],
              request["metadata"]["name"]);
    EXPECT_EQ(pod["spec"]["nodeSelector"]["autoscaling.gke.io/provisioning-request"].text("none"),
              requests()[0]["status"]["provisioningClassDetails"]["ResizeRequestName"].text());
  }
  EXPECT_EQ(used.size(), 4U);
  EXPECT_EQ(nodes(), 4U);
  EXPECT_TRUE(succeeds(cluster.muster({"fleet", "validate"})));

  EXPECT_TRUE(succeeds(cluster.kubectl({"annotate", "pods", "--all", "--overwrite", "muster.dev/run-for=0s"})));
  EXPECT_TRUE(cluster.eventually([&] { return conditionOf(workloadOf("train"), "Finished") == "True" && isClean(); },
                                 kPatience));
  EXPECT_EQ(conditionOf(job("train"), "Complete"), "True");

  // This one outlasts its nodes.
  train.at("metadata").at("name") = "overrun";
  train.at("metadata").at("annotations").at("provreq.kueue.x-k8s.io/maxRunDurationSeconds") = "2";
  cluster.client().create(train);
  EXPECT_TRUE(
      cluster.eventually([&] { return workloadOf("overrun")["spec"]["active"] == false && isClean(); }, kPatience));
  EXPECT_TRUE(mentions(manifest::toYaml(workloadOf("overrun")["status"]), "The nodes were granted for 2s"));
  EXPECT_TRUE(cluster.eventually([&] { return job("overrun")["spec"]["suspend"].boolean(); }));
}

TEST(LiveFlex, AJobStartsFromZeroNodes) { runFlexJobs({}); }

TEST(LiveFlex, AJobStartsFromZeroNodesUnderTheUpstreamDefinitions) {
  std::vector<Value> definitions = upstreamDefinitions();
  if (definitions.empty()) GTEST_SKIP() << "../shared is absent";
  runFlexJobs(std::move(definitions));
}

TEST(LiveFlex, ASliceComesForPodsThatFitNowhere) {
  const fleet::NodePool slice{.name = "slice", .maxNodes = 4, .whole = true, .resources = {"google.com/tpu=4"}};
  LiveCluster cluster({.fleet = {.pools = {slice}, .settings = {.provisionAfter = 0, .scaleDownAfter = 2 * kSecond}},
                       .installCrds = false});
  const auto nodes = [&] { return cluster.client().list(kube::resources::nodes().path()).size(); };
  cluster.apply(
      "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: none, resources: {limits: "
      "{google.com/tpu: 4}}}]}}");
  EXPECT_TRUE(
      cluster.eventually([&] { return cluster.pod("p")["status"]["phase"] == "Running" && nodes() == 4; }, kPatience));
  cluster.client().remove(kube::resources::pods().path("default", "p"));
  EXPECT_TRUE(cluster.eventually([&] { return nodes() == 0; }, kPatience));
}

}  // namespace
}  // namespace muster::test
