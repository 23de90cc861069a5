#include <gtest/gtest.h>

#include "support/failures.h"
#include "world.h"

// An annotation is honoured, or named to the user.
namespace muster::control {
namespace {

using test::mentions;

constexpr const char* kOneRack = "kai.scheduler/topology: t, kai.scheduler/topology-required-placement: rack";

void addTwoRacks(World& world) {
  world.addNode("n1", 1, "rack: a");
  world.addNode("n2", 1, "rack: b");
  world.apply(
      "{apiVersion: kai.scheduler/v1alpha1, kind: Topology, metadata: {name: t}, spec: {levels: [{nodeLabel: rack}]}}");
}

std::string annotated(const std::string& annotations) { return "annotations: {" + annotations + "}"; }

// Two Jobs of one pod each.
void addAnnotatedJobSet(World& world, const std::string& onSet, const std::string& onJobs) {
  world.apply("{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: s, " + annotated(onSet) +
              "}, spec: {managedBy: example.com/other, replicatedJobs: [{name: r, replicas: 2, template: {metadata: {" +
              annotated(onJobs) + "}, spec: {template: {spec: {}}}}}]}}");
  for (const std::string index : {"0", "1"}) {
    world.apply("{apiVersion: batch/v1, kind: Job, metadata: {name: j" + index + ", " + annotated(onJobs) + ", " +
                ownedBy("JobSet", "s", "jobset.x-k8s.io/v1alpha2") + "}}");
    const std::string labels =
        ", labels: {jobset.sigs.k8s.io/replicatedjob-name: r, jobset.sigs.k8s.io/job-index: '" + index + "'}";
    world.setPod("p" + index, ownedBy("Job", "j" + index).append(labels));
  }
}

TEST(Annotations, AJobTemplatesTopologyBindsEachJobAndAJobSetsBindsAll) {
  for (const bool onSet : {false, true}) {
    World world;
    addTwoRacks(world);
    addAnnotatedJobSet(world, onSet ? kOneRack : "", onSet ? "" : kOneRack);
    EXPECT_EQ(world.step(), onSet ? "" : "bind p0, bind p1");
  }
}

TEST(Annotations, AJobSetHasNoSegments) {
  World world;
  addTwoRacks(world);
  addAnnotatedJobSet(world, "kai.scheduler/segment-size: '2'", "");
  EXPECT_EQ(world.step(), "");
  EXPECT_TRUE(mentions(world.why("p0"), "kai.scheduler/segment-size is supported only on"));
}

TEST(Annotations, ARequiredTopologyWaitsUntilThePodGroupStatesIt) {
  World world;
  addTwoRacks(world);
  world.apply(kaiGroup("g", ""));
  world.setPod("a", annotated(std::string("pod-group-name: g, ") + kOneRack));
  EXPECT_EQ(world.step(), "");
  EXPECT_TRUE(mentions(world.why("a"), "kai.scheduler/topology-required-placement is not supported here"));
  world.apply(kaiGroup("g", "topologyConstraint: {topology: t, requiredTopologyLevel: rack}"));
  EXPECT_EQ(world.step(), "bind a");
}

TEST(Annotations, WhatOnlyVolcanoCanMeetWaits) {
  World world;
  world.addNode("n1", 8);
  world.setPod("numa", annotated("volcano.sh/numa-topology-policy: single-numa-node"));
  world.setPod("wish", annotated("volcano.sh/numa-topology-policy: best-effort"));
  world.setPod("vgpu", "", "initContainers: [{resources: {limits: {volcano.sh/vgpu-number: 1}}}]");
  EXPECT_EQ(world.step(), "bind wish");
  EXPECT_TRUE(mentions(world.why("numa"), "volcano.sh/numa-topology-policy is not supported"));
  EXPECT_TRUE(mentions(world.why("vgpu"), "volcano.sh/vgpu-number is not supported"));
}

TEST(Annotations, WhatHasNoEffectIsSaidOnceAndStopsNothing) {
  for (const auto& [metadata, group, notice] : std::vector<std::tuple<std::string, std::string, std::string>>{
           {"labels: {kai.scheduler/preemptibility: never}", "", "a: kai.scheduler/preemptibility has no effect"},
           {annotated("kai.scheduler/preemption-delay: soon"), "", "a: kai.scheduler/preemption-delay has no effect"},
           {annotated("kai.scheduler/batch-min-member: '2'"), "", "batch-min-member has no effect"},
           {annotated("volcano.sh/sla-waiting-time: 1h"), "", "sla-waiting-time has no effect"},
           {inKaiGroup("g"), "schedulingBackoff: 1", "g: spec.schedulingBackoff has no effect"}}) {
    World world;
    world.addNode("n1", 8);
    for (int repeat = 0; repeat < 2; ++repeat) {
      world.apply(kaiGroup("g", group));
      world.setPod("a", metadata);
      EXPECT_EQ(world.step(), repeat == 0 ? "bind a" : "");
    }
    ASSERT_EQ(world.problems.size(), 1) << notice;
    EXPECT_TRUE(mentions(world.problems[0], notice));
  }
}

TEST(Annotations, KueuesLabelOnAReplicaSetGetsAWarning) {
  World world;
  world.apply("{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: d, labels: {kueue.x-k8s.io/queue-name: q}}}");
  world.setPod("a", ownedBy("ReplicaSet", "d", "apps/v1"));
  world.step();
  ASSERT_EQ(world.problems.size(), 1);
  EXPECT_TRUE(mentions(world.problems[0], "queue-name has no effect on a ReplicaSet"));
}

TEST(Annotations, NodePoolsAndNodeGroupsConfineAQueuesWork) {
  World world;
  world.addNode("plain", 8);
  world.addNode("pooled", 8, "kai.scheduler/node-pool: p");
  world.addNode("grouped", 8, "kai.scheduler/node-pool: q, volcano.sh/nodegroup-name: g");
  world.apply(kaiQueue("k", 8));
  world.apply(
      "{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: v}, spec: {affinity: "
      "{nodeGroupAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [g]}}}}");
  world.setPod("plain", "labels: {kai.scheduler/queue: k}");
  world.setPod("pooled", "labels: {kai.scheduler/queue: k, kai.scheduler/node-pool: p}");
  world.setPod("grouped", annotated("scheduling.volcano.sh/queue-name: v"));
  ASSERT_EQ(world.step(), "bind grouped, bind plain, bind pooled");
  for (const std::string name : {"plain", "pooled", "grouped"})
    EXPECT_EQ(std::get<Bind>(world.written("bind " + name).action).node.view(), name);
}

TEST(Annotations, VolcanosProtectionCountsOnThePodItsOwnerAndItsGroup) {
  const auto writesWith = [](const std::string& onPod, const std::string& onOwner, const std::string& onGroup) {
    World world;
    world.addNode("n1", 1);
    world.apply("{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: s, " + annotated(onOwner) + "}}");
    world.apply("{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: g, " +
                annotated(onGroup) + "}}");
    world.setPod("a",
                 ownedBy("StatefulSet", "s", "apps/v1") + ", " + annotated("scheduling.k8s.io/group-name: g, " + onPod),
                 "nodeName: n1", "phase: Running");
    world.setPod("urgent", "", "priority: 1000");
    return world.step();
  };
  EXPECT_EQ(writesWith("volcano.sh/preemptable: 'True'", "", ""), "evict a");
  EXPECT_EQ(writesWith("volcano.sh/preemptable: 'False'", "", ""), "");
  EXPECT_EQ(writesWith("", "volcano.sh/preemptable: 'false'", ""), "");
  EXPECT_EQ(writesWith("", "", "volcano.sh/preemptable: 'false'"), "");
  EXPECT_EQ(writesWith("", "", "volcano.sh/jdb-min-available: '1'"), "");
}

}  // namespace
}  // namespace muster::control
