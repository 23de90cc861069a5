#include <gtest/gtest.h>

#include "manifest/json.h"
#include "world.h"

namespace muster::control {
namespace {

std::string job(const std::string& spec, const std::string& metadata = "") {
  return "{apiVersion: batch/v1, kind: Job, metadata: {name: j, " + metadata + "}, spec: {" + spec + "}}";
}

constexpr const char* kGangOfTwo = "completionMode: Indexed, parallelism: 2, completions: 2";
constexpr const char* kMarkedSuspended = "annotations: {muster.dev/suspended-for-eviction: x}";

// A node that the pods a and b fill.
void fill(World& world, const std::string& metadata) {
  world.addNode("n1", 2);
  for (const char* name : {"a", "b"}) world.setPod(name, metadata, "nodeName: n1", "phase: Running");
}

void addClaimant(World& world, const char* name = "urgent") { world.setPod(name, "", "priority: 1000"); }

TEST(Evictions, AJobEvictedWholeIsSuspendedUntilItsPodsAreGone) {
  World world;
  world.apply(job(kGangOfTwo));
  fill(world, ownedBy("Job", "j"));
  addClaimant(world);
  EXPECT_EQ(world.step(), "suspend j");
  world.settle("suspend j");
  EXPECT_EQ(world.step(), "");
  world.removePod("a");
  EXPECT_FALSE(world.step(kSecond).contains("resume"));
  world.removePod("b");
  EXPECT_TRUE(world.step(kSecond).contains("resume j"));
}

TEST(Evictions, AVictimThatCouldFailItsJobLeavesItOnceItIsBeingDeleted) {
  World world;
  world.apply(job("parallelism: 2, selector: {matchLabels: {uid: u}}, podFailurePolicy: {rules: [{action: FailJob}]}"));
  fill(world, ownedBy("Job", "j"));
  addClaimant(world);
  const std::string eviction = world.step();
  ASSERT_TRUE(eviction == "evict a" || eviction == "evict b") << eviction;
  world.settle(eviction);
  EXPECT_EQ(world.step(), "");
  // Somebody else deletes the other pod, which is for the Job to judge.
  for (const char* name : {"a", "b"})
    world.setPod(name, ownedBy("Job", "j") + ", deletionTimestamp: '2030-01-01T00:00:00Z'", "nodeName: n1");
  const std::string patch = "patch " + eviction.substr(eviction.find(' ') + 1);
  ASSERT_EQ(world.step(), patch);
  EXPECT_EQ(manifest::toJson(std::get<Patch>(world.written(patch).action).patch),
            R"({"metadata":{"labels":{"uid":null}}})");
}

TEST(Evictions, ASuspensionIsFoundAgainAfterARestart) {
  World world;
  world.apply(job("suspend: true", kMarkedSuspended));
  EXPECT_EQ(world.step(), "resume j");
  world.settle("resume j", WriteOutcome::Refused);
  EXPECT_EQ(world.step(), "");
  EXPECT_EQ(world.step(world.controller.nextStep() - world.now), "resume j");
  world.settle("resume j");
  world.apply(job("suspend: true"));
  EXPECT_EQ(world.step(kHour), "");
}

TEST(Evictions, PodsThatASuspensionLeavesAreEvictedDirectly) {
  World world;
  world.apply(job(kGangOfTwo));
  fill(world, ownedBy("Job", "j"));
  addClaimant(world);
  world.step();
  world.settle("suspend j");
  world.step();
  EXPECT_TRUE(world.step(31 * kSecond).starts_with("evict a, evict b"));
}

TEST(Evictions, AJobsSurplusIsEvictedWithoutCountingAsAFailure) {
  World world;
  world.apply(job("parallelism: 2"));
  fill(world, ownedBy("Job", "j"));
  addClaimant(world);
  const std::string write = world.step();
  ASSERT_TRUE(write == "evict a" || write == "evict b") << write;
  EXPECT_TRUE(std::get<Evict>(world.written(write).action).uncounted);
}

TEST(Evictions, TheRestOfAGangIsForcedOnlyAfterItsFirstPodHasGone) {
  World world;
  world.apply(kaiGroup("g", "minMember: 2"));
  fill(world, inKaiGroup("g"));
  addClaimant(world);
  const std::string first = world.step();
  ASSERT_TRUE(first == "evict a" || first == "evict b") << first;
  EXPECT_FALSE(std::get<Evict>(world.written(first).action).force);
  world.settle(first, WriteOutcome::Refused);
  EXPECT_EQ(world.step(), "");
  EXPECT_FALSE(world.controller.findPod("default", "a")->terminating());
  EXPECT_FALSE(world.controller.findPod("default", "b")->terminating());

  EXPECT_EQ(world.step(kMinute), first);
  world.settle(first);
  const std::string second = world.step();
  ASSERT_EQ(second, first == "evict a" ? "evict b" : "evict a");
  EXPECT_TRUE(std::get<Evict>(world.written(second).action).force);
}

TEST(Evictions, AGangWhoseBindsKeepFailingIsReleased) {
  World world;
  world.addNode("n1", 2);
  world.apply(kaiGroup("g", "minMember: 2"));
  for (const char* name : {"a", "b"}) world.setPod(name, inKaiGroup("g"));
  world.step(kSecond);
  world.settle("bind a");
  const Time boundAt = world.now;
  std::string writes = "bind b";
  while (!writes.contains("evict") && world.now < boundAt + kHour) {
    if (writes == "bind b") world.settle(writes, WriteOutcome::Refused);
    writes = world.step(world.controller.nextStep() - world.now);
  }
  EXPECT_EQ(writes, "evict a");
  EXPECT_GE(world.now, boundAt + kMinute);
  EXPECT_LE(world.now, boundAt + 2 * kMinute);
}

std::string budget(const std::string& name, const std::string& rest) {
  return "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: " + name + "}, " + rest + "}";
}

TEST(Budgets, AStaleStatusDoesNotAllowTheSameEvictionTwice) {
  World world;
  fill(world, "labels: {app: web}");
  const std::string web =
      budget("web", "spec: {minAvailable: 1, selector: {}}, status: {disruptionsAllowed: 1, desiredHealthy: 1}");
  world.apply(web);
  addClaimant(world);
  EXPECT_TRUE(world.step().starts_with("evict"));
  world.apply(web);
  addClaimant(world, "urgent2");
  EXPECT_EQ(world.step(), "");
}

TEST(Budgets, APodUnderTwoIsNoVictim) {
  World world;
  fill(world, "labels: {app: web}");
  for (const char* name : {"one", "two"})
    world.apply(budget(name, "spec: {minAvailable: 0, selector: {}}, status: {disruptionsAllowed: 2}"));
  addClaimant(world);
  EXPECT_EQ(world.step(), "");
}

TEST(Priorities, OnlyKaiQueuesMakeHighPriorityImmune) {
  for (const bool inQueue : {true, false}) {
    World world;
    world.addNode("n1", 1);
    world.apply(kaiQueue("team", 8));
    world.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: build}, value: 100}");
    const std::string labels = inQueue ? "labels: {kai.scheduler/queue: team}" : "";
    world.setPod("a", labels, "nodeName: n1, priorityClassName: build");
    world.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}");
    world.setPod("urgent", labels, "priorityClassName: urgent");
    EXPECT_EQ(world.step(), inQueue ? "" : "evict a");
  }
}

TEST(Priorities, SystemCriticalPodsPreemptAnyOtherWorkAndAreNoVictims) {
  for (const std::string running : {"build", "system-cluster-critical"}) {
    World world;
    world.addNode("n1", 1);
    world.apply(kaiQueue("team", 8));
    world.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: build}, value: 100}");
    const bool critical = running != "build";
    world.setPod("a", critical ? "" : "labels: {kai.scheduler/queue: team}",
                 "nodeName: n1, priorityClassName: " + running);
    world.setPod("agent", "", "priorityClassName: system-node-critical");
    EXPECT_EQ(world.step(), critical ? "" : "evict a");
  }
}

}  // namespace
}  // namespace muster::control
