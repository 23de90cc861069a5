#include <fmt/core.h>
#include <gtest/gtest.h>

#include <set>

#include "base/files.h"
#include "manifest/json.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::Value;
using NodeNames = std::set<std::string>;

constexpr Duration kLongWait = 120 * kSecond;

std::string wholeNodeJobSpec(int pods) {
  return fmt::format(
      "{{completionMode: Indexed, parallelism: {0}, completions: {0}, backoffLimit: 0, template: {{metadata: {{labels: "
      "{{app: train}}, annotations: {{muster.dev/run-for: 1h}}}}, spec: {{schedulerName: muster, restartPolicy: Never, "
      "containers: [{{name: c, image: i, resources: {{limits: {{nvidia.com/gpu: 8}}}}}}]}}}}}}",
      pods);
}

std::string wholeNodePod(const std::string& name, const std::string& spec) {
  return fmt::format(
      "{{apiVersion: v1, kind: Pod, metadata: {{name: {}}}, spec: {{schedulerName: muster, restartPolicy: Never, {}, "
      "containers: [{{name: c, image: i, resources: {{limits: {{nvidia.com/gpu: 8}}}}}}]}}}}",
      name, spec);
}

NodeNames runningOn(LiveCluster& cluster, const std::string& selector) {
  NodeNames nodes;
  for (const Value& pod : cluster.pods(selector)) {
    if (pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].isNull())
      nodes.emplace(pod["spec"]["nodeName"].text());
  }
  return nodes;
}

Value nodeNamed(LiveCluster& cluster, const std::string& name) {
  return cluster.client().get(kube::resources::nodes().path({}, name));
}

std::vector<Value> eventsWhere(LiveCluster& cluster, const std::string& fields) {
  return cluster.client().list(kube::withQuery("/api/v1/events", "fieldSelector", fields));
}

std::string whyWaiting(LiveCluster& cluster, const std::string& pod) {
  return manifest::toJson(cluster.pod(pod)["status"]);
}

TEST(LiveMaintenance, AGangRoutesAroundANodeThatFailsItsPods) {
  LiveCluster cluster({.fleet = {.nodeCount = 6, .gpus = 8}});
  // The gang starts on the last nodes, which it would not choose again by itself.
  ASSERT_EQ(cluster.kubectl({"cordon", "kwok-node-0", "kwok-node-1", "kwok-node-2"}).exitCode, 0);
  cluster.apply(wholeNodePod("probe", "nodeSelector: {kubernetes.io/hostname: kwok-node-2}"));
  ASSERT_TRUE(cluster.eventually([&] { return whyWaiting(cluster, "probe").contains("cordoned"); }, kLongWait));
  cluster.client().remove(kube::resources::pods().path("default", "probe"));
  cluster.apply(
      "{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: train}, spec: {failurePolicy: "
      "{maxRestarts: 3}, replicatedJobs: [{name: w, template: {spec: " +
      wholeNodeJobSpec(3) + "}}]}}");
  const auto attempt = [&](int count) {
    return runningOn(cluster, fmt::format("jobset.sigs.k8s.io/restart-attempt={}", count));
  };
  ASSERT_TRUE(cluster.eventually([&] { return attempt(0).size() == 3; }, kLongWait));
  ASSERT_EQ(attempt(0), (NodeNames{"kwok-node-3", "kwok-node-4", "kwok-node-5"}));
  ASSERT_EQ(cluster.kubectl({"uncordon", "kwok-node-0", "kwok-node-1", "kwok-node-2"}).exitCode, 0);

  const std::string bad = "kwok-node-3";
  ASSERT_EQ(cluster.kubectl({"annotate", "node", bad, "muster.dev/fail-after=0s"}).exitCode, 0);
  ASSERT_TRUE(cluster.eventually([&] { return attempt(1).size() == 3; }, kLongWait));
  const NodeNames second = attempt(1);
  EXPECT_TRUE(!second.contains(bad) && second.contains("kwok-node-4") && second.contains("kwok-node-5"))
      << testing::PrintToString(second);
  EXPECT_TRUE(eventsWhere(cluster, "reason=NodeSkipped").empty());

  // Two more jobs fail there, and then none is sent.
  const std::string onBad = fmt::format("nodeSelector: {{kubernetes.io/hostname: {}}}", bad);
  for (const char* name : {"second", "third"}) cluster.apply(wholeNodePod(name, onBad));
  const auto because = [&] { return nodeNamed(cluster, bad)["metadata"]["annotations"]["muster.dev/skipped-because"]; };
  ASSERT_TRUE(cluster.eventually([&] { return !because().isNull(); }, kLongWait));
  EXPECT_EQ(because(), "3 different jobs failed on it: default/second, default/third, default/train");
  EXPECT_TRUE(cluster.eventually([&] { return eventsWhere(cluster, "reason=NodeSkipped").size() == 1; }, kLongWait));
  cluster.apply(wholeNodePod("fourth", onBad));
  ASSERT_TRUE(
      cluster.eventually([&] { return whyWaiting(cluster, "fourth").contains("skipped for failing"); }, kLongWait));

  ASSERT_EQ(cluster.kubectl({"annotate", "node", bad, "muster.dev/fail-after-"}).exitCode, 0);
  ASSERT_EQ(cluster.kubectl({"annotate", "node", bad, "muster.dev/skipped-until-"}).exitCode, 0);
  EXPECT_TRUE(cluster.eventually([&] { return cluster.pod("fourth")["spec"]["nodeName"] == bad; }, kLongWait));
  EXPECT_EQ(attempt(1), second);
}

TEST(LiveMaintenance, ADrainOfThreeNodesRestartsAGangOnce) {
  LiveCluster cluster({.fleet = {.nodeCount = 8, .gpus = 8}});
  cluster.apply("{apiVersion: batch/v1, kind: Job, metadata: {name: train}, spec: " + wholeNodeJobSpec(4) + "}");
  ASSERT_TRUE(cluster.eventually([&] { return runningOn(cluster, "app=train").size() == 4; }, kLongWait));
  const NodeNames first = runningOn(cluster, "app=train");
  const std::vector<std::string> drained(first.begin(), std::prev(first.end()));
  const auto drain = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), "drain");
    arguments.insert(arguments.end(), drained.begin(), drained.end());
    return cluster.muster(arguments);
  };
  const auto cordoned = [&] {
    return cluster.client().list("/api/v1/nodes?fieldSelector=spec.unschedulable%3Dtrue").size();
  };

  EXPECT_EQ(drain({"no-such-node"}).exitCode, 2);
  EXPECT_EQ(cluster.muster({"drain", "-l", "no=match"}).exitCode, 2);
  const RunResult rehearsed = drain({"--dry-run", "-o", "json"});
  ASSERT_EQ(rehearsed.exitCode, 0) << rehearsed.errors;
  EXPECT_EQ(
      manifest::toJson(manifest::parseJson(rehearsed.output)["gangs"]),
      R"([{"namespace":"default","name":"train","queue":"default","pods":4,"podsOnNodes":3,"outcome":"requeued"}])");
  EXPECT_EQ(cordoned(), 0);

  // The drain is given while no scheduler runs, so only the nodes can tell the next one of it.
  cluster.processes().stopProcess("scheduler");
  const RunResult unserved = drain({"--timeout", "1ms"});
  EXPECT_EQ(unserved.exitCode, 1);
  EXPECT_TRUE(unserved.errors.contains("still have pods there: default/train")) << unserved.errors;
  EXPECT_EQ(cordoned(), 3);
  cluster.processes().startScheduler(local::Scheduler::Muster);
  const RunResult done = drain({"--timeout", "2m"});
  ASSERT_EQ(done.exitCode, 0) << done.errors;

  NodeNames second;
  const auto moved = [&] {
    second = runningOn(cluster, "app=train");
    return second.size() == 4 && !second.contains(drained[0]);
  };
  ASSERT_TRUE(cluster.eventually(moved, kLongWait));
  for (const std::string& node : drained) EXPECT_FALSE(second.contains(node)) << node;
  EXPECT_TRUE(second.contains(*first.rbegin()));
  EXPECT_EQ(cluster.client().get(kube::resources::jobs().path("default", "train"))["status"]["failed"].integer(), 0);
  const std::string log = readFile(cluster.processes().logPath("scheduler"));
  EXPECT_TRUE(log.contains("suspending") && log.find("suspending") == log.rfind("suspending")) << log;

  // An uncordon ends it. With a deadline, the node then takes only what ends in time.
  const std::string& node = drained[0];
  ASSERT_EQ(cluster.kubectl({"uncordon", node}).exitCode, 0);
  const auto tidied = [&] {
    return nodeNamed(cluster, node)["metadata"]["annotations"]["muster.dev/drain-by"].isNull();
  };
  ASSERT_TRUE(cluster.eventually(tidied, kLongWait));
  ASSERT_EQ(cluster.muster({"drain", "-l", "kubernetes.io/hostname=" + node, "--by", "1h"}).exitCode, 0);
  const std::string there = fmt::format("nodeSelector: {{kubernetes.io/hostname: {}}}, activeDeadlineSeconds: ", node);
  cluster.apply(wholeNodePod("long", there + "7200"));
  ASSERT_TRUE(
      cluster.eventually([&] { return whyWaiting(cluster, "long").contains("about to be drained"); }, kLongWait));
  cluster.apply(wholeNodePod("short", there + "600"));
  EXPECT_TRUE(cluster.eventually([&] { return cluster.pod("short")["spec"]["nodeName"] == node; }, kLongWait));
  EXPECT_EQ(runningOn(cluster, "app=train"), second);
}

}  // namespace
}  // namespace muster::test
