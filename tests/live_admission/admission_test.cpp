#include <fmt/core.h>
#include <gtest/gtest.h>

#include <csignal>

#include "base/files.h"
#include "dialect/kueue/workload_status.h"
#include "manifest/json.h"
#include "support/live_cluster.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

using dialect::isTrue;
using dialect::kueue::causeOf;
using manifest::Value;

constexpr Duration kPatience = 90 * kSecond;

// Two nodes of four CPUs.
class QueueCluster : public LiveCluster {
 public:
  explicit QueueCluster(std::vector<Value> definitions)
      : LiveCluster({.fleet = {.nodeCount = 2, .cpu = "4"}, .definitions = std::move(definitions)}) {}

  void submit(QueuedJobText job, const std::string& runFor = "1h") {
    job.podAnnotations = "muster.dev/run-for: " + runFor;
    job.podSpec = "schedulerName: muster";
    apply(job.text());
  }

  Value job(const std::string& name) { return *client().find("/apis/batch/v1/namespaces/default/jobs/" + name); }
  Value queueStatus(const std::string& name) {
    return (*client().find("/apis/kueue.x-k8s.io/v1beta2/clusterqueues/" + name))["status"];
  }

  Value workload(const std::string& owner) {
    for (const Value& each : client().list("/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads")) {
      if (each["metadata"]["ownerReferences"].items()[0]["name"].text() == owner) return each;
    }
    return {};
  }

  std::vector<std::string> runningPods(const std::string& owner) {
    std::vector<std::string> uids;
    for (const Value& each : pods("job-name=" + owner)) {
      const bool runs = each["status"]["phase"].text() == "Running" && each["metadata"]["deletionTimestamp"].isNull();
      if (runs) uids.emplace_back(each["metadata"]["uid"].text());
    }
    return uids;
  }

  [[nodiscard]] bool soon(const std::function<bool()>& condition) { return eventually(condition, kPatience); }
  [[nodiscard]] bool soonRuns(const std::string& owner, size_t count) {
    return soon([&] { return runningPods(owner).size() == count; });
  }
  [[nodiscard]] bool soonWaits(const std::string& owner, const std::string& reason) {
    return soon([&] { return causeOf(workload(owner), "QuotaReserved").reason == reason; });
  }
};

void queueRunFinishAndRelease(QueueCluster& cluster) {
  cluster.submit({.name = "first", .pods = 4}, "3s");
  cluster.submit({.name = "second", .queue = "guest", .pods = 5});
  ASSERT_TRUE(cluster.soon([&] { return isTrue(cluster.workload("first"), "Finished"); }));
  EXPECT_EQ(causeOf(cluster.workload("first"), "Finished").reason, "Succeeded");
  EXPECT_EQ(cluster.job("first")["status"]["succeeded"].integer(), 4);
  ASSERT_TRUE(cluster.soonRuns("second", 5));
  EXPECT_EQ(cluster.pods("job-name=second")[0]["spec"]["tolerations"].items()[0]["key"].text(), "spot");
  EXPECT_TRUE(cluster.soon([&] {
    return manifest::toJson(cluster.queueStatus("guest")["flavorsUsage"]).contains(R"("borrowed":"3")") &&
           cluster.queueStatus("team")["admittedWorkloads"].integer(-1) == 0 &&
           isTrue(cluster.workload("second"), "PodsReady") &&
           cluster.workload("first")["metadata"]["finalizers"].isNull();
  }));
  const std::string table = cluster.kubectl({"get", "workloads"}).output;
  EXPECT_TRUE(table.contains("job-second-") && table.contains("guest") && table.contains("True")) << table;
}

void reclaimTheLoan(QueueCluster& cluster) {
  cluster.submit({.name = "owner", .pods = 4});
  ASSERT_TRUE(cluster.soonRuns("owner", 4));
  ASSERT_TRUE(cluster.soonWaits("second", "WaitingForQuota"));
  EXPECT_EQ(causeOf(cluster.workload("second"), "Preempted").reason, "InCohortReclamation");
  const Value marks = cluster.workload("second")["metadata"]["annotations"];
  EXPECT_TRUE(marks["muster.dev/evicted-by"].text().contains(cluster.workload("owner")["metadata"]["uid"].text()));
  const Value victim = cluster.job("second");
  EXPECT_TRUE(victim["spec"]["suspend"].boolean());
  EXPECT_TRUE(victim["spec"]["template"]["spec"]["tolerations"].isNull());
  EXPECT_EQ(victim["status"]["failed"].integer(), 0);
  EXPECT_TRUE(cluster.runningPods("second").empty());

  const RunResult answer = cluster.muster({"explain", "job/second"});
  EXPECT_TRUE(answer.output.contains("is waiting") && answer.output.contains("quota"))
      << answer.output << answer.errors;
  const RunResult queues = cluster.muster({"queues"});
  EXPECT_TRUE(queues.output.contains("  guest")) << queues.output << queues.errors;
}

void surviveAKill(QueueCluster& cluster) {
  const std::vector<std::string> before = cluster.runningPods("owner");
  const Time admitted = dialect::kueue::changedAt(cluster.workload("owner"), "Admitted");
  cluster.processes().process("scheduler")->signal(SIGKILL);
  cluster.processes().stopProcess("scheduler");
  cluster.processes().startScheduler(local::Scheduler::Muster, {"--leader-elect=false"});
  // The webhook may refuse until it is back.
  ASSERT_TRUE(cluster.soon([&] {
    const QueuedJobText late{.name = "late", .pods = 3, .podSpec = "schedulerName: muster"};
    return cluster.kubectl({"create", "-f", "-"}, late.text()).exitCode == 0;
  }));
  ASSERT_TRUE(cluster.soonWaits("late", "WaitingForQuota"));
  EXPECT_EQ(cluster.runningPods("owner"), before);
  EXPECT_EQ(dialect::kueue::changedAt(cluster.workload("owner"), "Admitted"), admitted);

  ASSERT_EQ(cluster.kubectl({"delete", "job", "late", "owner"}).exitCode, 0);
  EXPECT_TRUE(cluster.soonRuns("second", 5));
  EXPECT_TRUE(cluster.soon([&] { return cluster.workload("owner").isNull(); }));
}

void queueAPlainPod(QueueCluster& cluster) {
  cluster.apply(
      R"({apiVersion: v1, kind: Pod, metadata: {name: lone, namespace: default, labels: {kueue.x-k8s.io/queue-name: team},
    annotations: {muster.dev/run-for: 1h}}, spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}})");
  EXPECT_TRUE(cluster.soon([&] { return cluster.pod("lone")["status"]["phase"].text() == "Running"; }));
  EXPECT_TRUE(isTrue(cluster.workload("lone"), "Admitted"));
}

void restartAJobSetAndLiftAGate(QueueCluster& cluster) {
  const auto role = [](const std::string& name, const std::string& runFor) {
    const QueuedJobText pods{.podAnnotations = "muster.dev/run-for: " + runFor, .podSpec = "schedulerName: muster"};
    return fmt::format("{{name: {}, template: {{spec: {{backoffLimit: 0, template: {}}}}}}}", name, pods.podTemplate());
  };
  const auto phaseOfWaiter = [&] { return std::string(cluster.pod("waiter")["status"]["phase"].text()); };
  cluster.apply(clusterQueueText("solo", 2) + fmt::format(R"(---
{{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {{name: run, namespace: default, labels: {{kueue.x-k8s.io/queue-name: solo}}}},
  spec: {{failurePolicy: {{maxRestarts: 1}}, replicatedJobs: [{}, {}]}}}})",
                                                          role("prep", "1s"), role("main", "1h")));
  ASSERT_TRUE(cluster.soonRuns("run-main-0", 1));
  cluster.submit({.name = "next", .queue = "solo"});
  ASSERT_TRUE(cluster.soonRuns("next", 1));

  // `muster uninstall` does this to a pod that waits.
  cluster.apply(
      R"({apiVersion: v1, kind: Pod, metadata: {name: waiter, namespace: default, labels: {kueue.x-k8s.io/queue-name: solo}},
    spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}})");
  ASSERT_TRUE(cluster.soonWaits("waiter", "WaitingForQuota"));
  ASSERT_EQ(cluster.kubectl({"patch", "pod", "waiter", "--type=merge", "-p", R"({"spec": {"schedulingGates": null}})"})
                .exitCode,
            0);

  ASSERT_EQ(cluster.kubectl({"delete", "pod", "-l", "job-name=run-main-0", "--wait=false"}).exitCode, 0);
  ASSERT_TRUE(cluster.soonWaits("run", "WaitingForQuota"));
  EXPECT_EQ(causeOf(cluster.workload("run"), "Evicted").reason, "ReclaimedPodsNeeded");
  ASSERT_EQ(cluster.kubectl({"delete", "job", "next"}).exitCode, 0);
  ASSERT_TRUE(cluster.soonRuns("run-main-0", 1));
  EXPECT_EQ(cluster.kubectl({"get", "jobset", "run", "-o", "jsonpath={.status.restarts}"}).output, "1");

  EXPECT_EQ(phaseOfWaiter(), "Pending");
  ASSERT_EQ(cluster.kubectl({"delete", "jobset", "run"}).exitCode, 0);
  EXPECT_TRUE(cluster.soon([&] { return phaseOfWaiter() == "Running"; }));
  EXPECT_TRUE(isTrue(cluster.workload("waiter"), "Admitted"));
}

void playAll(std::vector<Value> definitions) {
  QueueCluster cluster(std::move(definitions));
  const std::string cohort = "cohortName: lab, preemption: {reclaimWithinCohort: Any}";
  cluster.apply(flavorAndClassesText("tolerations: [{key: spot, operator: Exists}]") +
                clusterQueueText("team", 4, cohort) + clusterQueueText("guest", 2, cohort));
  ASSERT_TRUE(cluster.soon([&] { return !cluster.queueStatus("guest").isNull(); }));
  for (const auto& part :
       {queueRunFinishAndRelease, reclaimTheLoan, surviveAKill, queueAPlainPod, restartAJobSetAndLiftAGate}) {
    ASSERT_NO_FATAL_FAILURE(part(cluster));
  }
  const std::string log = readFile(cluster.processes().logPath("scheduler"));
  EXPECT_FALSE(log.contains("refused")) << log;
}

TEST(LiveAdmission, UnderMustersDefinitions) { playAll({}); }

TEST(LiveAdmission, UnderTheUpstreamDefinitions) {
  std::vector<Value> definitions = upstreamDefinitions();
  if (definitions.empty()) GTEST_SKIP() << "../shared is absent";
  playAll(std::move(definitions));
}

}  // namespace
}  // namespace muster::test
