#include <csignal>
#include <set>

#include "live_fleet/support.h"

namespace muster::test {
namespace {

using manifest::Value;

size_t distinctAddresses(const std::vector<Value>& pods) {
  std::set<std::string_view> addresses;
  for (const Value& pod : pods) {
    if (pod["status"]["phase"] == "Running") addresses.insert(pod["status"]["podIP"].text());
  }
  return addresses.size();
}

TEST(LiveFleet, TakesPodsThroughTheirLivesAndLeavesRealOnesAlone) {
  LiveCluster cluster({.scheduler = local::Scheduler::None, .fleet = {.nodeCount = 2}, .installCrds = false});
  cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: real}}\n" + boundPod("on-real", "real") +
                boundPod("early", "hand-made") +
                boundPod("plain", "kwok-node-0", "", R"(readinessGates: [{conditionType: example.com/gate}],
                    initContainers: [{name: init, image: none}, {name: side, image: none, restartPolicy: Always}])") +
                boundPod("host", "kwok-node-1", "", "hostNetwork: true") +
                boundPod("timed", "kwok-node-0", "annotations: {muster.dev/run-for: 2s}") +
                boundPod("doomed", "kwok-node-0", "annotations: {muster.dev/fail-after: 0s, muster.dev/exit-code: '7'}",
                         "restartPolicy: Never") +
                boundPod("late", "kwok-node-0", "", "activeDeadlineSeconds: 1") +
                boundPod("typo", "kwok-node-0", "annotations: {muster.dev/run-for: soon}") +
                boundPod("held", "kwok-node-0", "finalizers: [example.com/hold]") +
                boundPod("reserver", "kwok-node-0", "labels: {app: muster-gpu-reservation}") + R"(---
{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {completions: 3, template: {spec: {
  nodeName: kwok-node-1, restartPolicy: Never, containers: [{name: main, image: none}]}}}})");

  ASSERT_TRUE(reachesPhase(cluster, "plain", "Running"));
  const Value plain = cluster.pod("plain");
  EXPECT_EQ(conditionOf(plain, "Ready"), "True");
  EXPECT_EQ(conditionOf(plain, "example.com/gate"), "True");
  EXPECT_EQ(plain["status"]["hostIP"].text(), "127.1.0.10");
  EXPECT_EQ(plain["status"]["initContainerStatuses"].items()[0]["state"]["terminated"]["reason"].text(), "Completed");
  EXPECT_FALSE(plain["status"]["initContainerStatuses"].items()[1]["state"]["running"].isNull());
  ASSERT_TRUE(reachesPhase(cluster, "host", "Running"));
  EXPECT_EQ(cluster.pod("host")["status"]["podIP"].text(), "127.1.0.11");
  ASSERT_TRUE(reachesPhase(cluster, "reserver", "Running"));
  const Value reserver = cluster.pod("reserver")["metadata"];
  EXPECT_EQ(reserver["annotations"]["run.ai/reserve_for_gpu_index"].text(),
            fmt::format("GPU-{}", reserver["uid"].text()));

  const auto ending = [&](const char* pod) {
    return cluster.pod(pod)["status"]["containerStatuses"].items()[0]["state"]["terminated"];
  };
  ASSERT_TRUE(reachesPhase(cluster, "timed", "Succeeded"));
  EXPECT_GE(
      *parseTimestamp(ending("timed")["finishedAt"].text()) - *parseTimestamp(ending("timed")["startedAt"].text()),
      2 * kSecond);
  ASSERT_TRUE(reachesPhase(cluster, "doomed", "Failed"));
  EXPECT_EQ(ending("doomed")["exitCode"].integer(), 7);
  ASSERT_TRUE(reachesPhase(cluster, "late", "Failed"));
  EXPECT_EQ(cluster.pod("late")["status"]["reason"].text(), "DeadlineExceeded");
  EXPECT_TRUE(reachesPhase(cluster, "typo", "Running"));
  EXPECT_TRUE(succeeds(cluster.kubectl({"get", "events"}), "muster.dev/run-for \"soon\" is not a duration"));
  EXPECT_TRUE(succeeds(cluster.kubectl({"wait", "--for=condition=Complete", "job/job"})));

  EXPECT_TRUE(succeeds(cluster.kubectl({"annotate", "pod", "host", "muster.dev/fail-after=0s"})));
  EXPECT_TRUE(reachesPhase(cluster, "host", "Failed"));
  EXPECT_TRUE(succeeds(cluster.kubectl({"delete", "pod", "plain", "held", "on-real", "--wait=false"})));
  EXPECT_TRUE(cluster.eventually([&] { return cluster.pod("plain").isNull(); }));
  EXPECT_TRUE(reachesPhase(cluster, "held", "Failed"));

  cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: hand-made, annotations: {kwok.x-k8s.io/node: fake}}}");
  EXPECT_TRUE(reachesPhase(cluster, "early", "Running"));
  EXPECT_EQ(conditionOf(nodeNamed(cluster, "hand-made"), "Ready"), "True");

  EXPECT_EQ(cluster.pod("on-real")["status"]["phase"].text(), "Pending");
  EXPECT_EQ(conditionOf(nodeNamed(cluster, "real"), "Ready"), "");
  EXPECT_FALSE(cluster.client().find(kube::resources::leases().path("kube-node-lease", "real")));
  EXPECT_EQ(cluster.processes().stopProcess("fleet-kwok-0"), 0);
  EXPECT_FALSE(cluster.processes().logTail("fleet-kwok-0").contains("warn"))
      << cluster.processes().logTail("fleet-kwok-0");
}

TEST(LiveFleet, APodThatEndedBeforeItWasStartedStaysEnded) {
  LiveCluster cluster({.scheduler = local::Scheduler::None, .fleet = {.nodeCount = 1}, .installCrds = false});
  cluster.apply(boundPod("first", "kwok-node-0"));
  ASSERT_TRUE(reachesPhase(cluster, "first", "Running"));
  const Process controller = cluster.processes().process("fleet-kwok-0").value();
  controller.signal(SIGSTOP);
  cluster.apply(boundPod("ended", "kwok-node-0") + boundPod("changed", "kwok-node-0"));
  EXPECT_TRUE(succeeds(cluster.kubectl(
      {"patch", "pod", "ended", "--subresource=status", "--patch", R"({"status": {"phase": "Succeeded"}})"})));
  EXPECT_TRUE(succeeds(cluster.kubectl({"label", "pod", "changed", "team=vision"})));
  controller.signal(SIGCONT);

  EXPECT_TRUE(reachesPhase(cluster, "changed", "Running"));
  cluster.apply(boundPod("last", "kwok-node-0"));
  EXPECT_TRUE(reachesPhase(cluster, "last", "Running"));
  EXPECT_EQ(cluster.pod("ended")["status"]["phase"].text(), "Succeeded");
}

TEST(LiveFleet, ADeadControllerOrRackAffectsOnlyItsOwnNodes) {
  LiveCluster cluster({.scheduler = local::Scheduler::None,
                       .fleet = {.nodeCount = 25,
                                 .nodesPerRack = 5,
                                 .grouped = true,
                                 .nodesPerController = 10,
                                 .settings = {.leaseSeconds = 6}},
                       .installCrds = false});
  const auto isReady = [&](int node) {
    return conditionOf(nodeNamed(cluster, fmt::format("kwok-node-{}", node)), "Ready") == "True";
  };
  const auto addPods = [&](const std::string& prefix) {
    for (int node = 0; node < 25; ++node) {
      cluster.apply(boundPod(prefix + std::to_string(node), fmt::format("kwok-node-{}", node)));
    }
  };
  EXPECT_TRUE(succeeds(cluster.muster({"fleet", "validate"}), "sizes 10, 10, 5"));
  addPods("a");
  EXPECT_TRUE(cluster.eventually([&] { return distinctAddresses(cluster.pods()) == 25; }));

  cluster.processes().process("fleet-kwok-1")->signal(SIGKILL);
  addPods("b");
  EXPECT_TRUE(cluster.eventually([&] { return distinctAddresses(cluster.pods()) == 40; }));
  EXPECT_TRUE(cluster.eventually([&] { return !isReady(10) && !isReady(19); }));
  EXPECT_TRUE(isReady(9) && isReady(20));
  const RunResult broken = cluster.muster({"fleet", "validate", "--success-threshold", "0.6"});
  EXPECT_EQ(broken.exitCode, 1);
  EXPECT_TRUE(mentions(broken.output, "leases        ok       15 of 25"));
  EXPECT_TRUE(mentions(broken.output, "2 of 3; not ready: kwok-controller-1 (group 1: its process has ended"));

  // The new controller must find out which addresses the old one gave away.
  EXPECT_TRUE(succeeds(cluster.muster({"fleet", "create", "--node-count=25", "--nodes-per-rack=5", "--node-gpu=0",
                                       "--group", "--nodes-per-controller=10", "--node-lease-duration-seconds=6"}),
                       "0 created, 0 updated, 25 unchanged"));
  EXPECT_TRUE(cluster.eventually([&] { return distinctAddresses(cluster.pods()) == 50; }));
  EXPECT_TRUE(cluster.eventually([&] { return conditionOf(cluster.pod("a10"), "Ready") == "True"; }));
  EXPECT_TRUE(cluster.eventually([&] { return cluster.muster({"fleet", "validate"}).exitCode == 0; }));

  EXPECT_EQ(cluster.muster({"fleet", "fail", "kwok-node-0", "absent"}).exitCode, 2);
  EXPECT_TRUE(succeeds(cluster.muster({"fleet", "fail", "--all", "--dry-run"}), "Would take down 25 nodes"));
  EXPECT_TRUE(succeeds(cluster.muster({"fleet", "fail", "kwok-node-24", "--rack", "rack-1"}), "Took down 6 nodes"));
  cluster.apply(boundPod("waiting", "kwok-node-5") + boundPod("beside", "kwok-node-4"));
  EXPECT_TRUE(reachesPhase(cluster, "beside", "Running"));
  EXPECT_TRUE(isReady(0) && isReady(4) && !isReady(5) && !isReady(9) && !isReady(24));
  EXPECT_EQ(cluster.pod("waiting")["status"]["phase"].text(), "Pending");
  EXPECT_TRUE(succeeds(cluster.muster({"fleet", "recover", "--all"}), "Brought back 6 nodes"));
  EXPECT_TRUE(reachesPhase(cluster, "waiting", "Running"));
  EXPECT_TRUE(cluster.eventually([&] { return isReady(5) && isReady(24); }));
}

}  // namespace
}  // namespace muster::test
