#include "dialect/core/fields.h"
#include "manifest/json.h"
#include "stage.h"

namespace muster::test {
namespace {

using manifest::toJson;
using manifest::Value;

std::string activeOf(const Value& queue) {
  const Value& condition = dialect::findCondition(queue["status"]["conditions"], "Active");
  return fmt::format("{}: {}", condition["reason"].text(), condition["message"].text());
}

std::string usageOf(const Value& workload, size_t podSet = 0) {
  const auto assignments = workload["status"]["admission"]["podSetAssignments"].items();
  return podSet < assignments.size() ? toJson(assignments[podSet]["resourceUsage"]) : "not admitted";
}

TEST(Queues, WhatIsMissingIsNamed) {
  Stage stage;
  stage.apply(QueuedJobText{.name = "a", .priority = "low"}.text());
  EXPECT_HAS(stage.why("a"), R"(WorkloadPriorityClass "low" not found)");
  stage.apply(kueueObjectText("WorkloadPriorityClass", "low", "value: 1"));
  EXPECT_EQ(stage.why("a"), "LocalQueue team doesn't exist");
  stage.apply(kueueObjectText("LocalQueue", "team", "spec: {clusterQueue: team}"));
  EXPECT_EQ(stage.why("a"), "ClusterQueue team doesn't exist");

  const auto expectInactive = [&](const std::string& reason, const std::string& named) {
    stage.wait(kMinute);
    EXPECT_HAS(activeOf(stage.get("ClusterQueue", "team")), reason);
    EXPECT_HAS(activeOf(stage.get("ClusterQueue", "team")), named);
    EXPECT_HAS(activeOf(stage.get("LocalQueue", "team")), "ClusterQueueIsInactive");
    EXPECT_HAS(toJson(stage.workload("a")["status"]["conditions"]), named);
    EXPECT_EQ(stage.condition("a", "QuotaReserved"), "False/Suspended");
  };
  stage.apply(clusterQueueText("team", 1, "admissionChecksStrategy: {admissionChecks: [{name: gate}]}"));
  expectInactive("FlavorNotFound", "ResourceFlavor(s): any");
  stage.apply(kueueObjectText("ResourceFlavor", "any", "spec: {nodeLabels: {a: b}, topologyName: hall}"));
  expectInactive("AdmissionCheckNotFound", "missing AdmissionCheck(s): gate");
  stage.apply(kueueObjectText("AdmissionCheck", "gate", "spec: {controllerName: example.com/gate}"));
  expectInactive("AdmissionCheckInactive", "inactive AdmissionCheck(s): gate");
  stage.patch("ClusterQueue", "team", "spec: {admissionChecksStrategy: null}");
  expectInactive("TopologyNotFound", "hall");
  stage.patch("ResourceFlavor", "any", "spec: {topologyName: null}");
  stage.wait(kMinute);
  EXPECT_EQ(stage.running(), "a");
  EXPECT_HAS(activeOf(stage.get("LocalQueue", "team")), "Ready");
}

TEST(Queues, WhatIsNotImplementedIsNamed) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 9) +
              clusterQueueText("odd", 9, "concurrentAdmissionPolicy: {migration: {mode: TryPreferredFlavors}}") +
              QueuedJobText{.name = "a", .queue = "odd"}.text() +
              QueuedJobText{.name = "b", .annotations = "kueue.x-k8s.io/priority-boost: '5'"}.text() +
              QueuedJobText{.name = "c", .podSpec = "resourceClaims: [{name: gpu, resourceClaimName: one}]"}.text() +
              QueuedJobText{.name = "d", .podAnnotations = "kueue.x-k8s.io/podset-required-topology: rack"}.text() +
              QueuedJobText{.name = "e", .labels = "kueue.x-k8s.io/max-exec-time-seconds: soon"}.text() +
              QueuedJobText{.name = "f"}.text());
  EXPECT_HAS(stage.why("a"), "concurrentAdmissionPolicy");
  EXPECT_HAS(stage.why("b"), "priority-boost");
  EXPECT_HAS(stage.why("c"), "resourceClaims");
  EXPECT_HAS(stage.why("d"), "schedulerName");
  EXPECT_HAS(stage.why("e"), "max-exec-time-seconds");
  EXPECT_EQ(stage.running(), "f");
}

TEST(Queues, ABrokenQueueAdmitsNothingAndEvictsNothing) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2, "cohortName: x") +
              clusterQueueText("other", 0, "cohortName: x") + QueuedJobText{.name = "a", .pods = 2}.text());
  stage.patch("ClusterQueue", "team", "spec: {queueingStrategy: Random}");
  stage.apply(QueuedJobText{.name = "b"}.text() + QueuedJobText{.name = "c", .queue = "other"}.text());
  EXPECT_HAS(stage.why("b"), "Random");
  EXPECT_EQ(stage.running(), "a");
  stage.apply(kueueObjectText("Cohort", "x", "spec: {parentName: z}") +
              kueueObjectText("Cohort", "z", "spec: {parentName: x}"));
  EXPECT_HAS(stage.why("c"), "Cohort x is its own ancestor");
  EXPECT_EQ(stage.running(), "a");
}

TEST(Queues, ANamespaceMustBeSelected) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2));
  stage.patch("ClusterQueue", "team", "spec: {namespaceSelector: null}");
  stage.apply(QueuedJobText{.name = "a"}.text());
  EXPECT_HAS(stage.why("a"), "has no namespaceSelector");
  stage.patch("ClusterQueue", "team", "spec: {namespaceSelector: {matchLabels: {team: ml}}}");
  EXPECT_HAS(stage.why("a"), "does not select default");
  stage.apply("{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {team: ml}}}");
  EXPECT_EQ(stage.running(), "a");
}

TEST(Queues, OutliveTheWorkThatUsesThem) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2) + QueuedJobText{.name = "a"}.text());
  stage.wait(10 * kSecond);
  stage.remove("ResourceFlavor", "any");
  stage.remove("ClusterQueue", "team");
  stage.wait(10 * kSecond);
  EXPECT_HAS(activeOf(stage.get("ClusterQueue", "team")), "Terminating");
  EXPECT_FALSE(stage.get("ResourceFlavor", "any").isNull());
  stage.finish("a");
  stage.wait(10 * kSecond);
  EXPECT_TRUE(stage.get("ClusterQueue", "team").isNull());
  EXPECT_TRUE(stage.get("ResourceFlavor", "any").isNull());
}

TEST(Queues, TheDefaultTakesOnlyJobsThatComeAfterIt) {
  Stage stage;
  stage.apply(QueuedJobText{.name = "old", .queue = "", .suspended = false}.text() +
              QueuedJobText{.name = "paused", .queue = ""}.text());
  stage.wait(kMinute);
  stage.apply(flavorAndClassesText() + clusterQueueText("default", 1));
  stage.restart();
  stage.apply(QueuedJobText{.name = "x", .queue = "", .suspended = false}.text() +
              QueuedJobText{.name = "z", .queue = ""}.text());
  EXPECT_EQ(stage.all("Workload").size(), 2);
  EXPECT_EQ(stage.get("Job", "x")["metadata"]["labels"]["kueue.x-k8s.io/queue-name"].text(), "default");
  EXPECT_TRUE(stage.running() == "old x" || stage.running() == "old z") << stage.running();
}

TEST(Queues, AJobThatRanBeforeThereWereQueuesIsLeftAlone) {
  Stage stage;
  stage.servesWorkloads = false;
  stage.restart();
  stage.apply(QueuedJobText{.name = "a", .suspended = false}.text());
  stage.wait(kHour);
  stage.servesWorkloads = true;
  stage.restart();
  stage.wait(kMinute);
  EXPECT_TRUE(stage.writes.empty());
  ASSERT_EQ(stage.problems.size(), 1);
  EXPECT_HAS(stage.problems[0], "LocalQueue team doesn't exist");
}

TEST(Queues, LocalQueuesTakeTurnsByPastUse) {
  Stage stage("admissionFairSharing: {usageHalfLifeTime: 1h, usageSamplingInterval: 1m}");
  stage.apply(flavorAndClassesText() +
              clusterQueueText("team", 2, "admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}") +
              kueueObjectText("LocalQueue", "guests", "spec: {clusterQueue: team}") +
              QueuedJobText{.name = "a", .pods = 2}.text());
  stage.wait(kHour);
  const Value& use = stage.get("LocalQueue", "team")["status"]["fairSharing"]["admissionFairSharingStatus"];
  EXPECT_NEAR(static_cast<double>(dialect::decodeResources(use["consumedResources"])[0].value), 1000, 30);
  stage.apply(QueuedJobText{.name = "b", .pods = 2, .priority = "high"}.text() +
              QueuedJobText{.name = "c", .queue = "guests", .pods = 2}.text());
  stage.restart();
  stage.finish("a");
  EXPECT_EQ(stage.running(), "c");
}

TEST(Queues, NothingIsWrittenWhileKueueRuns) {
  Stage stage;
  stage.peers.kueue = true;
  stage.restart();
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2) + QueuedJobText{.name = "a"}.text() +
              bareWorkload("w", 1));
  stage.wait(kHour);
  EXPECT_TRUE(stage.writes.empty());
  EXPECT_EQ(stage.reports, 0);
  stage.peers.kueue = false;
  stage.controller->setPeers(stage.peers);
  stage.wait(1);
  EXPECT_EQ(stage.running(), "a");
}

TEST(Charges, IncludeDefaultsAndOverheadLessWhatIsExcluded) {
  Stage stage(
      "resources: {excludeResourcePrefixes: [example.com/], transformations: [{input: vendor.io/slot, strategy: "
      "Replace, outputs: {cpu: 250m}}]}");
  stage.apply(
      flavorAndClassesText() + clusterQueueText("team", 99) + R"(---
{apiVersion: v1, kind: LimitRange, metadata: {name: sizes}, spec: {limits: [{type: Container, defaultRequest: {cpu: 2}, max: {cpu: 8}}]}}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: vm}, overhead: {podFixed: {cpu: 100m}}}
)" +
      QueuedJobText{.name = "a",
                    .pods = 2,
                    .podSpec = "runtimeClassName: vm, initContainers: [{name: side, restartPolicy: Always, resources: "
                               "{limits: {example.com/nic: 1, vendor.io/slot: 2}}}]"}
          .text() +
      QueuedJobText{.name = "b", .podSpec = "initContainers: [{name: big, resources: {limits: {cpu: 9}}}]"}.text());
  EXPECT_EQ(usageOf(stage.workload("a")), R"({"cpu":"7200m"})");
  EXPECT_HAS(stage.why("b"), "above the 8 that sizes allows");
}

TEST(Charges, LeaveOutWhatAQueueDoesNotCoverOnlyIfAsked) {
  const std::string input =
      flavorAndClassesText() + clusterQueueText("team", 9) +
      QueuedJobText{.name = "a", .podSpec = "initContainers: [{name: load, resources: {requests: {memory: 1Gi}}}]"}
          .text();
  Stage strict;
  strict.apply(input);
  EXPECT_HAS(strict.why("a"), "memory");
  Stage lenient("resources: {quotaCheckStrategy: IgnoreUndeclared}");
  lenient.apply(input);
  EXPECT_EQ(usageOf(lenient.workload("a")), R"({"cpu":"1"})");
}

TEST(Kinds, TheTableQueuesKubeflowAndRay) {
  Stage stage;
  const std::string pod = QueuedJobText().podTemplate();
  stage.apply(flavorAndClassesText("nodeLabels: {pool: a}") + clusterQueueText("team", 5) +
              fmt::format(R"(---
{{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {{name: torch, labels: {{kueue.x-k8s.io/queue-name: team}}}},
  spec: {{pytorchReplicaSpecs: {{Master: {{template: {0}}}, Worker: {{replicas: 3, template: {0}}}}}}}}}
)",
                          pod));
  stage.apply(fmt::format(R"(
{{apiVersion: ray.io/v1, kind: RayCluster, metadata: {{name: ray, labels: {{kueue.x-k8s.io/queue-name: team}}}},
  spec: {{headGroupSpec: {{template: {0}}}, workerGroupSpecs: [{{groupName: tpu, replicas: 2, numOfHosts: 2, template: {0}}}]}}}}
)",
                          pod));
  EXPECT_EQ(usageOf(stage.workload("torch"), 1), R"({"cpu":"3"})");
  const Value& spec = stage.get("PyTorchJob", "torch")["spec"];
  EXPECT_FALSE(spec["runPolicy"]["suspend"].boolean(true));
  EXPECT_EQ(spec["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["nodeSelector"]["pool"].text(), "a");
  EXPECT_TRUE(stage.get("RayCluster", "ray")["spec"]["suspend"].boolean());

  stage.patch("PyTorchJob", "torch", "status: {conditions: [{type: Failed, status: 'True', message: rank 2 died}]}");
  EXPECT_EQ(stage.condition("torch", "Finished"), "True/Failed");
  EXPECT_EQ(usageOf(stage.workload("ray"), 1), R"({"cpu":"4"})");
  stage.patch("Workload", "ray", "spec: {active: false}");
  EXPECT_TRUE(stage.get("RayCluster", "ray")["spec"]["suspend"].boolean());
  EXPECT_TRUE(stage.get("RayCluster", "ray")["spec"]["headGroupSpec"]["template"]["spec"]["nodeSelector"].isNull());
}

TEST(Kinds, APlainPodIsGatedUntilAdmittedAndDeletedWhenEvicted) {
  Stage stage;
  stage.apply(flavorAndClassesText("nodeLabels: {pool: a}") + clusterQueueText("team", 1) + gatedPod("a") +
              gatedPod("b") + gatedPod("c"));
  EXPECT_EQ(ungatedPods(stage), "a");
  EXPECT_EQ(stage.get("Pod", "a")["spec"]["nodeSelector"]["pool"].text(), "a");
  stage.patch("Pod", "a", "status: {phase: Succeeded}");
  EXPECT_EQ(ungatedPods(stage), "ab");
  stage.patch("Workload", "b", "spec: {active: false}");
  EXPECT_EQ(ungatedPods(stage), "ac");
  EXPECT_TRUE(stage.workload("b").isNull());
}

// `muster uninstall` lifts the gates of the pods that wait.
TEST(Kinds, APodThatLostItsGateUnadmittedKeepsItsPlaceAndIsNeverDeleted) {
  Stage stage;
  stage.apply(flavorAndClassesText("nodeLabels: {pool: a}") + clusterQueueText("team", 1) + gatedPod("a") +
              gatedPod("b") + gatedPod("c"));
  stage.patch("Pod", "b", "spec: {schedulingGates: null}");
  ASSERT_FALSE(stage.get("Pod", "b").isNull());
  stage.patch("Pod", "c", "{spec: {schedulingGates: null, nodeName: n1}, status: {phase: Running}}");
  stage.restart();
  stage.wait(kMinute);
  ASSERT_EQ(stage.all("Pod").size(), 3);

  stage.patch("Pod", "a", "status: {phase: Succeeded}");
  EXPECT_EQ(stage.get("Pod", "b")["metadata"]["annotations"]["kueue.x-k8s.io/workload"],
            stage.workload("b")["metadata"]["name"]);
  EXPECT_TRUE(stage.get("Pod", "b")["spec"]["nodeSelector"].isNull()) << "only a gated pod's selector may change";
  stage.patch("Pod", "b", "status: {phase: Succeeded}");
  EXPECT_EQ(stage.condition("c", "Admitted"), "True/Admitted");
  stage.patch("Workload", "c", "spec: {active: false}");
  EXPECT_TRUE(stage.get("Pod", "c").isNull());
}

TEST(Kinds, APodGroupStartsWholeAndTakesReplacements) {
  Stage stage;
  stage.apply(flavorAndClassesText("nodeLabels: {pool: a}") + clusterQueueText("team", 9) + gatedPod("a", 2));
  EXPECT_EQ(stage.why("a", "Pod"), "its pod group has 1 of its 2 pods");
  stage.apply(gatedPod("b", 2));
  stage.apply(gatedPod("c", 2));
  EXPECT_EQ(ungatedPods(stage), "ab");
  EXPECT_EQ(usageOf(stage.workload("crew")), R"({"cpu":"2"})");
  stage.patch("Pod", "a", "status: {phase: Failed}");
  EXPECT_EQ(ungatedPods(stage), "abc");
  stage.patch("Pod", "b", "status: {phase: Succeeded}");
  stage.remove("Pod", "b");
  stage.patch("Pod", "c", "status: {phase: Succeeded}");
  EXPECT_EQ(stage.condition("crew", "Finished"), "True/Succeeded");
}

TEST(Kinds, APodThatJoinsAnAdmittedGroupWithoutAGateGetsNoMoreThanItsGrant) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1) + gatedPod("a", 1));
  ASSERT_EQ(ungatedPods(stage), "a");
  stage.apply(R"({apiVersion: v1, kind: Pod, spec: {schedulerName: muster, containers: [{name: main}]},
    metadata: {name: b, labels: {kueue.x-k8s.io/managed: 'true', kueue.x-k8s.io/pod-group-name: crew}}})");
  EXPECT_EQ(stage.controller->explain("default", "b").message, "its Workload crew has no quota left for it");
}

TEST(Kinds, APrebuiltWorkloadIsAdoptedIfItMatches) {
  Stage stage;
  const auto user = [](const std::string& name, const std::string& prebuilt) {
    return QueuedJobText{.name = name, .pods = 2, .labels = "kueue.x-k8s.io/prebuilt-workload-name: " + prebuilt}
        .text();
  };
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 9) + user("a", "fits") + user("b", "small"));
  EXPECT_HAS(stage.why("a"), "prebuilt Workload fits");
  stage.apply(bareWorkload("fits", 2) + bareWorkload("small", 1));
  stage.apply(user("c", "fits"));
  stage.restart();
  stage.wait(kSecond);
  EXPECT_EQ(stage.running(), "a");
  EXPECT_EQ(stage.workload("a")["metadata"]["name"].text(), "fits");
  EXPECT_EQ(stage.condition("small", "Finished"), "True/OutOfSync");
}

TEST(Kinds, AJobThatKueueAdmittedRunsOnAndCounts) {
  Stage stage;
  stage.peers.kueue = true;
  stage.restart();
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 4) +
              QueuedJobText{.name = "old", .pods = 2, .suspended = false}.text());
  // It has a name of another form, and charges for a helper that the job does not list.
  stage.apply(fmt::format(R"(
{{apiVersion: kueue.x-k8s.io/v1beta1, kind: Workload,
  metadata: {{name: old-12345, ownerReferences: [{{apiVersion: batch/v1, kind: Job, name: old, uid: {0}, controller: true}}]}},
  spec: {{queueName: team, podSets: [{{name: main, count: 2, template: {1}}}, {{name: helper, count: 1, template: {1}}}]}},
  status: {{conditions: [{{type: QuotaReserved, status: 'True', lastTransitionTime: '{2}'}}, {{type: Admitted, status: 'True', lastTransitionTime: '{2}'}}],
    admission: {{clusterQueue: team, podSetAssignments: [{{name: main, count: 2, flavors: {{cpu: any}}, resourceUsage: {{cpu: 2}}}},
      {{name: helper, count: 1, flavors: {{cpu: any}}, resourceUsage: {{cpu: 1}}}}]}}}}}})",
                          stage.get("Job", "old")["metadata"]["uid"].text(), QueuedJobText().podTemplate(),
                          formatTimestamp(stage.now)));
  stage.peers.kueue = false;
  stage.restart();
  stage.apply(QueuedJobText{.name = "two", .pods = 2}.text() + QueuedJobText{.name = "one"}.text());
  stage.wait(2 * kHour);
  EXPECT_EQ(stage.running(), "old one");
  EXPECT_EQ(stage.all("Workload").size(), 3);
  stage.finish("old");
  EXPECT_EQ(stage.running(), "one two");
}

TEST(Kinds, AnotherControllerGivesBackItsOwnQuota) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2, "preemption: {withinClusterQueue: LowerPriority}") +
              bareWorkload("w", 2));
  stage.patch(
      "Workload", "w",
      "metadata: {ownerReferences: [{apiVersion: example.com/v1, kind: Run, name: w, uid: u, controller: true}]}");
  stage.apply(QueuedJobText{.name = "a", .priority = "high"}.text());
  stage.wait(kMinute);
  EXPECT_EQ(stage.condition("w", "Evicted"), "True/Preempted");
  EXPECT_EQ(stage.running(), "");
  stage.patch("Workload", "w",
              "status: {admission: null, conditions: [{type: QuotaReserved, status: 'False', reason: Pending}]}");
  EXPECT_EQ(stage.running(), "a");
}

}  // namespace
}  // namespace muster::test
