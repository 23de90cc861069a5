#include <fmt/core.h>
#include <gtest/gtest.h>

#include <string>

#include "control/gang_timers.h"
#include "manifest/json.h"
#include "world.h"

namespace muster::control {
namespace {

manifest::Value savedBy(World& world) {
  manifest::Value state = manifest::Value::object();
  world.controller.gangTimers().saveTo(state);
  return manifest::parseJson(manifest::toJson(state));
}

std::string createdAt(int minute) { return fmt::format("creationTimestamp: '1970-01-01T00:{:02}:00Z', ", minute); }

std::string indexedJob(const std::string& metadata, int pods, const std::string& labels, const std::string& status) {
  return fmt::format(
      "{{apiVersion: batch/v1, kind: Job, metadata: {{{0}}}, spec: {{completionMode: Indexed, parallelism: {1}, "
      "completions: {1}, template: {{metadata: {{labels: {{{2}}}}}, spec: {{containers: [{{}}]}}}}}}, status: "
      "{{{3}}}}}",
      metadata, pods, labels, status);
}

std::string withIndex(int index, const std::string& job, const std::string& labels = "") {
  return fmt::format("{}, labels: {{batch.kubernetes.io/job-completion-index: '{}', {}}}", ownedBy("Job", job), index,
                     labels);
}

TEST(AfterARestart, AJobsStatusCountsTheMembersThatWereDeleted) {
  World world;
  world.addNode("n1", 8);
  world.apply(indexedJob("name: j", 4, "", "succeeded: 2, completedIndexes: '0,2'"));
  world.setPod("first", withIndex(0, "j"), "nodeName: n1", "phase: Succeeded");
  world.setPod("second", withIndex(1, "j"));
  // The member that still exists is not counted twice.
  EXPECT_EQ(world.step(), "");
  world.setPod("fourth", withIndex(3, "j"));
  EXPECT_EQ(world.step(), "bind fourth, bind second");
}

TEST(AfterARestart, AJobSetsFinishedJobCountsUntilTheJobSetDeletesIt) {
  const std::string parent = ownedBy("JobSet", "s", "jobset.x-k8s.io/v1alpha2");
  const auto replica = [](int index) {
    return fmt::format("jobset.sigs.k8s.io/replicatedjob-name: w, jobset.sigs.k8s.io/job-index: '{}'", index);
  };
  for (const bool restarts : {false, true}) {
    World world;
    world.controller.setPeers({.jobSet = true});
    world.addNode("n1", 8);
    world.apply(
        "{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: s}, spec: {replicatedJobs: "
        "[{name: w, replicas: 2, template: {spec: {template: {spec: {containers: [{name: main}]}}}}}]}}");
    world.apply(indexedJob("name: s-w-0, " + parent, 1, replica(0),
                           "succeeded: 1, completedIndexes: '0', conditions: [{type: Complete, status: 'True'}]"));
    world.apply(indexedJob("name: s-w-1, " + parent, 1, replica(1), ""));
    // The Job pauses before it replaces its pod.
    EXPECT_EQ(world.step(), "");
    if (restarts) world.controller.remove(*findKind("batch/v1", "Job"), "default", "s-w-0");
    world.setPod("replacement", withIndex(0, "s-w-1", replica(1)));
    EXPECT_EQ(world.step(), restarts ? "" : "bind replacement");
  }
}

TEST(AfterARestart, StoredStateCountsTheBarePodsThatSucceeded) {
  const auto inLeaf = [](const std::string& leaf, int minute) {
    return createdAt(minute) + inKaiGroup("g") + ", labels: {kai.scheduler/subgroup-name: " + leaf + "}";
  };
  World before;
  World after;
  World nextRun;
  for (World* world : {&before, &after, &nextRun}) {
    world->addNode("n1", 8);
    world->apply(kaiGroup("g", "subGroups: [{name: lead, minMember: 1}, {name: work, minMember: 3}]"));
  }
  before.setPod("a", inLeaf("lead", 1), "nodeName: n1", "phase: Succeeded");
  for (World* world : {&before, &after}) {
    world->setPod("b", inLeaf("work", 1), "nodeName: n1", "phase: Succeeded");
    world->setPod("c", inLeaf("work", 1));
  }
  ASSERT_EQ(before.step(), "");

  after.controller.gangTimers().restore(savedBy(before));
  EXPECT_EQ(after.step(), "");
  EXPECT_EQ(savedBy(after), savedBy(before));
  after.setPod("d", inLeaf("work", 2));
  EXPECT_EQ(after.step(), "bind c, bind d");
  for (const char* name : {"c", "d"}) after.removePod(name);
  after.step();
  EXPECT_TRUE(savedBy(after)["succeededMembers"].isNull());

  // All of these are newer than the stored members, so they are another run.
  for (const char* name : {"e", "f", "g"}) nextRun.setPod(name, inLeaf("work", 2));
  nextRun.controller.gangTimers().restore(savedBy(before));
  EXPECT_EQ(nextRun.step(), "");
}

// This runs the group's pod, evicts it, and removes the group with its gang.
void evictOnce(World& world) {
  world.apply(kaiGroup("g", "minMember: 1"));
  world.setPod("victim", inKaiGroup("g"), "nodeName: n1", "phase: Running");
  world.setPod("urgent", "", "priority: 1000");
  ASSERT_EQ(world.step(kMinute), "evict victim");
  for (const char* name : {"victim", "urgent"}) world.removePod(name);
  world.controller.remove(*findKind("scheduling.run.ai/v2alpha2", "PodGroup"), "default", "g");
  world.step();
}

TEST(AfterARestart, AGangsEvictionsAreCountedOnForADay) {
  World before;
  World after;
  for (World* world : {&before, &after}) world->addNode("n1", 1);
  evictOnce(before);
  evictOnce(before);
  after.now = before.now;
  after.controller.gangTimers().restore(savedBy(before));
  evictOnce(after);
  const manifest::Value saved = savedBy(after);
  ASSERT_EQ(saved["evictedGangs"].items().size(), 1);
  EXPECT_EQ(saved["evictedGangs"].items()[0]["evictions"].integer(), 3);
  after.step(24 * kHour);
  EXPECT_TRUE(savedBy(after)["evictedGangs"].isNull());
}

TEST(AfterARestart, AGangStillDoesNotEvictItsEvictorUntilAPodEnds) {
  World before;
  World after;
  for (World* world : {&before, &after}) world->addNode("n1", 1, "pool: main");
  evictOnce(before);
  after.now = before.now;
  after.controller.gangTimers().restore(savedBy(before));
  after.addNode("n2", 1, "pool: other");
  after.setPod("bystander", "", "nodeName: n2, priority: 9000", "phase: Running");
  after.setPod("urgent", "", "nodeName: n1, priority: 1000", "phase: Running");
  after.apply(kaiGroup("g", "minMember: 1"));
  after.setPod("victim", inKaiGroup("g"), "priority: 2000, nodeSelector: {pool: main}");
  EXPECT_EQ(after.step(kMinute), "");
  after.removePod("bystander");
  EXPECT_EQ(after.step(kMinute), "evict urgent");
  EXPECT_EQ(savedBy(after)["evictedBy"].items().size(), 2);
  after.step(24 * kHour);
  EXPECT_TRUE(savedBy(after)["evictedBy"].isNull());
}

TEST(AfterARestart, AnEvictionThatWasStoredWithoutACountIsOne) {
  World world;
  world.addNode("n1", 1);
  world.controller.gangTimers().restore(manifest::parseJson(
      R"({"evictedGangs": [{"dialect": "kai", "namespace": "default", "name": "g", "ownerKind": "", "ownerUid": "",
          "at": "1970-01-01T00:01:00.000000Z", "until": "1970-01-01T00:02:00.000000Z"}]})"));
  evictOnce(world);
  const manifest::Value saved = savedBy(world);
  ASSERT_EQ(saved["evictedGangs"].items().size(), 1);
  EXPECT_EQ(saved["evictedGangs"].items()[0]["evictions"].integer(), 2);
}

}  // namespace
}  // namespace muster::control
