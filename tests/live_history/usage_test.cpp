#include "base/strings.h"
#include "jobs.h"
#include "manifest/json.h"
#include "support/failures.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::Value;

Value printedBy(LiveCluster& cluster, std::vector<std::string> arguments) {
  arguments.insert(arguments.end(), {"-o", "json"});
  const RunResult result = cluster.muster(arguments);
  EXPECT_EQ(result.exitCode, 0) << result.errors;
  return manifest::parseJson(result.output);
}

std::string rowNames(LiveCluster& cluster, const std::string& by, std::vector<std::string> flags = {}) {
  flags.insert(flags.begin(), {"usage", "--by", by});
  const Value usage = printedBy(cluster, flags);
  return joined(usage["rows"].items(), " ", [&](const Value& row) { return row[by].text(); });
}

const char* const kQueuesOfThreeDialects = R"(
{apiVersion: v1, kind: Namespace, metadata: {name: elsewhere}}
---
{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: red}, spec: {resources: {gpu: {quota: 8, limit: -1},
  cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}}}}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: green}, spec: {weight: 1}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: blue}, spec: {namespaceSelector: {},
  resourceGroups: [{coveredResources: [nvidia.com/gpu],
                    flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: blue}, spec: {clusterQueue: blue}}
)";

TEST(LiveHistory, OutlastsTheJobsAndServeAndIsReplayed) {
  LiveCluster cluster({.fleet = {.nodeCount = 1, .gpus = 8}});
  ASSERT_EQ(cluster.kubectl({"label", "nodes", "--all", "--overwrite", "nvidia.com/gpu.product=H100"}).exitCode, 0);
  cluster.apply(kQueuesOfThreeDialects);
  cluster.apply(NodeFiller{.name = "one", .labels = "kai.scheduler/queue: red"}.yaml() +
                NodeFiller{.name = "two", .labels = "kueue.x-k8s.io/queue-name: blue"}.yaml() +
                NodeFiller{.name = "three",
                           .space = "elsewhere",
                           .podAnnotations = "muster.dev/run-for: 2s, scheduling.volcano.sh/queue-name: green"}
                    .yaml());
  ASSERT_TRUE(cluster.eventually([&] {
    const Value usage = printedBy(cluster, {"usage"});
    return usage["total"]["attempts"] == 3 && usage["running"] == 0;
  }));
  const Value total = printedBy(cluster, {"usage"})["total"];
  EXPECT_NEAR(total["gpuHours"].number() * 3600, 3 * 8 * 2.5, 3 * 8);
  ASSERT_EQ(cluster.kubectl({"delete", "jobs", "--all", "--all-namespaces"}).exitCode, 0);
  cluster.processes().stopProcess("scheduler");
  EXPECT_EQ(printedBy(cluster, {"usage", "--since", "1h"})["total"], total);
  EXPECT_EQ(rowNames(cluster, "queue"), "blue green red");
  EXPECT_EQ(rowNames(cluster, "model"), "H100");
  EXPECT_EQ(rowNames(cluster, "job", {"-n", "elsewhere"}), "elsewhere/three");
  EXPECT_EQ(rowNames(cluster, "job", {"--until", "1h"}), "");
  EXPECT_EQ(cluster.muster({"usage", "--since", "soon"}).exitCode, 2);
  const std::string member = "--kubeconfig=" + cluster.memberKubeconfig();
  EXPECT_TRUE(mentions(cluster.muster({"usage", member}).errors, "no scheduler answers you"));

  cluster.processes().startScheduler(local::Scheduler::Muster);
  ASSERT_TRUE(cluster.eventually([&] { return cluster.muster({"usage", member}).exitCode == 0; }));
  EXPECT_EQ(rowNames(cluster, "job", {member}), "default/one default/two");
  EXPECT_EQ(rowNames(cluster, "queue", {member}), "blue red");
  EXPECT_EQ(cluster.muster({"usage", member, "-n", "elsewhere"}).exitCode, 1);
  EXPECT_EQ(cluster.muster({"usage", member, "-A"}).exitCode, 1);
  EXPECT_EQ(printedBy(cluster, {"usage"})["total"], total);

  // What runs now is replayed from its start, and does not also fill the node.
  cluster.apply(NodeFiller{.name = "four", .podAnnotations = "muster.dev/run-for: 1h"}.yaml());
  ASSERT_TRUE(cluster.eventually([&] { return printedBy(cluster, {"usage"})["running"] == 1; }));
  const Value replay = printedBy(cluster, {"simulate", "--history", "7d"});
  std::map<std::string, int> pods;
  for (const Value& pod : replay["pods"].items())
    ++pods[fmt::format("{} {}", pod["queue"].text(), pod["phase"].text())];
  EXPECT_EQ(pods, (std::map<std::string, int>{
                      {"blue Succeeded", 2}, {"default Succeeded", 2}, {"green Succeeded", 2}, {"red Succeeded", 2}}));
  const Value roomier = printedBy(cluster, {"simulate", "--history", "7d", "--nodes", "3:cpu=8,nvidia.com/gpu=8"});
  EXPECT_LT(roomier["summary"]["waitSeconds"]["p90"].number(), replay["summary"]["waitSeconds"]["p90"].number());
}

}  // namespace
}  // namespace muster::test
