#include <set>

#include "base/sha1.h"
#include "dialect/core/fields.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "stage.h"

namespace muster::test {
namespace {

using manifest::toJson;
using manifest::Value;
using Job = QueuedJobText;
using Texts = std::vector<std::string>;

constexpr auto kPreempts = "preemption: {withinClusterQueue: LowerPriority}";
constexpr auto kSpotFlavor = "nodeLabels: {pool: spot}, tolerations: [{key: spot, operator: Exists}]";

std::string checkedQueue() {
  return flavorAndClassesText() +
         kueueObjectText(
             "AdmissionCheck", "gate",
             "spec: {controllerName: example.com/gate}, status: {conditions: [{type: Active, status: 'True'}]}") +
         clusterQueueText("team", 2, "admissionChecksStrategy: {admissionChecks: [{name: gate}]}");
}

void answerCheck(Stage& stage, const std::string& members) {
  stage.patch("Workload", "a",
              fmt::format("status: {{admissionChecks: [{{name: gate, message: why, lastTransitionTime: '{}', {}}}]}}",
                          formatTimestamp(stage.now), members));
}

TEST(Lifecycle, AJobThatFitsTakesThreeWrites) {
  Stage stage;
  stage.apply(flavorAndClassesText(kSpotFlavor) + clusterQueueText("team", 4) +
              Job{.name = "a", .pods = 3, .priority = "high"}.text());
  EXPECT_EQ(stage.writes, (Texts{"create Workload", "status Workload", "patch Job"}));
  EXPECT_EQ(stage.events, (Texts{"CreatedWorkload", "QuotaReserved", "Admitted", "Started"}));

  const Value& workload = stage.workload("a");
  const std::string name =
      "job-a-" +
      sha1Hex(fmt::format("Job\nbatch\na\n{}", stage.get("Job", "a")["metadata"]["uid"].text())).substr(0, 5);
  EXPECT_EQ(workload["metadata"]["name"].text(), name);
  EXPECT_EQ(workload["spec"]["priority"].integer(), 50);
  EXPECT_TRUE(workload["status"]["admission"] ==
              manifest::parseYaml("{clusterQueue: team, podSetAssignments: [{name: main, count: 3, flavors: {cpu: "
                                  "any}, resourceUsage: {cpu: '3'}}]}"))
      << toJson(workload);
  const Value& pod = stage.get("Job", "a")["spec"]["template"];
  EXPECT_EQ(toJson(pod["spec"]["nodeSelector"]), R"({"pool":"spot"})");
  EXPECT_EQ(pod["spec"]["tolerations"].items().size(), 1);
  EXPECT_EQ(pod["metadata"]["annotations"]["kueue.x-k8s.io/workload"].text(), name);
  EXPECT_EQ(pod["metadata"]["labels"]["kueue.x-k8s.io/cluster-queue-name"].text(), "team");
}

TEST(Lifecycle, FinishingOrDeletingAJobFreesItsQuota) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2) + Job{.name = "a", .pods = 2}.text() +
              Job{.name = "b", .pods = 2}.text() + Job{.name = "c", .pods = 2}.text());
  stage.wait(10 * kSecond);
  EXPECT_EQ(stage.running(), "a");
  EXPECT_EQ(stage.condition("a", "PodsReady"), "True/Started");
  EXPECT_EQ(stage.condition("b", "QuotaReserved"), "False/WaitingForQuota");
  EXPECT_EQ(toJson(stage.workload("b")["status"]["resourceRequests"]), R"([{"name":"main","resources":{"cpu":"2"}}])");
  for (const auto* kind : {"ClusterQueue", "LocalQueue"}) {
    const Value& status = stage.get(kind, "team")["status"];
    EXPECT_EQ(status["pendingWorkloads"].integer(), 2);
    EXPECT_EQ(status["admittedWorkloads"].integer(), 1);
    EXPECT_HAS(toJson(status["flavorsUsage"]), R"({"name":"cpu","total":"2")");
  }
  const int reports = stage.reports;
  stage.wait(10 * kMinute);
  EXPECT_EQ(stage.reports, reports) << "nothing changed, so nothing is written";

  stage.finish("a");
  EXPECT_EQ(stage.running(), "b");
  stage.remove("Job", "b");
  EXPECT_EQ(stage.running(), "c");
  stage.wait(10 * kSecond);
  EXPECT_EQ(stage.condition("a", "Finished"), "True/Succeeded");
  EXPECT_TRUE(stage.workload("a")["metadata"]["finalizers"].isNull());
  EXPECT_TRUE(stage.workload("b").isNull());
}

TEST(Lifecycle, AVictimKeepsItsQuotaUntilItsPodsStopAndGetsItsTemplateBack) {
  Stage stage;
  const Job minor{.name = "a", .pods = 2, .priority = "low", .podSpec = "nodeSelector: {disk: ssd}"};
  stage.apply(flavorAndClassesText(kSpotFlavor) + clusterQueueText("team", 2, kPreempts) + minor.text());
  stage.podsLinger = true;
  stage.apply(Job{.name = "b", .priority = "high"}.text());
  EXPECT_EQ(stage.running(), "");
  EXPECT_EQ(stage.condition("a", "Preempted"), "True/InClusterQueue");
  EXPECT_EQ(stage.condition("a", "QuotaReserved"), "True/QuotaReserved");
  EXPECT_TRUE(stage.get("Job", "a")["spec"]["template"]["spec"] == manifest::parseYaml(minor.podTemplate())["spec"]);

  stage.podsLinger = false;
  stage.wait(kSecond);
  EXPECT_EQ(stage.running(), "b");
  EXPECT_EQ(stage.condition("a", "Requeued"), "True/Preempted");
  EXPECT_EQ(stage.controller->workloadEvictions().at("Preempted"), 1);
  stage.finish("b");
  EXPECT_EQ(stage.running(), "a");
  EXPECT_EQ(stage.condition("a", "Evicted"), "False/QuotaReserved");
}

TEST(Lifecycle, StopPoliciesHoldAndDrain) {
  for (const std::string kind : {"ClusterQueue", "LocalQueue"}) {
    Stage stage;
    stage.apply(flavorAndClassesText() + clusterQueueText("team", 2) + Job{.name = "a"}.text());
    stage.patch(kind, "team", "spec: {stopPolicy: Hold}");
    stage.apply(Job{.name = "b"}.text());
    EXPECT_EQ(stage.running(), "a");
    EXPECT_HAS(stage.why("b"), kind + " team is inactive");
    stage.patch(kind, "team", "spec: {stopPolicy: HoldAndDrain}");
    EXPECT_EQ(stage.running(), "");
    EXPECT_EQ(stage.condition("a", "Requeued"), "False/" + kind + "Stopped");
    stage.patch(kind, "team", "spec: {stopPolicy: None}");
    EXPECT_EQ(stage.running(), "a b");
    EXPECT_EQ(stage.condition("a", "Requeued"), "True/" + kind + "Restarted");
  }
}

TEST(Lifecycle, PodsThatNeverGetReadyBackOffAndThenDeactivate) {
  Stage stage("waitForPodsReady: {timeout: 5m, requeuingStrategy: {backoffLimitCount: 2}}");
  stage.podsBecomeReady = false;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2) + Job{.name = "a"}.text());
  for (const Duration pause : {kMinute, 2 * kMinute}) {
    stage.wait(5 * kMinute - 1);
    EXPECT_EQ(stage.running(), "a");
    stage.wait(pause);
    EXPECT_EQ(stage.condition("a", "Requeued"), "False/PodsReadyTimeout");
    EXPECT_EQ(stage.running(), "");
    stage.wait(1);
    EXPECT_EQ(stage.running(), "a");
  }
  stage.wait(kHour);
  EXPECT_EQ(stage.condition("a", "Evicted"), "True/DeactivatedDueToRequeuingLimitExceeded");
  EXPECT_EQ(stage.running(), "");

  stage.podsBecomeReady = true;
  stage.patch("Workload", "a", "spec: {active: true}");
  EXPECT_EQ(stage.condition("a", "Requeued"), "True/Reactivated");
  stage.wait(kHour);
  EXPECT_EQ(stage.running(), "a");
  stage.podsBecomeReady = false;
  stage.wait(4 * kMinute);
  EXPECT_EQ(stage.condition("a", "PodsReady"), "False/WaitForRecovery");
  stage.wait(kMinute + 10 * kSecond);
  EXPECT_EQ(stage.condition("a", "Evicted"), "True/PodsReadyTimeout");
}

TEST(Lifecycle, BlockAdmissionWaitsForReadyPods) {
  Stage stage("waitForPodsReady: {timeout: 5m, blockAdmission: true}");
  stage.podsBecomeReady = false;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2) + Job{.name = "a"}.text() + Job{.name = "b"}.text());
  stage.wait(kMinute);
  EXPECT_EQ(stage.condition("b", "QuotaReserved"), "False/WaitingForPodsReady");
  stage.podsBecomeReady = true;
  stage.wait(1);
  EXPECT_EQ(stage.running(), "a b");
}

TEST(Lifecycle, ExecutionTimeAddsUpOverAdmissions) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2) +
              Job{.name = "a", .labels = "kueue.x-k8s.io/max-exec-time-seconds: '100'"}.text());
  stage.wait(60 * kSecond);
  stage.patch("Workload", "a", "spec: {active: false}");
  EXPECT_EQ(stage.condition("a", "Evicted"), "True/Deactivated");
  stage.wait(kHour);
  stage.patch("Workload", "a", "spec: {active: true}");
  stage.wait(39 * kSecond);
  EXPECT_EQ(stage.running(), "a");
  stage.wait(kSecond);
  EXPECT_EQ(stage.condition("a", "Evicted"), "True/DeactivatedDueToMaximumExecutionTimeExceeded");
  EXPECT_EQ(stage.running(), "");
  EXPECT_TRUE(stage.workload("a")["status"]["accumulatedPastExecutionTimeSeconds"].isNull());
}

TEST(Lifecycle, ChecksHoldRetryAdmitAndReject) {
  Stage stage;
  stage.apply(checkedQueue() + Job{.name = "a"}.text());
  EXPECT_EQ(stage.condition("a", "Admitted"), "False/UnsatisfiedAdmissionChecks");
  answerCheck(stage, "state: Pending");
  EXPECT_HAS(stage.why("a"), R"("gate" (why))");

  answerCheck(stage, "state: Retry, requeueAfterSeconds: 30");
  stage.wait(29 * kSecond);
  EXPECT_TRUE(stage.workload("a")["status"]["admission"].isNull());
  stage.wait(kSecond);
  EXPECT_EQ(stage.condition("a", "QuotaReserved"), "True/QuotaReserved");
  EXPECT_EQ(stage.workload("a")["status"]["admissionChecks"].items()[0]["retryCount"].integer(), 1);

  answerCheck(stage, "state: Ready, podSetUpdates: [{name: main, nodeSelector: {booking: b1}}]");
  EXPECT_EQ(stage.get("Job", "a")["spec"]["template"]["spec"]["nodeSelector"]["booking"].text(), "b1");
  answerCheck(stage, "state: Rejected");
  EXPECT_EQ(stage.condition("a", "Evicted"), "True/DeactivatedDueToAdmissionCheck");
  EXPECT_EQ(stage.running(), "");
  EXPECT_TRUE(stage.get("Job", "a")["spec"]["template"]["spec"]["nodeSelector"].isNull());
}

TEST(Lifecycle, ACheckThatContradictsTheJobFailsIt) {
  Stage stage;
  stage.apply(checkedQueue() + Job{.name = "a", .podSpec = "nodeSelector: {booking: mine}"}.text());
  answerCheck(stage, "state: Ready, podSetUpdates: [{name: main, nodeSelector: {booking: b1}}]");
  EXPECT_EQ(stage.condition("a", "Finished"), "True/FailedToStart");
  EXPECT_EQ(stage.running(), "");
}

TEST(Lifecycle, PartialAdmissionShrinksAJobUntilItIsEvicted) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 3) +
              Job{.name = "a", .pods = 8, .annotations = "kueue.x-k8s.io/job-min-parallelism: '2'"}.text());
  stage.wait(kMinute);
  EXPECT_EQ(stage.running(), "a");
  EXPECT_EQ(stage.get("Job", "a")["spec"]["parallelism"].integer(), 3);
  stage.patch("Workload", "a", "spec: {active: false}");
  EXPECT_EQ(stage.get("Job", "a")["spec"]["parallelism"].integer(), 8);
}

TEST(Lifecycle, SucceededPodsGiveQuotaBack) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 4) + Job{.name = "a", .pods = 4}.text() +
              Job{.name = "b", .pods = 2}.text());
  stage.patch("Job", "a", "status: {succeeded: 1}");
  EXPECT_EQ(stage.running(), "a");
  stage.patch("Job", "a", "status: {succeeded: 2}");
  EXPECT_EQ(stage.running(), "a b");
  stage.wait(10 * kSecond);
  EXPECT_HAS(toJson(stage.get("ClusterQueue", "team")["status"]["flavorsReservation"]), R"("total":"4")");
}

TEST(Lifecycle, AWorkloadFollowsItsJob) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2) + clusterQueueText("big", 4) +
              Job{.name = "a", .pods = 5, .priority = "low"}.text());
  stage.patch("WorkloadPriorityClass", "low", "value: 11");
  EXPECT_EQ(stage.workload("a")["spec"]["priority"].integer(), 11);
  stage.patch("Workload", "a", "spec: {priority: 99}");
  EXPECT_EQ(stage.workload("a")["spec"]["priority"].integer(), 99);
  stage.patch("Job", "a",
              "{metadata: {labels: {kueue.x-k8s.io/queue-name: big, kueue.x-k8s.io/priority-class: high}}, spec: "
              "{parallelism: 3}}");
  EXPECT_EQ(stage.workload("a")["spec"]["priority"].integer(), 50);
  EXPECT_EQ(stage.workload("a")["status"]["admission"]["clusterQueue"].text(), "big");

  // Growing while it runs would escape the quota.
  stage.patch("Job", "a", "spec: {parallelism: 5}");
  EXPECT_EQ(stage.running(), "");
  EXPECT_EQ(stage.workload("a")["spec"]["podSets"].items()[0]["count"].integer(), 5);
}

TEST(Lifecycle, DeletingAWorkloadStopsItsJobAndQueuesItAgain) {
  Stage stage;
  stage.apply(flavorAndClassesText(kSpotFlavor) + clusterQueueText("team", 1) + Job{.name = "a"}.text() +
              Job{.name = "b"}.text());
  stage.remove("Workload", "a");
  EXPECT_EQ(stage.running(), "b");
  EXPECT_TRUE(stage.workload("a")["spec"]["podSets"].items()[0]["template"]["spec"]["nodeSelector"].isNull());
  stage.finish("b");
  EXPECT_EQ(stage.running(), "a");
}

TEST(Lifecycle, LosingSightOfJobsStopsNone) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1) + Job{.name = "a"}.text() + Job{.name = "b"}.text());
  stage.wait(kMinute);
  stage.writes.clear();
  const control::Kind& jobs = *control::findKind("batch/v1", "Job");
  stage.controller->setServed(jobs, false);
  for (const auto* name : {"a", "b"}) stage.controller->remove(jobs, "default", name);
  stage.wait(kHour);
  stage.restart();
  stage.wait(kMinute);
  EXPECT_EQ(stage.writes, Texts());
  EXPECT_EQ(stage.running(), "a");
}

TEST(Lifecycle, ARefusedWriteHoldsNoQuotaAndIsTriedAgainSlowly) {
  Stage stage;
  stage.refuses = "status Workload";
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1) + Job{.name = "a"}.text());
  stage.wait(10 * kMinute);
  EXPECT_LT(stage.writes.size(), 25);
  EXPECT_HAS(stage.why("a"), "the server says no");
  stage.refuses.clear();
  stage.apply(Job{.name = "b"}.text());
  EXPECT_EQ(stage.running(), "b");
  stage.finish("b");
  stage.wait(2 * kMinute);
  EXPECT_EQ(stage.running(), "a");
}

TEST(Lifecycle, FinishedWorkloadsAreKeptAsConfigured) {
  Stage stage("objectRetentionPolicies: {workloads: {afterFinished: 1h}}");
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1) + Job{.name = "a"}.text());
  stage.finish("a");
  stage.wait(59 * kMinute);
  EXPECT_FALSE(stage.workload("a").isNull());
  stage.wait(2 * kMinute);
  EXPECT_TRUE(stage.workload("a").isNull());
}

// Plays one history, and says which Jobs ran after each stage of it and how often each was started.
std::string playHistory(std::optional<size_t> crashes) {
  Stage stage;
  stage.crashes = crashes;
  std::map<std::string, int> starts;
  std::map<std::string, bool> ran;
  stage.afterWrite = [&] {
    int64_t reserved = 0;
    for (const Value* workload : stage.all("Workload")) {
      const Value& status = (*workload)["status"];
      if (status["admission"].isNull() || !dialect::findCondition(status["conditions"], "Finished").isNull()) continue;
      reserved += status["admission"]["podSetAssignments"].items()[0]["count"].integer();
    }
    EXPECT_LE(reserved, 6);
    std::set<std::string_view> owners;
    for (const Value* workload : stage.all("Workload")) {
      EXPECT_TRUE(owners.insert((*workload)["metadata"]["ownerReferences"].items()[0]["uid"].text()).second);
    }
    for (const Value* job : stage.all("Job")) {
      const std::string name((*job)["metadata"]["name"].text());
      const bool runs = !(*job)["spec"]["suspend"].boolean();
      starts[name] += runs && !ran[name] ? 1 : 0;
      ran[name] = runs;
      if (runs || (*job)["status"]["active"].integer() > 0) {
        EXPECT_FALSE(stage.workload(name)["status"]["admission"].isNull()) << name << " runs without quota";
      }
    }
  };
  std::string history;
  const auto note = [&] {
    stage.wait(5 * kSecond);
    history += stage.running() + "; ";
  };
  const std::string cohort =
      "cohortName: all, preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}";
  stage.apply(flavorAndClassesText(kSpotFlavor) + clusterQueueText("team", 4, cohort) +
              clusterQueueText("guest", 2, cohort));
  for (const Job& job : {Job{"a", "guest", 2, "low"}, Job{"b", "guest", 3, "low"}, Job{"c", "team", 4, "low"},
                         Job{"d", "team", 3, "high"}, Job{"e", "team", 1, "low"}}) {
    stage.apply(job.text());
    note();
  }
  stage.finish("d");
  note();
  stage.remove("Job", "e");
  note();
  stage.patch("ClusterQueue", "team", "spec: {stopPolicy: HoldAndDrain}");
  note();
  stage.finish("a");
  stage.finish("b");
  stage.patch("ClusterQueue", "team", "spec: {stopPolicy: None}");
  // It needs every CPU that is not c's.
  stage.apply(Job{"f", "guest", 2}.text());
  note();
  for (const auto& [name, count] : starts) history += fmt::format("{}{}", name, count);
  return history;
}

TEST(Restart, AVictimStillSparesTheWorkloadThatEvictedIt) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1, "preemption: {withinClusterQueue: LowerPriority}") +
              Job{.name = "a", .priority = "low"}.text());
  stage.afterWrite = [&] {
    if (!stage.condition("a", "Evicted").starts_with("True")) return;
    EXPECT_HAS(toJson(stage.workload("a")["metadata"]["annotations"]),
               std::string(stage.workload("b")["metadata"]["uid"].text()));
  };
  stage.apply(Job{.name = "b", .priority = "high"}.text());
  ASSERT_EQ(stage.running(), "b");
  stage.afterWrite = {};

  stage.restart();
  stage.wait(kSecond);
  stage.patch("Workload", "b", "spec: {priority: 1}");
  stage.wait(kMinute);
  ASSERT_EQ(stage.workload("b")["spec"]["priority"].integer(), 1);
  EXPECT_EQ(stage.running(), "b");
  // A higher priority is a new reason to evict, so the record goes.
  stage.patch("Workload", "a", "spec: {priority: 20}");
  EXPECT_EQ(stage.running(), "a");
  EXPECT_TRUE(stage.workload("a")["metadata"]["annotations"]["muster.dev/evicted-by"].isNull());
}

TEST(Restart, AfterEveryWriteAdmitsNothingTwiceAndLeaksNoQuota) {
  const std::string undisturbed = playHistory(std::nullopt);
  EXPECT_HAS(undisturbed, "a; a b; a c; a d; a d e; ");
  EXPECT_HAS(undisturbed, "; c f; ");
  for (size_t which = 0; which < 3; ++which) EXPECT_EQ(playHistory(which), undisturbed);
}

}  // namespace
}  // namespace muster::test
