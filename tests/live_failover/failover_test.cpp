#include <algorithm>
#include <atomic>
#include <csignal>

#include "base/files.h"
#include "manifest/json.h"
#include "replicas.h"
#include "support/failures.h"

namespace muster::test {
namespace {

using manifest::Value;

std::multiset<std::string> nodesOfGang(LiveCluster& cluster, const std::string& gang) {
  std::multiset<std::string> nodes;
  for (const Value& pod : cluster.pods("gang=" + gang)) {
    const std::string_view node = pod["spec"]["nodeName"].text();
    if (!node.empty() && pod["metadata"]["deletionTimestamp"].isNull()) nodes.emplace(node);
  }
  return nodes;
}

bool starts(LiveCluster& cluster, const GangText& gang) {
  cluster.apply(gang.yaml());
  return cluster.eventually([&] { return std::ssize(nodesOfGang(cluster, gang.name)) == gang.pods; }, kMinute);
}

bool isWrite(const kube::Request& request) { return request.method != kube::Method::Get && !isLeaseCall(request); }

TEST(LiveFailover, OnlyTheHolderOfTheLeaseWrites) {
  // Before the cluster, whose proxy counts them.
  std::atomic<int> strayWrites = 0;
  std::atomic<int> refusedBinds = 0;
  ReplicatedCluster cluster(4);
  const auto countWritesOf = [&](const std::string& name) {
    cluster.proxy().setRule([&, name](const std::string& client, const kube::Request& request) {
      strayWrites += static_cast<int>(client == name && isWrite(request));
      return Treatment::Pass;
    });
  };
  countWritesOf("b");
  cluster.start("a");
  ASSERT_TRUE(cluster.eventuallyLogs("a", " ready"));
  cluster.start("b", {"--leader-elect-lease-duration=10m"});
  ASSERT_TRUE(cluster.eventually([&] { return cluster.scrape("b", "/readyz") == "ok\n200"; }));
  EXPECT_TRUE(mentions(cluster.log("b"), "standing by"));

  // The standby's watches show nothing of this gang, and it must not hand out the same nodes again.
  cluster.proxy().stallWatches("b");
  ASSERT_TRUE(starts(cluster, {.name = "first", .pods = 2, .gpusEach = 8}));
  EXPECT_EQ(strayWrites, 0);

  // A leader that is paused with binds still to send wakes up to find its lease gone.
  cluster.proxy().setRule([&](const std::string& client, const kube::Request& request) {
    if (client != "a" || !isBind(request)) return Treatment::Pass;
    ++refusedBinds;
    return Treatment::Throttle;
  });
  cluster.apply(GangText{.name = "second", .pods = 2, .gpusEach = 8}.yaml());
  ASSERT_TRUE(cluster.eventually([&] { return refusedBinds >= 2; }));
  cluster.replica("a").signal(SIGSTOP);
  ASSERT_TRUE(cluster.eventually([&] { return nodesOfGang(cluster, "second").size() == 2; }, kMinute));
  EXPECT_EQ(cluster.leader(), "b");
  for (const std::string& node : nodesOfGang(cluster, "second"))
    EXPECT_FALSE(nodesOfGang(cluster, "first").contains(node));
  countWritesOf("a");
  cluster.replica("a").signal(SIGCONT);
  EXPECT_EQ(cluster.replica("a").wait(kMinute), 1);
  EXPECT_TRUE(mentions(cluster.log("a"), "lost the lease"));
  EXPECT_EQ(strayWrites, 0);

  // Neither a crash nor a stop makes the next replica sit out the ten minutes.
  cluster.proxy().setRule({});
  cluster.start("b", {"--leader-elect-lease-duration=10m"});
  ASSERT_TRUE(cluster.eventuallyLogs("b", " ready"));
  EXPECT_EQ(cluster.replica("b").stop(), 0);
  EXPECT_EQ(
      cluster.client().get(kube::resources::leases().path("kube-system", "muster"))["spec"]["holderIdentity"].text(),
      "");

  // A lone leader that cannot renew writes nothing, and carries on once it can.
  cluster.start("a");
  ASSERT_TRUE(cluster.eventually([&] { return cluster.scrape("a", "/metrics").contains("\nmuster_leader 1\n"); }));
  cluster.proxy().setRule([](const std::string&, const kube::Request& request) {
    return isLeaseCall(request) ? Treatment::FailEarly : Treatment::Pass;
  });
  ASSERT_TRUE(cluster.eventually([&] { return cluster.scrape("a", "/metrics").contains("\nmuster_leader 0\n"); }));
  cluster.apply(GangText{.name = "third", .gpusEach = 0}.yaml());
  ASSERT_TRUE(cluster.eventually([&] { return cluster.pods("gang=third").size() == 1; }));
  EXPECT_FALSE(cluster.eventually([&] { return !nodesOfGang(cluster, "third").empty(); }, kSecond));
  cluster.proxy().setRule({});
  EXPECT_TRUE(cluster.eventually([&] { return !nodesOfGang(cluster, "third").empty(); }));
  EXPECT_TRUE(mentions(cluster.log("a"), "regained the lease"));
}

TEST(LiveFailover, ALateBindCostsTheNewerGangItsNode) {
  std::atomic<bool> bindHeld = false;
  ReplicatedCluster cluster(1);
  cluster.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10}");
  cluster.proxy().setRule([&](const std::string& client, const kube::Request& request) {
    if (client != "a" || !isBind(request)) return Treatment::Pass;
    bindHeld = true;
    return Treatment::Hold;
  });
  cluster.start("a");
  cluster.apply(GangText{.name = "late", .gpusEach = 8}.yaml());
  ASSERT_TRUE(cluster.eventually([&] { return bindHeld.load(); }, kMinute));
  cluster.replica("a").stop(0);
  cluster.apply(GangText{.name = "urgent", .gpusEach = 8, .podSpec = "priorityClassName: high"}.yaml());
  ASSERT_TRUE(cluster.eventually([&] { return cluster.pods("gang=urgent").size() == 1; }));
  cluster.start("b", {"--actions=allocate"});
  ASSERT_TRUE(cluster.eventually([&] { return nodesOfGang(cluster, "urgent").size() == 1; }, kMinute));

  cluster.proxy().releaseHeld();
  ASSERT_TRUE(cluster.eventuallyLogs("b", "suspending Job default/"));
  EXPECT_TRUE(cluster.eventually(
      [&] { return nodesOfGang(cluster, "late").size() + nodesOfGang(cluster, "urgent").size() == 1; }));
}

// The names of the metrics in a file of rules or a dashboard.
std::set<std::string> metricsNamedIn(const std::string& file) {
  const std::string text = readFile(sourcePath(file));
  std::set<std::string> names;
  for (size_t at = text.find("muster_"); at != std::string::npos; at = text.find("muster_", at + 1)) {
    names.insert(text.substr(at, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", at) - at));
  }
  return names;
}

TEST(LiveMonitoring, ProbesMetricsAndLogsDescribeTheScheduler) {
  ReplicatedCluster cluster(2);
  cluster.apply(R"(
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 90}
---
{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: team}, spec: {resources: {
  gpu: {quota: 12, limit: 16, overQuotaWeight: 1}, cpu: {quota: 2500, limit: -1}, memory: {quota: -1, limit: -1}}}})");
  cluster.proxy().setRule([](const std::string&, const kube::Request& request) {
    return request.path.starts_with("/api/v1/nodes") ? Treatment::Hold : Treatment::Pass;
  });
  cluster.start("a", {"--log-format=json", "--max-evicted=auto"});
  EXPECT_EQ(cluster.scrape("a", "/healthz"), "ok\n200");
  EXPECT_TRUE(cluster.scrape("a", "/readyz").ends_with("503"));
  EXPECT_TRUE(cluster.scrape("a", "/other").ends_with("404"));
  cluster.proxy().setRule({});
  cluster.proxy().releaseHeld();

  const std::string inQueue = "kai.scheduler/queue: team";
  ASSERT_TRUE(starts(cluster, {.name = "low", .pods = 2, .gpusEach = 8, .labels = inQueue}));
  ASSERT_TRUE(starts(cluster, {.name = "urgent", .gpusEach = 4, .labels = inQueue + ", priorityClassName: high"}));
  const std::string gpus = R"({queue="kai/team",parent="",resource="nvidia.com/gpu"})";
  std::string metrics;
  for (const std::string& line : std::vector<std::string>{
           "muster_leader 1", "muster_pending_pods 2", "muster_gpus 16", "muster_gpus_allocated 4",
           "muster_bind_duration_seconds_count 3", R"(muster_evictions_total{reason="Preempted",unit="job"} 1)",
           "muster_queue_used" + gpus + " 4", "muster_queue_pending" + gpus + " 16",
           "muster_queue_quota" + gpus + " 12",
           R"(muster_queue_quota{queue="kai/team",parent="",resource="cpu"} 2.5)"}) {
    ASSERT_TRUE(cluster.eventually([&] {
      return (metrics = cluster.scrape("a", "/metrics")).contains("\n" + line + "\n");
    })) << line
        << " is not in:\n"
        << metrics;
  }
  EXPECT_EQ(cluster.scrape("a", "/readyz"), "ok\n200");
  for (const char* file : {"deploy/monitoring/alerts.yaml", "deploy/monitoring/dashboard.json"}) {
    for (const std::string& name : metricsNamedIn(file)) {
      EXPECT_TRUE(metrics.contains("\n" + name + " ") || metrics.contains("\n" + name + "{")) << file << ": " << name;
    }
  }

  EXPECT_EQ(cluster.replica("a").stop(), 0);
  const std::string log = cluster.log("a");
  for (size_t at = 0; at < log.size(); at = log.find('\n', at) + 1) {
    const Value record = manifest::parseJson(log.substr(at, log.find('\n', at) - at));
    EXPECT_TRUE(parseTimestamp(record["time"].text()) && record["level"].isText() && record["message"].isText());
  }
  EXPECT_TRUE(mentions(log, R"("level":"info","message":"stopping")"));

  if (findProgram("promtool").empty()) GTEST_SKIP() << "promtool is not on PATH";
  const RunResult checked =
      runProgram({"promtool", "check", "metrics"}, {.input = metrics.substr(0, metrics.size() - 3)});
  EXPECT_EQ(checked.exitCode, 0) << checked.output << checked.errors;
}

}  // namespace
}  // namespace muster::test
