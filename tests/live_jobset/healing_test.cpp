#include <fmt/core.h>
#include <gtest/gtest.h>

#include <csignal>
#include <set>

#include "base/files.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/conversion.h"
#include "manifest/json.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::Value;

// Two racks of three nodes, and a queue that knows of them.
class LiveHealing : public testing::Test {
 protected:
  LiveHealing() {
    cluster_.apply(R"(
{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: hall},
 spec: {levels: [{nodeLabel: muster.dev/rack}, {nodeLabel: kubernetes.io/hostname}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: gpu},
 spec: {topologyName: hall, nodeLabels: {muster.dev/node-pool: default}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: team}, spec: {namespaceSelector: {},
 resourceGroups: [{coveredResources: [nvidia.com/gpu],
                   flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: team, namespace: default}, spec: {clusterQueue: team}}
)");
  }

  void submit(const std::string& policy, const std::string& job, const std::string& labels = "",
              const std::string& placement = "schedulerName: muster") {
    cluster_.apply(fmt::format(R"(
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {{name: train, namespace: default, labels: {{{2}}}, annotations: {{muster.dev/replace-after: 1s}}}}
spec:
  failurePolicy: {{{0}}}
  replicatedJobs:
    - name: w
      replicas: 2
      template:
        spec:
          {{parallelism: 1, completions: 1, {1}, template: {{
            metadata: {{annotations: {{muster.dev/run-for: 24h, {4}}}}},
            spec: {{{3}, restartPolicy: Never,
                    containers: [{{name: c, image: work, resources: {{limits: {{nvidia.com/gpu: 8}}}}}}]}}}}}}
)",
                               policy, job, labels, placement,
                               labels.empty() ? "" : "kueue.x-k8s.io/podset-required-topology: muster.dev/rack"));
  }

  Value jobSet() { return cluster_.client().get("/apis/jobset.x-k8s.io/v1alpha2/namespaces/default/jobsets/train"); }
  Value workload() { return cluster_.client().list("/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads").at(0); }

  // Returns the uid of each running pod, by its node.
  std::map<std::string, std::string> running() {
    std::map<std::string, std::string> pods;
    for (const Value& pod : cluster_.pods()) {
      if (pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].isNull())
        pods[std::string(pod["spec"]["nodeName"].text())] = pod["metadata"]["uid"].text();
    }
    return pods;
  }

  bool runsWithout(const std::string& node) {
    return cluster_.eventually(
        [&] {
          const auto pods = running();
          return pods.size() == 2 && !pods.contains(node) && cluster_.pods().size() == 2;
        },
        kMinute);
  }

  void fail(const std::string& node) { ASSERT_EQ(cluster_.muster({"fleet", "fail", node}).exitCode, 0); }

  LiveCluster cluster_{{.fleet = {.nodeCount = 6, .gpus = 8, .nodesPerRack = 3}}};
};

const std::string kInPlacePolicy = "restartStrategy: InPlaceRestart, maxRestarts: 0";
const std::string kInPlaceJobSpec = "backoffLimit: 2147483647, podReplacementPolicy: Failed";

const std::string kInTeam = "kueue.x-k8s.io/queue-name: team";

TEST_F(LiveHealing, AQueuedJobSetThatRestartsWholeKeepsItsQuotaAndItsRestarts) {
  submit("maxRestarts: 0", "backoffLimit: 0", kInTeam);
  ASSERT_TRUE(runsWithout(""));
  for (int fault = 0; fault < 2; ++fault) {
    const Value admitted = workload()["status"]["admission"];
    const std::string node = running().begin()->first;
    fail(node);
    ASSERT_TRUE(runsWithout(node));
    EXPECT_TRUE(cluster_.eventually([&] { return workload()["status"]["admission"] != admitted; }));
  }
  EXPECT_TRUE(workload()["status"]["schedulingStats"].isNull()) << manifest::toJson(workload()["status"]);
  EXPECT_EQ(jobSet()["status"]["restarts"], 0);
}

TEST_F(LiveHealing, AQueuedJobSetIsMendedInItsRackAndThenMovesWithoutSpendingARestart) {
  submit("maxRestarts: 0", "backoffLimit: 9, podReplacementPolicy: Failed", kInTeam);
  ASSERT_TRUE(runsWithout(""));
  const Value admitted = workload()["status"]["admission"];
  const std::string first = running().begin()->first;
  fail(first);
  ASSERT_TRUE(runsWithout(first));
  EXPECT_TRUE(cluster_.eventually([&] { return workload()["status"]["admission"] != admitted; }));
  EXPECT_TRUE(workload()["status"]["schedulingStats"].isNull()) << manifest::toJson(workload()["status"]);

  const auto before = running();
  const std::string second = before.begin()->first;
  fail(second);
  ASSERT_TRUE(cluster_.eventually([&] {
    return workload()["status"]["unhealthyNodes"] == Value::array({Value::object({{"name", second}})});
  })) << manifest::toJson(workload()["status"]);
  ASSERT_TRUE(runsWithout(second));
  for (const auto& [node, uid] : running()) EXPECT_FALSE(before.contains(node));
  const Value status = workload()["status"];
  ASSERT_EQ(status["schedulingStats"]["evictions"].items().size(), 1) << manifest::toJson(status);
  EXPECT_EQ(status["schedulingStats"]["evictions"].items()[0]["reason"], "NodeFailures");
  EXPECT_TRUE(status["unhealthyNodes"].isNull());
  EXPECT_EQ(jobSet()["status"]["restarts"], 0);

  Value faults;
  EXPECT_TRUE(cluster_.eventually([&] {
    faults = manifest::parseJson(cluster_.muster({"explain", "jobset/train", "-o", "json"}).output)["faults"];
    return faults.items().size() == 2 && !faults.items()[1]["ended"].isNull();
  })) << manifest::toJson(faults);
}

TEST_F(LiveHealing, AWorkloadWithoutPodsHasOnlyItsLostNodeReplaced) {
  cluster_.apply(R"({apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, metadata: {name: w, namespace: default},
    spec: {queueName: team, podSets: [{name: w, count: 2, topologyRequest: {required: muster.dev/rack}, template: {spec: {
      schedulerName: muster, containers: [{name: c, image: work, resources: {requests: {nvidia.com/gpu: 8}}}]}}}]}})");
  const auto hosts = [&] {
    std::set<std::string> names;
    const Value assignments = workload()["status"]["admission"]["podSetAssignments"];
    for (const Value& podSet : assignments.items()) {
      for (const auto& domain : dialect::kueue::decodeAssignedDomains(podSet["topologyAssignment"]))
        names.insert(domain.values.back());
    }
    return names;
  };
  ASSERT_TRUE(cluster_.eventually([&] { return hosts().size() == 2; }));
  const std::set<std::string> before = hosts();
  fail(*before.begin());
  EXPECT_TRUE(cluster_.eventually([&] { return !hosts().contains(*before.begin()); }));
  EXPECT_TRUE(hosts().contains(*before.rbegin()));
  EXPECT_TRUE(cluster_.eventually([&] { return workload()["status"]["unhealthyNodes"].isNull(); }));
}

TEST_F(LiveHealing, InPlaceOnlyTheLostPodIsRemadeAndMustersRestartIsNotCounted) {
  submit(kInPlacePolicy, kInPlaceJobSpec);
  const auto isAtAttempt = [&](int attempt) {
    return cluster_.eventually([&] { return jobSet()["status"]["currentInPlaceRestartAttempt"] == attempt; });
  };
  ASSERT_TRUE(isAtAttempt(0));
  const auto before = running();
  fail(before.begin()->first);
  ASSERT_TRUE(isAtAttempt(1)) << manifest::toJson(jobSet());
  EXPECT_EQ(running()[before.rbegin()->first], before.rbegin()->second);

  // A restart that muster did not cause is one too many.
  const std::string pod(cluster_.pods().at(0)["metadata"]["name"].text());
  cluster_.kubectl({"annotate", "--overwrite", "pod", pod, "jobset.sigs.k8s.io/in-place-restart-attempt=2"});
  ASSERT_TRUE(cluster_.eventually([&] { return dialect::isTrue(jobSet(), "Failed"); }));
  EXPECT_EQ(dialect::conditionOf(jobSet(), "Failed")["reason"], "ReachedMaxRestarts");
}

TEST_F(LiveHealing, RestartJobMakesOnlyTheFailedJobAgainUpToTheLimit) {
  submit("maxRestarts: 1, rules: [{action: RestartJob}]", "backoffLimit: 0");
  const auto podOf = [&](int job) {
    const auto pods = cluster_.pods(fmt::format("jobset.sigs.k8s.io/job-index={}", job));
    return pods.size() == 1 && pods[0]["status"]["phase"] == "Running" ? pods[0]["metadata"] : Value();
  };
  const auto crash = [&](const Value& pod) {
    cluster_.kubectl({"annotate", "pod", std::string(pod["name"].text()), "muster.dev/fail-after=1ms"});
  };
  ASSERT_TRUE(runsWithout(""));
  const Value other = podOf(0)["uid"];
  crash(podOf(1));
  ASSERT_TRUE(cluster_.eventually([&] { return podOf(1)["labels"]["jobset.sigs.k8s.io/job-restart-attempt"] == "1"; }));
  EXPECT_EQ(podOf(0)["uid"], other);
  const Value status = jobSet()["status"];
  EXPECT_EQ(status["restarts"], 0);
  EXPECT_EQ(manifest::toJson(status["replicatedJobsStatus"].items()[0]["jobRestartsCountTowardsMax"]), "[0,1]");
  crash(podOf(0));
  ASSERT_TRUE(cluster_.eventually([&] { return dialect::isTrue(jobSet(), "Failed"); }));
  EXPECT_EQ(dialect::conditionOf(jobSet(), "Failed")["reason"], "ReachedMaxRestarts");
}

// The fleet does not run this node, so the test plays its kubelet, with the real agent.
TEST_F(LiveHealing, TheAgentHoldsItsWorkerBackUntilAllHaveComeAndEndsItWhenOneRestarts) {
  cluster_.apply("{apiVersion: v1, kind: Node, metadata: {name: plain}}");
  submit("restartStrategy: InPlaceRestart, maxRestarts: 5", kInPlaceJobSpec, "", "nodeName: plain");
  ASSERT_TRUE(cluster_.eventually([&] { return cluster_.pods().size() == 2; }));
  const ScratchFolder folder;
  const std::string log = folder.path() + "/log";
  const auto agentOf = [&](size_t pod, const std::string& command) {
    return Process::start({"env", "JOBSET_NAME=train", "IN_PLACE_RESTART_EXIT_CODE=42", "WORKER_COMMAND=" + command,
                           fmt::format("POD_NAME={}", cluster_.pods()[pod]["metadata"]["name"].text()), musterBinary(),
                           "restart-agent", "--kubeconfig", cluster_.kubeconfig()},
                          log, Process::Lifetime::EndsWithParent);
  };
  const Process first = agentOf(0, "echo first works; sleep 100");
  ASSERT_TRUE(cluster_.eventually(
      [&] { return cluster_.pods()[0]["metadata"]["annotations"][dialect::kInPlaceAttemptAnnotation] == "0"; }));
  EXPECT_FALSE(cluster_.eventually([&] { return readFile(log).contains("first works"); }, kSecond));
  ASSERT_EQ(agentOf(1, "exit 7").wait(20 * kSecond), 7) << readFile(log) << manifest::toJson(jobSet()["status"]);
  ASSERT_TRUE(cluster_.eventually([&] { return readFile(log).contains("first works"); }));

  const Process second = agentOf(1, "trap 'echo second saves; exit' TERM; echo second works; sleep 100 & wait");
  EXPECT_EQ(first.wait(kMinute), 42);
  EXPECT_EQ(agentOf(0, "true").wait(kMinute), 0);
  ASSERT_TRUE(cluster_.eventually([&] { return readFile(log).contains("second works"); }));
  second.signal(SIGTERM);
  EXPECT_EQ(second.wait(kMinute), 143);
  EXPECT_TRUE(readFile(log).contains("second saves"));
}

}  // namespace
}  // namespace muster::test
