// The conditions, events and finalizers that programs written for Kueue read.
#include <algorithm>

#include "manifest/json.h"
#include "stage.h"

namespace muster::test {
namespace {

using manifest::toJson;

TEST(Statuses, AWaitingWorkloadSaysThatItIsNotAdmittedAndListsItsChecks) {
  Stage stage;
  stage.apply(flavorAndClassesText() +
              clusterQueueText("team", 1, "admissionChecksStrategy: {admissionChecks: [{name: gate}]}") +
              kueueObjectText("AdmissionCheck", "gate", "spec: {controllerName: example.com/gate}"));
  stage.patch("AdmissionCheck", "gate", "status: {conditions: [{type: Active, status: 'True'}]}");
  stage.apply(QueuedJobText{.name = "large", .pods = 2}.text());
  stage.wait(kMinute);
  EXPECT_EQ(stage.condition("large", "Admitted"), "False/NoReservation");
  EXPECT_HAS(toJson(stage.workload("large")["status"]["admissionChecks"]), R"("name":"gate")");
  EXPECT_HAS(toJson(stage.get("AdmissionCheck", "gate")["metadata"]["finalizers"]), "resource-in-use");
}

TEST(Statuses, APreemptorGetsAnEvent) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1, "preemption: {withinClusterQueue: LowerPriority}") +
              QueuedJobText{.name = "a", .priority = "low"}.text());
  stage.apply(QueuedJobText{.name = "b", .priority = "high"}.text());
  stage.wait(kMinute);
  EXPECT_EQ(stage.running(), "b");
  EXPECT_EQ(std::ranges::count(stage.events, "PreemptedWorkload"), 1);
}

TEST(Statuses, ALocalQueueCountsNothingAsAdmittedOnceItsClusterQueueIsGone) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1) + QueuedJobText{.name = "a"}.text());
  stage.wait(kMinute);
  ASSERT_EQ(stage.get("LocalQueue", "team")["status"]["admittedWorkloads"].integer(), 1);
  stage.remove("ClusterQueue", "team");
  stage.patch("ClusterQueue", "team", "metadata: {finalizers: null}");
  stage.wait(kMinute);
  EXPECT_EQ(stage.get("LocalQueue", "team")["status"]["admittedWorkloads"].integer(-1), 0);
  EXPECT_EQ(stage.running(), "a");
}

TEST(Statuses, AnEvictedWorkloadOfNoJobKeepsItsQuotaUntilItsMakerGivesItBack) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1, "preemption: {withinClusterQueue: LowerPriority}") +
              bareWorkload("bare", 1));
  stage.apply(QueuedJobText{.name = "urgent", .priority = "high"}.text());
  EXPECT_EQ(stage.condition("bare", "Evicted"), "True/Preempted");
  EXPECT_EQ(stage.running(), "");
  // Server-side apply leaves muster's status.admission behind.
  stage.patch("Workload", "bare", "status: {conditions: [{type: QuotaReserved, status: 'False', reason: Pending}]}");
  EXPECT_EQ(stage.running(), "urgent");
  EXPECT_TRUE(stage.workload("bare")["status"]["admission"].isNull());
}

TEST(Statuses, AnAdmissionThatTheServerRefusesAtFirstIsTriedAgain) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1));
  // Kubernetes 1.36.0 refuses a change to the template until its Job controller has seen the Job.
  stage.refuses = "patch Job";
  stage.apply(QueuedJobText{.name = "a"}.text());
  ASSERT_EQ(stage.condition("a", "Admitted"), "True/Admitted");
  ASSERT_EQ(stage.running(), "");
  stage.refuses = "";
  stage.wait(5 * kSecond);
  EXPECT_EQ(stage.running(), "a");
}

TEST(Statuses, ATerminatingNamespaceGetsNoQuota) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1) + QueuedJobText{.name = "a"}.text());
  stage.apply(QueuedJobText{.name = "b"}.text());
  stage.apply(
      "{apiVersion: v1, kind: Namespace, metadata: {name: default, finalizers: [f], deletionTimestamp: "
      "'2027-01-01T00:00:00Z'}, "
      "status: {phase: Terminating}}");
  stage.finish("a");
  EXPECT_EQ(stage.running(), "");
  EXPECT_HAS(stage.why("b"), "its namespace is being deleted");
}

TEST(Statuses, APodGroupKeepsItsBackoffThroughAnyNumberOfReplacements) {
  Stage stage("waitForPodsReady: {timeout: 1m, requeuingStrategy: {backoffBaseSeconds: 600}}");
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1) + gatedPod("a", 1));
  ASSERT_EQ(ungatedPods(stage), "a");
  stage.wait(2 * kMinute);
  EXPECT_EQ(stage.condition("crew", "WaitingForReplacementPods"), "True/PodsReadyTimeout");
  stage.apply(gatedPod("b", 1));
  stage.remove("Pod", "b");
  stage.apply(gatedPod("c", 1));
  stage.wait(5 * kMinute);
  EXPECT_EQ(ungatedPods(stage), "");
  EXPECT_EQ(stage.workload("crew")["status"]["requeueState"]["count"].integer(), 1);
  ASSERT_EQ(stage.workload("crew")["metadata"]["ownerReferences"].items().size(), 0);
  stage.wait(4 * kMinute + 30 * kSecond);
  EXPECT_EQ(ungatedPods(stage), "c");
  EXPECT_EQ(stage.workload("crew")["metadata"]["ownerReferences"].items().size(), 1);
}

TEST(Statuses, TheLocalQueueThatHasUsedMostIsPreemptedFirst) {
  Stage stage("admissionFairSharing: {usageHalfLifeTime: 1h, usageSamplingInterval: 1m}");
  stage.apply(
      flavorAndClassesText() +
      clusterQueueText("team", 0, "cohortName: all, admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}") +
      clusterQueueText("owner", 3, "cohortName: all, preemption: {reclaimWithinCohort: Any}") +
      kueueObjectText("LocalQueue", "guests", "spec: {clusterQueue: team}") +
      kueueObjectText("LocalQueue", "idle", "spec: {clusterQueue: team}") +
      QueuedJobText{.name = "heavy", .pods = 2, .priority = "high"}.text() +
      QueuedJobText{.name = "light", .queue = "guests", .priority = "low"}.text());
  stage.wait(kHour);
  ASSERT_EQ(stage.running(), "heavy light");
  stage.apply(QueuedJobText{.name = "back", .queue = "owner"}.text() +
              QueuedJobText{.name = "large", .queue = "idle", .pods = 9}.text());
  stage.wait(10 * kMinute);
  EXPECT_EQ(stage.running(), "back light");
  EXPECT_HAS(toJson(stage.get("LocalQueue", "idle")["status"]["fairSharing"]), R"("consumedResources":{"cpu":"0"})");
}

TEST(Statuses, AJobThatWasAdmittedInPartGetsItsSizeBackWhenItsAdmissionIsCleared) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2) +
              QueuedJobText{.name = "a", .pods = 5, .annotations = "kueue.x-k8s.io/job-min-parallelism: '1'"}.text());
  ASSERT_EQ(stage.get("Job", "a")["spec"]["parallelism"].integer(), 2);
  stage.remove("LocalQueue", "team");
  stage.patch("Workload", "a", "status: {admission: null, conditions: [{type: QuotaReserved, status: 'False'}]}");
  EXPECT_EQ(stage.running(), "");
  EXPECT_EQ(stage.get("Job", "a")["spec"]["parallelism"].integer(), 5);
}

TEST(Statuses, ADeactivatedWorkloadOfNoJobGivesItsQuotaBack) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1) + bareWorkload("bare", 1));
  stage.apply(QueuedJobText{.name = "next"}.text());
  ASSERT_EQ(stage.running(), "");
  stage.patch("Workload", "bare", "spec: {active: false}");
  EXPECT_EQ(stage.running(), "next");
}

}  // namespace
}  // namespace muster::test
