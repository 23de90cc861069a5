// What a cluster autoscaler is shown.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "manifest/json.h"
#include "world.h"

namespace muster::control {
namespace {

using manifest::Value;

// It records what an autoscaler would see, and answers every write.
class GrowingWorld : public World {
 public:
  explicit GrowingWorld(bool hasAutoscaler = true) {
    controller.setPeers({.jobSet = true, .autoscaler = hasAutoscaler});
  }

  void runFor(int seconds) {
    for (int second = 0; second < seconds; ++second) {
      now += kSecond;
      for (const Write& write : controller.step(now).writes) {
        controller.settle(write.id, WriteOutcome::Done, "");
        std::visit([this](const auto& action) { record(action); }, write.action);
      }
      for (const Report& report : controller.takeReports(now, 1000)) {
        if (const auto* mark = std::get_if<MarkUnschedulable>(&report)) reasons[mark->pod.name] = mark->reason;
      }
    }
  }

  // Its first Job has one pod, which exists. Its second has three, once that one is ready.
  void addOrderedJobSet() {
    const auto job = [](int pods) {
      return fmt::format(
          "{{spec: {{parallelism: {0}, completions: {0}, template: {{spec: {{nodeSelector: {{pool: a}}, "
          "containers: [{{resources: {{limits: {{nvidia.com/gpu: 1}}}}}}]}}}}}}}}",
          pods);
    };
    apply(fmt::format(R"({{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {{name: set}}, spec: {{
      replicatedJobs: [{{name: first, template: {}}},
                       {{name: then, dependsOn: [{{name: first, status: Ready}}], template: {}}}]}}}})",
                      job(1), job(3)));
    apply("{apiVersion: batch/v1, kind: Job, metadata: {name: set-first-0, " +
          ownedBy("JobSet", "set", "jobset.x-k8s.io/v1alpha2") + "}, spec: {parallelism: 1, completions: 1}}");
    setPod("first",
           "labels: {jobset.sigs.k8s.io/jobset-name: set, jobset.sigs.k8s.io/replicatedjob-name: first, "
           "jobset.sigs.k8s.io/job-index: '0'}, " +
               ownedBy("Job", "set-first-0"),
           "nodeSelector: {pool: a}");
  }

  std::map<std::string, Value> placeholders;
  std::map<std::string, std::string> reasons;
  std::map<std::string, Value> nodePatches;
  int binds = 0;

 private:
  void record(const Create& create) {
    placeholders[create.object.name] = create.body;
    apply(manifest::toJson(create.body));
  }
  void record(const Delete& removal) {
    placeholders.erase(removal.object.name);
    controller.removePod(removal.object.namespaceName, removal.object.name);
  }
  void record(const Patch& patch) {
    if (patch.object.namespaceName.view().empty()) nodePatches[patch.object.name] = patch.patch;
  }
  void record(const Bind& /*bind*/) { ++binds; }
  void record(const auto& /*other*/) {}
};

TEST(Growth, PlaceholdersStandForAGangWithMembersToComeUntilItHasItsNodes) {
  GrowingWorld world;
  world.addOrderedJobSet();
  world.runFor(10);
  ASSERT_EQ(world.placeholders.size(), 3);
  const Value& placeholder = world.placeholders.begin()->second;
  EXPECT_EQ(placeholder["metadata"]["namespace"].text(), "kube-system");
  EXPECT_EQ(placeholder["spec"]["nodeSelector"]["pool"].text(), "a");
  EXPECT_EQ(world.reasons["first"], "Unschedulable");

  for (const char* node : {"n1", "n2", "n3", "n4"}) world.addNode(node, 1, "pool: a");
  world.addNode("idle", 1);
  world.runFor(10);
  EXPECT_EQ(world.binds, 1);
  EXPECT_TRUE(world.placeholders.empty());
  EXPECT_FALSE(world.nodePatches.contains("idle"));
  ASSERT_GE(world.nodePatches.size(), 3);
  for (const auto& [node, patch] : world.nodePatches) {
    EXPECT_EQ(patch["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"].text(), "true") << node;
    EXPECT_EQ(patch["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/scale-down-disabled"].text(), "true");
  }
}

TEST(Growth, PlaceholdersShowThatAGangMustStayInOneRack) {
  GrowingWorld world;
  world.apply(
      "{apiVersion: kai.scheduler/v1alpha1, kind: Topology, metadata: {name: hall}, "
      "spec: {levels: [{nodeLabel: rack}]}}");
  world.apply(kaiGroup("g", "minMember: 2, topologyConstraint: {topology: hall, requiredTopologyLevel: rack}"));
  for (const char* pod : {"a", "b"}) world.setPod(pod, inKaiGroup("g"));
  world.runFor(10);
  ASSERT_EQ(world.placeholders.size(), 2);
  const Value& affinity = world.placeholders.begin()->second["spec"]["affinity"]["podAffinity"];
  EXPECT_EQ(affinity["requiredDuringSchedulingIgnoredDuringExecution"].items()[0]["topologyKey"].text(), "rack");
  // Else the autoscaler would buy for both.
  EXPECT_EQ(world.reasons["a"], "WaitingForNodes");
}

TEST(Growth, AClusterWithNoAutoscalerGetsNoPlaceholder) {
  GrowingWorld world(/*hasAutoscaler=*/false);
  world.addOrderedJobSet();
  world.runFor(10);
  EXPECT_TRUE(world.placeholders.empty());
  EXPECT_EQ(world.reasons["first"], "Unschedulable");
}

TEST(Growth, OnlyPodsThatTheirQueueAllowsAreUnschedulable) {
  GrowingWorld world;
  world.apply(
      "{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: team}, spec: {resources: {"
      "gpu: {quota: 2, limit: 2}, cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}}}}");
  for (const char* pod : {"a", "b", "c"}) world.setPod(pod, "labels: {kai.scheduler/queue: team}");
  world.setPod("no-queue", "labels: {kai.scheduler/queue: typo}");
  world.setPod("unsupported", "", "volumes: [{name: v, iscsi: {}}]");
  world.runFor(10);
  EXPECT_EQ(world.reasons, (std::map<std::string, std::string>{{"a", "Unschedulable"},
                                                               {"b", "Unschedulable"},
                                                               {"c", "WaitingForQuota"},
                                                               {"no-queue", "Blocked"},
                                                               {"unsupported", "Blocked"}}));
}

}  // namespace
}  // namespace muster::control
