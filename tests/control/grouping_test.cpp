#include <gtest/gtest.h>

#include "base/error.h"
#include "manifest/yaml.h"
#include "world.h"

namespace muster::control {
namespace {

TEST(ExternalGroups, PodsOfSeveralJobsWaitForTheirGroupAndStartTogether) {
  World world;
  world.addNode("n1", 8);
  for (const std::string job : {"one", "two"})
    world.apply("{apiVersion: batch/v1, kind: Job, metadata: {name: " + job + "}}");
  world.setPod("a", inKaiGroup("g") + ", " + ownedBy("Job", "one"));
  EXPECT_EQ(world.step(), "");
  EXPECT_EQ(world.why("a"), "waiting for PodGroup default/g, which does not exist");
  world.apply(kaiGroup("g", "minMember: 2"));
  EXPECT_EQ(world.step(), "");
  world.setPod("b", inKaiGroup("g") + ", " + ownedBy("Job", "two"));
  EXPECT_EQ(world.step(), "bind a, bind b");
}

TEST(ExternalGroups, OnlyTrueOnAnyOwnerStopsAutomaticGrouping) {
  World world;
  world.addNode("n1", 8);
  const auto cronJob = [&](const std::string& skip) {
    world.controller.setOwner(manifest::parseYaml(
        "{apiVersion: batch/v1, kind: CronJob, metadata: {name: top, annotations: {kai.scheduler/skip-podgrouper: '" +
        skip + "'}}}"));
  };
  cronJob("true");
  world.apply("{apiVersion: batch/v1, kind: Job, metadata: {name: j, " + ownedBy("CronJob", "top") + "}}");
  world.setPod("a", ownedBy("Job", "j"));
  EXPECT_EQ(world.step(), "");
  EXPECT_TRUE(world.why("a").contains("pod-group-name"));
  cronJob("True");
  EXPECT_EQ(world.step(), "bind a");
  EXPECT_EQ(world.controller.membership("default", "a").group, "j");
}

TEST(ExternalGroups, APodInAMissingSubgroupBlocksNobodyAndStartsOnceItIsAdded) {
  World world;
  world.addNode("n1", 8);
  world.apply(kaiGroup("g", "minMember: 9, subGroups: [{name: workers, minMember: 1}]"));
  world.setPod("a", inKaiGroup("g") + ", labels: {kai.scheduler/subgroup-name: workers}");
  world.setPod("b", inKaiGroup("g") + ", labels: {kai.scheduler/subgroup-name: extra}");
  EXPECT_EQ(world.step(), "bind a");
  EXPECT_EQ(world.why("b"), "Pod references subgroup \"extra\", which does not exist in PodGroup default/g");
  world.apply(kaiGroup("g", "subGroups: [{name: extra, minMember: 1}, {name: workers, minMember: 1}]"));
  EXPECT_EQ(world.step(), "bind b");
}

TEST(ExternalGroups, AreKeyedByDialect) {
  World world;
  world.addNode("n1", 8);
  world.apply(kaiGroup("g", "minMember: 1"));
  world.setPod("a", "annotations: {scheduling.k8s.io/group-name: g}");
  EXPECT_EQ(world.step(), "");
}

TEST(ExternalGroups, AMalformedOneFreezesOnlyItsOwnPods) {
  World world;
  world.addNode("n1", 8);
  EXPECT_THROW(world.apply(kaiGroup("g", "subGroups: [{name: a, parent: a}]")), InputError);
  world.setPod("a", inKaiGroup("g"));
  world.setPod("b");
  EXPECT_EQ(world.step(), "bind b");
  EXPECT_TRUE(world.why("a").contains("cycle"));
  world.apply(kaiGroup("g", ""));
  EXPECT_EQ(world.step(), "bind a");
}

TEST(AutomaticGroups, APodThatOvertakesItsOwnerWaitsForIt) {
  World world;
  world.addNode("n1", 8);
  world.step();
  world.setPod("a", ownedBy("Job", "j"));
  EXPECT_EQ(world.step(), "");
  ASSERT_EQ(world.wantedOwners.size(), 1);
  world.apply(
      "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {completionMode: Indexed, parallelism: 2, "
      "completions: 2}}");
  EXPECT_FALSE(world.controller.awaitsOwner(world.wantedOwners[0]));
  EXPECT_EQ(world.step(), "");
  world.setPod("b", ownedBy("Job", "j"));
  EXPECT_EQ(world.step(), "bind a, bind b");

  world.setPod("c", ownedBy("Secretive", "s", "example.com/v1"));
  EXPECT_EQ(world.step(), "");
  world.controller.ownerUnreadable(world.wantedOwners.at(0));
  EXPECT_EQ(world.step(), "bind c");
}

TEST(AutomaticGroups, ADeploymentsPodsStandAloneAndInheritItsQueue) {
  World world;
  world.addNode("n1", 1);
  world.apply(kaiQueue("team", 8));
  world.apply("{apiVersion: apps/v1, kind: Deployment, metadata: {name: d, labels: {kai.scheduler/queue: team}}}");
  world.apply("{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: r, " + ownedBy("Deployment", "d", "apps/v1") +
              "}}");
  for (const char* name : {"a", "b"}) world.setPod(name, ownedBy("ReplicaSet", "r", "apps/v1"));
  EXPECT_EQ(world.step(), "bind a");
  EXPECT_EQ(world.controller.membership("default", "b").group, "b");
  EXPECT_EQ(world.controller.membership("default", "b").queue, "team");
  EXPECT_EQ(world.controller.podsOf(*findKind("apps/v1", "Deployment"), "default", "d"),
            (std::vector<std::string>{"a", "b"}));
}

TEST(Members, OneThatSucceededCountsEvenAfterItIsDeleted) {
  World world;
  world.addNode("n1", 8);
  world.apply(kaiGroup("g", "minMember: 3"));
  world.setPod("a", inKaiGroup("g"), "nodeName: n1", "phase: Succeeded");
  world.setPod("b", inKaiGroup("g"), "nodeName: n1", "phase: Running");
  world.step();
  world.removePod("a");
  world.step();
  world.setPod("c", inKaiGroup("g"));
  EXPECT_EQ(world.step(), "bind c");

  // With that run over, the next one needs all three.
  world.removePod("b");
  world.removePod("c");
  world.step();
  world.setPod("d", inKaiGroup("g"));
  world.setPod("e", inKaiGroup("g"));
  EXPECT_EQ(world.step(), "");
}

TEST(Members, OneThatRunsAgainAfterItSucceededTakesItsRoomAgain) {
  World world;
  world.addNode("n1", 1);
  world.setPod("a", "", "nodeName: n1", "phase: Succeeded");
  world.step();
  world.setPod("a", "", "nodeName: n1", "phase: Running");
  world.setPod("b");
  EXPECT_EQ(world.step(), "");
  world.setPod("a", "", "nodeName: n1", "phase: Succeeded");
  EXPECT_EQ(world.step(), "bind b");
}

TEST(Members, OneThatExitsCleanlyWhenDeletedHasNotSucceeded) {
  World world;
  world.addNode("n1", 8);
  world.apply(kaiGroup("g", "minMember: 2"));
  world.setPod("a", inKaiGroup("g") + ", deletionTimestamp: '1970-01-01T01:00:00Z'", "nodeName: n1",
               "phase: Succeeded");
  world.setPod("b", inKaiGroup("g"));
  EXPECT_EQ(world.step(), "");
}

TEST(Members, VolcanoPoliciesGrowASubgroupForEachLabelValue) {
  World world;
  world.addNode("n1", 3);
  world.apply(R"({apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: g},
    spec: {minMember: 2, subGroupPolicy: [{name: part, subGroupSize: 2, minSubGroups: 1, matchLabelKeys: [part]}]}})");
  const auto add = [&](const char* name, const std::string& part) {
    world.setPod(name, "annotations: {scheduling.k8s.io/group-name: g}, labels: {part: " + part + "}");
  };
  add("a", "one");
  add("b", "two");
  EXPECT_EQ(world.step(), "");
  add("c", "two");
  EXPECT_EQ(world.step(), "bind b, bind c");
}

TEST(Binds, CountAsDoneWhileTheWatchLags) {
  World world;
  world.addNode("n1", 1);
  world.setPod("a");
  EXPECT_EQ(world.step(), "bind a");
  world.settle("bind a");
  world.setPod("a", "labels: {edited: earlier}");
  world.setPod("b");
  EXPECT_EQ(world.step(kMinute), "");
}

TEST(Binds, ARefusedOneIsRetriedAndThenGivesWay) {
  World world;
  world.addNode("n1", 1);
  world.setPod("a");
  world.step();
  world.setPod("b");
  world.settle("bind a", WriteOutcome::Refused);
  EXPECT_EQ(world.step(), "bind a");
  world.settle("bind a", WriteOutcome::Refused);
  EXPECT_EQ(world.step(), "bind b");
  EXPECT_TRUE(world.why("a").contains("the server said no"));
  world.addNode("n2", 1);
  EXPECT_EQ(world.step(), "");
  EXPECT_EQ(world.step(world.controller.nextStep() - world.now), "bind a");
}

TEST(Binds, ANewPodOfTheSameNameIsNotTakenForTheOld) {
  World world;
  world.addNode("n1", 1);
  world.setPod("a", "uid: first");
  EXPECT_EQ(world.step(), "bind a");
  const WriteId old = world.written("bind a").id;
  world.setPod("a", "uid: second");
  EXPECT_EQ(world.step(), "bind a");
  world.controller.settle(old, WriteOutcome::Obsolete);
  world.setPod("b");
  EXPECT_EQ(world.step(), "");
}

TEST(OtherPods, TakeRoomEvenIfMalformedAndAreNeverEvicted) {
  World world;
  world.addNode("n1", 2);
  world.setPod("foreign", "", "nodeName: n1, schedulerName: other");
  EXPECT_THROW(world.setPod("odd", "", "nodeName: n1, schedulerName: other, tolerations: [{operator: Near}]"),
               InputError);
  world.setPod("waiting", "", "schedulerName: other");
  world.setPod("urgent", "", "priority: 1000");
  EXPECT_EQ(world.step(), "");
  world.removePod("odd");
  EXPECT_EQ(world.step(), "bind urgent");
}

}  // namespace
}  // namespace muster::control
