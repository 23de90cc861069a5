#include <algorithm>
#include <csignal>

#include "dialect/core/fields.h"
#include "replicas.h"
#include "support/failures.h"

namespace muster::test {
namespace {

// Its gangs are Jobs of one pod, which takes a whole node unless it is told otherwise.
class BrakedCluster : public ReplicatedCluster {
 public:
  BrakedCluster(int nodes, const std::string& maxEvicted) : ReplicatedCluster(nodes) {
    // So that a slow machine causes no failover of its own. A leader's death is noticed without the lease.
    const std::vector<std::string> flags{"--leader-elect-lease-duration=10m", "--max-evicted=" + maxEvicted};
    apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 90}");
    start("a", flags);
    if (!eventuallyLogs("a", " ready")) fail("serve did not become ready");
    start("b", flags);
    if (!eventually([&] { return scrape("b", "/readyz") == "ok\n200"; }, kMinute)) fail("no standby");
  }

  void submit(const std::string& name, int gpus = kGpusEach) {
    apply(
        GangText{.name = name, .gpusEach = gpus, .podSpec = name.starts_with("urgent") ? "priorityClassName: high" : ""}
            .yaml());
  }
  int64_t running(const std::string& names) {
    return std::ranges::count_if(pods("gang in (" + names + ")"), [](const manifest::Value& each) {
      return !each["spec"]["nodeName"].isNull() && each["metadata"]["deletionTimestamp"].isNull();
    });
  }
  bool comesToRun(const std::string& names, int count = 1) {
    return eventually([&] { return running(names) == count; }, kMinute);
  }
  // Only a decision that left the pod pending leads to this condition.
  bool isTold(const std::string& name, std::string_view reason, std::string_view text) {
    const auto told = [&](const manifest::Value& each) {
      const manifest::Value& condition = dialect::findCondition(each["status"]["conditions"], "PodScheduled");
      return condition["reason"].text() == reason && condition["message"].text().contains(text);
    };
    return eventually([&] { return std::ranges::any_of(pods("gang=" + name), told); }, kMinute);
  }
  bool shows(const std::string& name, const std::string& metric) {
    return eventually([&] { return scrape(name, "/metrics").contains("\n" + metric + "\n"); }, kMinute);
  }
  // What it prints, once the leader has confirmed it.
  std::string order(std::vector<std::string> arguments) {
    arguments.emplace_back("--wait=1m");
    const RunResult result = muster(arguments);
    EXPECT_EQ(result.exitCode, 0);
    EXPECT_EQ(result.errors, "");
    return result.output;
  }
};

TEST(LiveBrakes, APauseHoldsAcrossAFailoverAndARestart) {
  BrakedCluster cluster(2, "auto");
  EXPECT_TRUE(mentions(cluster.order({"pause", "--dry-run"}), "(dry run)"));
  cluster.submit("first");
  ASSERT_TRUE(cluster.comesToRun("first"));

  // The standby's watches never show it the pause.
  cluster.proxy().stallWatches("b");
  EXPECT_TRUE(cluster.order({"pause"}).starts_with("paused"));
  cluster.submit("second");
  ASSERT_TRUE(cluster.isTold("second", "SchedulerPaused", "muster is paused"));
  cluster.replica("a").signal(SIGKILL);
  ASSERT_TRUE(cluster.eventuallyLogs("b", " ready"));
  cluster.proxy().cutWatches();
  cluster.submit("third", 0);
  ASSERT_TRUE(cluster.isTold("third", "SchedulerPaused", "muster is paused"));
  EXPECT_EQ(cluster.running("first,second,third"), 1);
  EXPECT_TRUE(cluster.shows("b", R"(muster_paused{scope="all"} 1)"));
  EXPECT_TRUE(mentions(cluster.muster({"explain", "job/second"}).output, "muster is paused"));
  EXPECT_TRUE(mentions(cluster.muster({"simulate", "--from-cluster"}).errors, "after `muster resume`"));

  // An order that nobody is there to take is obeyed by whoever leads next.
  EXPECT_EQ(cluster.replica("b").stop(), 0);
  EXPECT_EQ(cluster.muster({"resume", "--wait=100ms"}).exitCode, 1);
  const RunResult unawaited = cluster.muster({"pause", "--wait=0"});
  EXPECT_EQ(unawaited.exitCode, 0);
  EXPECT_TRUE(unawaited.output.starts_with("stored")) << unawaited.output;
  const RunResult unheard = cluster.muster({"pause", "--evictions", "--wait=100ms"});
  EXPECT_EQ(unheard.exitCode, 1);
  EXPECT_EQ(unheard.output, "");
  EXPECT_TRUE(mentions(unheard.errors, "no muster serve has confirmed"));
  cluster.start("a");
  ASSERT_TRUE(cluster.comesToRun("first,second,third", 3));
  cluster.submit("urgent");
  ASSERT_TRUE(cluster.isTold("urgent", "Unschedulable", "evictions are paused"));
  EXPECT_EQ(cluster.running("first,second"), 2);

  EXPECT_TRUE(cluster.order({"resume"}).starts_with("resumed"));
  EXPECT_TRUE(cluster.comesToRun("urgent"));
  EXPECT_EQ(cluster.running("first,second"), 1);
}

TEST(LiveBrakes, TheEvictionBrakeTripsAndItsWindowOutlastsAFailover) {
  BrakedCluster cluster(3, "8");
  const std::string minor = "low-1,low-2,low-3";
  for (const char* name : {"low-1", "low-2", "low-3"}) cluster.submit(name);
  ASSERT_TRUE(cluster.comesToRun(minor, 3));
  cluster.submit("urgent-1");
  ASSERT_TRUE(cluster.comesToRun("urgent-1"));
  cluster.submit("urgent-2");
  ASSERT_TRUE(cluster.isTold("urgent-2", "Unschedulable", "eviction brake"));
  for (const char* metric : {"tripped 1", "evicted 8", "limit 8", "plans_held 1"})
    EXPECT_TRUE(cluster.shows("a", std::string("muster_eviction_brake_") + metric)) << metric;
  std::vector<manifest::Value> events;
  ASSERT_TRUE(cluster.eventually([&] {
    events = cluster.client().list("/api/v1/namespaces/kube-system/events?fieldSelector=reason%3DEvictionBrake");
    return !events.empty();
  }));
  EXPECT_TRUE(mentions(events[0]["message"].text(), "evictions have taken 8 accelerators within 10m"));
  EXPECT_TRUE(mentions(cluster.muster({"explain", "job/urgent-2"}).output, "eviction brake"));

  cluster.replica("a").signal(SIGKILL);
  ASSERT_TRUE(cluster.eventuallyLogs("b", " ready"));
  cluster.submit("urgent-3");
  ASSERT_TRUE(cluster.isTold("urgent-3", "Unschedulable", "eviction brake"));
  cluster.submit("small", 0);
  EXPECT_TRUE(cluster.comesToRun("small"));
  EXPECT_EQ(cluster.running(minor), 2);

  // A higher limit leaves room for one more, since the first still counts.
  cluster.start("b", {"--max-evicted=16"});
  ASSERT_TRUE(cluster.comesToRun("urgent-2,urgent-3"));
  EXPECT_TRUE(cluster.shows("b", "muster_eviction_brake_evicted 16"));
  EXPECT_EQ(cluster.running(minor), 1);
}

}  // namespace
}  // namespace muster::test
