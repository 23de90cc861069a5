#include <fmt/core.h>
#include <gtest/gtest.h>

#include "manifest/json.h"
#include "serve/stored_brakes.h"
#include "support/failures.h"
#include "world.h"

namespace muster::control {
namespace {

using test::mentions;

void runPods(World& world, const std::string& metadata, std::initializer_list<const char*> names) {
  for (const char* name : names) world.setPod(name, metadata, "nodeName: n1", "phase: Running");
}

// Through the ConfigMap, as serve does it.
void handOver(World& from, World& to) {
  to.now = from.now;
  serve::restoreBrakeState(manifest::parseJson(serve::storeBrakeState(from.controller, {}).body), to.controller);
}

TEST(Brakes, TheAutomaticLimitIsAQuarterAndAtLeast64) {
  World world;
  world.addNode("n1", 200);
  world.step();
  EXPECT_EQ(world.controller.brakes().status().limit, 64);
  world.apply("{apiVersion: v1, kind: Node, metadata: {name: n2}, status: {allocatable: {google.com/tpu: 200}}}");
  world.step();
  EXPECT_EQ(world.controller.brakes().status().limit, 100);
}

TEST(Brakes, APauseLetsAnEvictionThatHasBegunFinish) {
  World world;
  world.addNode("n1", 2);
  world.apply(kaiGroup("g", "minMember: 2"));
  runPods(world, inKaiGroup("g"), {"a", "b"});
  world.setPod("urgent", "", "priority: 1000");
  const std::string first = world.step();
  world.controller.brakes().setPause(Pause::All);
  world.settle(first);
  EXPECT_EQ(world.step(), first == "evict a" ? "evict b" : "evict a");
  for (const char* name : {"a", "b"}) world.removePod(name);
  EXPECT_EQ(world.step(kHour), "");
  EXPECT_TRUE(mentions(world.why("urgent"), "muster is paused"));
  EXPECT_EQ(world.controller.nextStep(), kNever);
  world.controller.brakes().setPause(Pause::None);
  EXPECT_EQ(world.controller.nextStep(), world.now);
  EXPECT_EQ(world.step(), "bind urgent");
}

TEST(Brakes, ARefusedEvictionDoesNotCount) {
  World world(Options{.maxEvicted = 1});
  world.addNode("n1", 1);
  runPods(world, "", {"a"});
  world.setPod("urgent", "", "priority: 1000");
  ASSERT_EQ(world.step(), "evict a");
  world.settle("evict a", WriteOutcome::Refused);
  world.step();
  EXPECT_EQ(world.controller.brakes().status().general.evicted, 0);
  EXPECT_FALSE(world.controller.brakes().status().general.tripped);
  EXPECT_EQ(world.step(kMinute), "evict a");
}

TEST(Brakes, TheWindowOutlastsARestartAndThenPasses) {
  const Options options{.maxEvicted = 1};
  World before(options);
  World after(options);
  for (World* world : {&before, &after}) {
    world->addNode("n1", 1);
    runPods(*world, "", {"a"});
    world->setPod("urgent", "", "priority: 1000");
  }
  ASSERT_EQ(before.step(), "evict a");
  handOver(before, after);
  EXPECT_EQ(after.step(kEvictionWindow - 1), "");
  EXPECT_TRUE(mentions(after.why("urgent"), "eviction brake"));
  EXPECT_TRUE(after.controller.brakes().status().general.tripped);
  EXPECT_EQ(after.controller.brakes().status().general.trips, 0) << "it is announced once";
  EXPECT_EQ(after.controller.nextStep(), after.now + 1);
  EXPECT_EQ(after.step(1), "evict a");
}

model::Eviction evictionOf(int64_t accelerators, BrakeAllowance allowance) {
  return {.accelerators = accelerators, .forGuarantee = allowance == BrakeAllowance::Guarantees};
}

std::string usesOf(World& world) {
  world.step();
  const BrakeStatus status = world.controller.brakes().status();
  return fmt::format("{}{} {}{}", status.general.evicted, status.general.tripped ? "!" : "", status.guarantees.evicted,
                     status.guarantees.tripped ? "!" : "");
}

TEST(Brakes, EachAllowanceIsChargedRefundedAndStoredApart) {
  using enum BrakeAllowance;
  World world;
  Brakes& brakes = world.controller.brakes();
  world.step();
  brakes.count({.evictions = {evictionOf(70, Guarantees), evictionOf(8, General)}});
  EXPECT_EQ(usesOf(world), "8 70!");
  EXPECT_TRUE(mentions(brakes.describeTrip(Guarantees), "evictions for stated guarantees have taken 70 accelerators"));
  world.step(kMinute);
  brakes.count({.evictions = {evictionOf(4, Guarantees), evictionOf(60, General)}});
  EXPECT_EQ(usesOf(world), "68! 74!");
  brakes.refund(evictionOf(60, General));
  EXPECT_EQ(usesOf(world), "8 74!");

  World restarted;
  handOver(world, restarted);
  EXPECT_EQ(usesOf(restarted), "8 74!");
  restarted.step(kEvictionWindow - kMinute);
  EXPECT_EQ(usesOf(restarted), "0 4");

  World numeric(Options{.maxEvicted = 80});
  handOver(world, numeric);
  EXPECT_EQ(usesOf(numeric), "82! 0");
}

TEST(Brakes, AWindowThatNamesNoAllowanceIsTheGeneralOne) {
  World world;
  world.controller.brakes().restore(manifest::parseJson(
      fmt::format(R"({{"evicted": [{{"at": "{}", "accelerators": 64}}]}})", formatTimestamp(world.now))));
  EXPECT_EQ(usesOf(world), "64! 0");
}

TEST(Brakes, ADamagedRecordIsLeftOutAndAnUnknownWordPauses) {
  World world;
  const manifest::Value map = manifest::parseJson(R"({"data": {"pause": "true", "state.json": "{\"evicted\": 3}"}})");
  serve::restoreBrakeState(map, world.controller);
  EXPECT_EQ(world.controller.brakes().status().general.evicted, 0);
  EXPECT_EQ(serve::orderIn(map).pause, Pause::All);
  EXPECT_EQ(serve::orderIn({}).pause, Pause::None);
}

TEST(GangTimers, AStaleGangIsReleasedOnTimeAcrossARestart) {
  World before;
  World after;
  World refilled;
  for (World* world : {&before, &after, &refilled}) {
    world->addNode("n1", 1);
    world->apply(kaiQueue("team", 2));
    world->apply(kaiGroup("g", "minMember: 2, queue: team, stalenessGracePeriod: 10m"));
  }
  for (World* world : {&before, &after}) runPods(*world, inKaiGroup("g"), {"a"});
  ASSERT_EQ(before.step(), "");
  ASSERT_EQ(before.step(9 * kMinute), "");
  handOver(before, after);
  after.controller.catchUp(after.now);
  EXPECT_EQ(after.step(kMinute - 1), "");
  EXPECT_EQ(after.step(1), "evict a");

  // This member started since, so the gang may have been whole in between.
  handOver(before, refilled);
  runPods(refilled, inKaiGroup("g"), {"b"});
  EXPECT_EQ(refilled.step(2 * kMinute), "");
  EXPECT_EQ(refilled.step(10 * kMinute), "evict b");
}

TEST(GangTimers, ThePreemptionDelayCountsFromAnEvictionBeforeARestart) {
  World before;
  World after;
  for (World* world : {&before, &after}) {
    world->addNode("n1", 1);
    world->apply(kaiGroup("g", "minMember: 1, preemptionDelay: 10m"));
  }
  runPods(before, inKaiGroup("g"), {"a"});
  before.setPod("urgent", "", "priority: 1000");
  ASSERT_EQ(before.step(kHour), "evict a");
  handOver(before, after);
  runPods(after, "", {"minor"});
  after.setPod("again", inKaiGroup("g"), "priority: 10");
  EXPECT_EQ(after.step(10 * kMinute - 1), "");
  EXPECT_EQ(after.step(1), "evict minor");
}

}  // namespace
}  // namespace muster::control
