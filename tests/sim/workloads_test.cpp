#include "sim/run.h"

namespace muster::test {
namespace {

std::string childJob(const std::string& name, const std::string& more, const std::string& spec, const Shape& shape) {
  return fmt::format("{{name: {}, {} template: {{spec: {{{} {}}}}}}}, ", name, more, spec, podTemplate(shape));
}

TEST(Clock, PodsArriveRunAndFreeTheirNode) {
  const Simulated run(gpuNode("n1", 2) + barePod("a", {.gpus = 2, .runFor = "60s"}) +
                      barePod("b", {.runFor = "40s", .arriveAt = "10s"}));
  EXPECT_EQ(run.times("bind", "b"), Times{60});
  EXPECT_EQ(run.times("finish", ""), (Times{60, 100}));
  const manifest::Value& summary = run.json["summary"];
  EXPECT_EQ(summary["makespanSeconds"].number(), 100);
  EXPECT_EQ(summary["waitSeconds"]["p50"].number(), 0);
  EXPECT_EQ(summary["waitSeconds"]["p99"].number(), 50);
  EXPECT_DOUBLE_EQ(summary["gpuUtilization"].number(), (2 * 60 + 40) / 200.0);
  EXPECT_EQ(summary["gpuAllocation"].number(), 0);
  EXPECT_EQ(summary["bound"].integer(), 2);
}

TEST(Clock, UntilIncludesItsOwnInstant) {
  const Simulated run(gpuNode("n1", 4) + barePod("on-time", {.arriveAt = "1m"}) + barePod("late", {.arriveAt = "61s"}),
                      {"--until", "1m"});
  EXPECT_EQ(run.field("name", ""), Arguments{"on-time"});
  EXPECT_EQ(run.json["summary"]["gpuAllocation"].number(), 0.25);
}

TEST(Clock, AllOfAnInstantArrivesBeforeTheDecision) {
  const Simulated run(gpuNode("n1", 1) + barePod("a", {.arriveAt = "5s"}) + urgentPod(1, "5s", ""));
  EXPECT_EQ(run.times("bind", ""), Times{5});
  EXPECT_EQ(run.count("Running", "urgent"), 1);
  EXPECT_TRUE(run.field("message", "a")[0].contains("nvidia.com/gpu"));
}

TEST(Kubelet, ADeadlineFailsAPodThatIsNotDone) {
  const Simulated run(gpuNode("n1", 2) + barePod("slow", {.runFor = "1h", .podSpec = "activeDeadlineSeconds: 60"}) +
                      barePod("exact", {.runFor = "60s", .podSpec = "activeDeadlineSeconds: 60"}));
  EXPECT_EQ(run.field("phase", ""), (Arguments{"Failed", "Succeeded"}));
  EXPECT_EQ(run.times("finish", ""), (Times{60, 60}));
}

TEST(Kubelet, AnEvictedBarePodIsGoneAfterItsGracePeriod) {
  const Simulated run(gpuNode("n1", 1) + barePod("low", {.podSpec = "terminationGracePeriodSeconds: 45"}) +
                      urgentPod(1, "10s", ""));
  EXPECT_EQ(run.times("evict", "low"), Times{10});
  EXPECT_EQ(run.times("bind", "urgent"), Times{55});
  EXPECT_EQ(run.field("name", ""), Arguments{"urgent"});
}

TEST(Kubelet, WholeAndSharedGpusAreDifferentDevices) {
  const Shape half{.gpus = 0, .arriveAt = "1s", .annotations = "gpu-fraction: '0.5'"};
  const Simulated run(gpuNode("n1", 3) + barePod("whole", {.gpus = 2}) + barePod("x", half) + barePod("z", half));
  std::string devices;
  for (const manifest::Value& event : run.json["events"].items()) devices += manifest::toJson(event["gpus"]);
  EXPECT_EQ(devices, "[0,1][2][2]");
  EXPECT_EQ(run.json["summary"]["gpuAllocation"].number(), 1);
}

TEST(Jobs, RunTheirCompletionsInWaves) {
  const Simulated run(
      gpuNode("n1", 8) + workload("Job", "plain", "parallelism: 2, completions: 5", {.runFor = "10s"}) +
      workload("Job", "indexed", "parallelism: 2, completions: 3, completionMode: Indexed", {.runFor = "10s"}) +
      workload("Job", "queue", "parallelism: 3", {.runFor = "10s"}));
  EXPECT_EQ(run.times("bind", "plain-"), (Times{0, 0, 10, 10, 20}));
  EXPECT_EQ(run.times("bind", "indexed-2-"), Times{10});
  EXPECT_EQ(run.times("bind", "queue-"), (Times{0, 0, 0}));
  EXPECT_EQ(run.count("Succeeded"), 11);
}

TEST(Jobs, BackOffAndThenFail) {
  const Simulated run(gpuNode("n1", 1) +
                      workload("Job", "j", "backoffLimit: 2", {.podSpec = "activeDeadlineSeconds: 5"}));
  EXPECT_EQ(run.times("bind", "j-"), (Times{0, 15, 40}));
  EXPECT_EQ(run.count("Failed"), 3);
}

TEST(Jobs, EachIndexHasItsOwnLimit) {
  const Simulated run(gpuNode("n1", 1) + workload("Job", "j",
                                                  "completions: 2, completionMode: Indexed, backoffLimitPerIndex: 1",
                                                  {.podSpec = "activeDeadlineSeconds: 5"}));
  EXPECT_EQ(run.count("Failed", "j-0-"), 2);
  EXPECT_EQ(run.count("Failed", "j-1-"), 2);
}

TEST(Jobs, ADeadlineCountsWhileTheyWait) {
  const Simulated run(gpuNode("n1", 1) + workload("Job", "first", "activeDeadlineSeconds: 100") +
                      workload("Job", "hasty", "activeDeadlineSeconds: 50", {.arriveAt = "1s"}) +
                      barePod("next", {.arriveAt = "2s"}));
  EXPECT_EQ(run.times("bind", ""), (Times{0, 100}));
  EXPECT_EQ(run.count("Running", "next"), 1);
  EXPECT_TRUE(run.field("message", "hasty-")[0].contains("DeadlineExceeded"));
}

TEST(Jobs, APreemptedGangWithNoRetriesRunsAgain) {
  const Simulated run(gpuNode("n1", 2) + urgentPod(1, "10s", "60s") +
                      workload("Job", "j", "parallelism: 2, completions: 2, completionMode: Indexed, backoffLimit: 0",
                               {.runFor = "5m"}));
  EXPECT_EQ(run.times("evict", "j-"), (Times{10, 10}));
  EXPECT_EQ(run.times("bind", "j-"), (Times{0, 0, 100, 100}));
  EXPECT_EQ(run.field("phase", "j-"), (Arguments{"Succeeded", "Succeeded"}));
}

TEST(Jobs, ALaterCopyResumesOrSuspends) {
  const Simulated run(gpuNode("n1", 1) + workload("Job", "j", "suspend: true") +
                      workload("Job", "j", "suspend: false", {.arriveAt = "1m"}) +
                      workload("Job", "j", "suspend: true", {.arriveAt = "2m"}));
  EXPECT_EQ(run.times("bind", "j-"), Times{60});
  EXPECT_EQ(run.times("evict", "j-"), Times{120});
  EXPECT_EQ(run.json["summary"]["pods"].integer(), 0);
}

TEST(Jobs, ContinueFromTheirPodsAndStatusInTheInput) {
  const Simulated run(gpuNode("n1", 8) + R"(---
apiVersion: batch/v1
kind: Job
metadata: {name: j, creationTimestamp: "2025-05-01T10:00:00Z"}
spec: {parallelism: 2, completions: 5, completionMode: Indexed, )" +
                      podTemplate({.runFor = "1m"}) + R"(}
status: {succeeded: 3, completedIndexes: "0,2-3"}
---
apiVersion: v1
kind: Pod
metadata:
  name: j-1-abcde
  creationTimestamp: "2025-05-01T10:05:00Z"
  annotations: {muster.dev/run-for: 10s}
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, controller: true}]
spec: {nodeName: n1, containers: [{name: c}]}
)");
  EXPECT_EQ(run.times("bind", ""), Times{10});
  EXPECT_EQ(run.count("Succeeded", "j-4-"), 1);
  EXPECT_EQ(run.count("Succeeded"), 2);
}

TEST(JobSets, FollowDependenciesAndTheSuccessPolicy) {
  const Simulated run(
      gpuNode("n1", 8) +
      workload("JobSet", "s",
               "successPolicy: {operator: All, targetReplicatedJobs: [driver]}, replicatedJobs: [" +
                   childJob("setup", "", "", {.runFor = "30s"}) +
                   childJob("worker", "replicas: 2, dependsOn: [{name: setup, status: Complete}],",
                            "parallelism: 2, completions: 2,", {}) +
                   childJob("driver", "dependsOn: [{name: worker, status: Ready}],", "", {.runFor = "1m"}) + "]"));
  EXPECT_EQ(run.times("bind", "s-worker-1-"), (Times{30, 30}));
  EXPECT_EQ(run.times("bind", "s-driver-0-0-"), Times{30});
  EXPECT_EQ(run.times("finish", "s-worker-"), (Times{90, 90, 90, 90}));
  EXPECT_EQ(run.count("Running"), 0);
}

TEST(JobSets, ALaterStageStartsWholeOnTheNodesOfTheFirst) {
  const std::string afterSetup = "dependsOn: [{name: setup, status: Complete}],";
  const std::string stages = workload("JobSet", "s",
                                      "replicatedJobs: [" + childJob("setup", "", "", {.gpus = 8, .runFor = "30s"}) +
                                          childJob("leader", afterSetup, "", {.gpus = 4, .runFor = "1m"}) +
                                          childJob("worker", afterSetup, "", {.gpus = 4, .runFor = "1m"}) + "]");
  EXPECT_EQ(Simulated(gpuNode("n1", 8) + stages).times("bind", "s-"), (Times{0, 30, 30}));
  // Half of the node is taken when the first stage ends.
  const Shape rival{.gpus = 4, .runFor = "1m", .arriveAt = "10s", .podSpec = "priority: 10, preemptionPolicy: Never"};
  EXPECT_EQ(Simulated(gpuNode("n1", 8) + stages + barePod("rival", rival)).times("bind", "s-"), (Times{0, 90, 90}));
}

TEST(JobSets, RestartUpToTheirLimit) {
  const Simulated run(gpuNode("n1", 8) + workload("JobSet", "s",
                                                  "failurePolicy: {maxRestarts: 2}, replicatedJobs: [" +
                                                      childJob("w", "", "activeDeadlineSeconds: 10,", {}) + "]"));
  EXPECT_EQ(run.times("bind", "s-"), (Times{0, 10, 20}));
  EXPECT_EQ(run.field("phase", "s-"), Arguments{"Failed"});
}

TEST(JobSets, TheirPodsMeetTheRestOfTheirInstant) {
  const Simulated run(
      gpuNode("n1", 1) + barePod("low", {.arriveAt = "5s"}) +
      "---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 9}\n" +
      workload("JobSet", "s",
               "ttlSecondsAfterFinished: 1, replicatedJobs: [" +
                   childJob("w", "", "", {.podSpec = "priorityClassName: high"}) + "]",
               {.arriveAt = "5s", .annotations = "muster.dev/run-for: 1m"}));
  EXPECT_EQ(run.times("evict", ""), Times{});
  EXPECT_EQ(run.times("bind", "low"), Times{65});
  EXPECT_EQ(run.field("phase", "s-"), Arguments{"Succeeded"});
}

TEST(JobSets, APreemptedOneIsSuspendedWholeAndResumed) {
  const std::string input =
      gpuNode("n1", 2) + urgentPod(1, "10s", "60s") +
      workload("JobSet", "s",
               "replicatedJobs: [" + childJob("w", "replicas: 2,", "backoffLimit: 0,", {.runFor = "5m"}) + "]");
  EXPECT_HAS(Simulated(input, {"--until", "20s"}).field("message", "s-").back(), "JobSet default/s is suspended");
  const Simulated run(input);
  EXPECT_EQ(run.times("evict", "s-"), (Times{10, 10}));
  EXPECT_EQ(run.times("bind", "s-"), (Times{0, 0, 100, 100}));
  EXPECT_EQ(run.count("Succeeded", "s-"), 2);
}

TEST(JobSets, AdoptTheirPodsInTheInput) {
  const Simulated run(gpuNode("n1", 8) +
                      workload("JobSet", "s", "replicatedJobs: [" + childJob("w", "", "", {}) + "]") +
                      R"(---
{apiVersion: v1, kind: Pod, spec: {nodeName: n1, containers: [{name: c}]}, metadata: {name: s-w-0-0-abcde,
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: s-w-0, uid: u1, controller: true}]}}
)");
  EXPECT_EQ(run.field("name", ""), Arguments{"s-w-0-0-abcde"});
  EXPECT_EQ(run.field("group", ""), Arguments{"s"});
}

TEST(JobSets, ALaterCopyMaySuspendButNotResize) {
  const auto copy = [](const std::string& spec, const std::string& replicas, const std::string& at) {
    return workload("JobSet", "s", spec + "replicatedJobs: [" + childJob("w", replicas, "", {}) + "]",
                    {.arriveAt = at});
  };
  const std::string input = gpuNode("n1", 8) + copy("", "", "") + copy("", "replicas: 2,", "1m") +
                            copy("suspend: true, ", "", "2m") + copy("", "", "3m");
  EXPECT_HAS(runMuster({"simulate", "-f", "-"}, input).errors, "spec.replicatedJobs cannot be changed");
  const Simulated run(input);
  EXPECT_EQ(run.times("evict", "s-"), Times{120});
  EXPECT_EQ(run.times("bind", "s-"), (Times{0, 180}));
}

TEST(JobSets, AFaultOrAnUnsupportedSettingIsNamed) {
  const std::string roles = "replicatedJobs: [" + childJob("w", "", "", {}) + "]";
  EXPECT_HAS(refusalOf(workload("JobSet", "s", "coordinator: {replicatedJob: x}, " + roles)), ":2: coordinator");
  EXPECT_HAS(refusalOf(workload("JobSet", "s", "replicatedJobs: [" + childJob("w", "replicas: 100001,", "", {}) + "]")),
             "more than 100000 Jobs");
  const Simulated run(gpuNode("n1", 8) + workload("JobSet", "s", "failurePolicy: {maxRestart: 3}, " + roles));
  ASSERT_EQ(run.field("phase", ""), Arguments{"Pending"});
  EXPECT_HAS(run.field("message", "")[0], "failurePolicy.maxRestart is not supported");
}

TEST(JobSets, ExclusivePlacementGivesEachJobADomain) {
  const Simulated run(
      gpuNode("a", 8, "pool: a") + gpuNode("b", 8, "pool: b") +
      workload("JobSet", "s",
               "replicatedJobs: [" + childJob("w", "replicas: 2,", "parallelism: 2, completions: 2,", {}) + "]",
               {.annotations = "alpha.jobset.sigs.k8s.io/exclusive-topology: pool"}));
  const Arguments nodes = run.field("node", "s-");
  ASSERT_EQ(run.count("Running"), 4);
  EXPECT_TRUE(nodes[0] == nodes[1] && nodes[2] == nodes[3] && nodes[0] != nodes[2]);
}

TEST(Replicas, ADeploymentReplacesAnEvictedPod) {
  const Simulated run(gpuNode("n1", 2) + workload("Deployment", "web", "replicas: 2") + urgentPod(1, "10s", "1m"));
  EXPECT_EQ(run.times("bind", "web-"), (Times{0, 0, 100}));
  EXPECT_EQ(run.count("Running", "web-"), 2);
}

TEST(Replicas, ADisruptionBudgetHolds) {
  const std::string input = gpuNode("n1", 2) + workload("ReplicaSet", "web", "replicas: 2", {.labels = "app: web"}) +
                            urgentPod(1, "10s", "") +
                            "---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, "
                            "spec: {selector: {matchLabels: {app: web}}, minAvailable: ";
  EXPECT_EQ(Simulated(input + "2}}").times("evict", ""), Times{});
  EXPECT_EQ(Simulated(input + "1}}").times("evict", ""), Times{10});
}

TEST(Replicas, AStatefulSetGoesInOrderAndKeepsItsNames) {
  EXPECT_EQ(Simulated(gpuNode("n1", 1) + workload("StatefulSet", "db", "replicas: 4")).field("name", ""),
            (Arguments{"db-0", "db-1"}));
  const Simulated run(gpuNode("n1", 1) + workload("StatefulSet", "db", "replicas: 1") + urgentPod(1, "10s", "1m"));
  EXPECT_EQ(run.times("bind", "db-0"), (Times{0, 100}));
  const Simulated claims(gpuNode("n1", 1) +
                         workload("StatefulSet", "db", "volumeClaimTemplates: [{metadata: {name: data}}]"));
  EXPECT_TRUE(claims.field("message", "db-0")[0].contains("the PersistentVolumeClaim data-db-0 is not bound"));
}

TEST(Clock, ARunThatNeverRestsIsStopped) {
  const RunResult result = runMuster(
      {"simulate", "-f", "-", "-o", "summary"},
      gpuNode("n1", 1) +
          workload("JobSet", "s",
                   "failurePolicy: {rules: [{action: RestartJobSetAndIgnoreMaxRestarts}]}, replicatedJobs: [" +
                       childJob("w", "", "activeDeadlineSeconds: 10,", {}) + "]"));
  EXPECT_EQ(result.exitCode, 0);
  EXPECT_TRUE(result.errors.contains("--until")) << result.errors;
}

}  // namespace
}  // namespace muster::test
