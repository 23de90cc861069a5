#include <gtest/gtest.h>

#include "engine/admission_world.h"

namespace muster::test {
namespace {

// Four nodes of 8 GPUs, each under a gang of its own.
void fillFourNodes(World& world) {
  for (const std::string name : {"a", "b", "c", "d"}) {
    world.setNode(gpuNode(name, 8));
    world.submit({.name = "low-" + name}, 2, gpuNeeds(4));
  }
  world.runFor(kMinute);
}

TEST(Brakes, APausedEngineDecidesNothingAndCatchesUpOnResuming) {
  World world;
  world.setNode(gpuNode("a", 8));
  world.engine.setBrakes({.paused = true});
  const model::GangId gang = world.submit({.name = "job"}, 2, gpuNeeds(4));
  EXPECT_TRUE(world.runFor(kHour));
  EXPECT_TRUE(world.log.empty());

  world.engine.setBrakes({});
  EXPECT_LE(world.engine.nextDecision(), world.now);
  world.decide();
  EXPECT_EQ(world.nodesOf(gang), "a a");
}

TEST(Brakes, APlanThatBeginsIsWholeAndTheNextWaits) {
  World world;
  fillFourNodes(world);
  EXPECT_EQ(world.engine.accelerators(), 32);
  world.engine.setBrakes({.evictionAllowance = 1});
  const model::GangId first = world.submit({.name = "first", .priority = 2}, 2, gpuNeeds(8));
  const model::GangId second = world.submit({.name = "second", .priority = 1}, 1, gpuNeeds(8));
  const model::GangId hopeless = world.submit({.name = "hopeless", .priority = 1}, 5, gpuNeeds(8));
  const model::GangId small = world.submit({.name = "small"}, 1, gpuNeeds(0));
  world.runFor(10 * kMinute);
  EXPECT_EQ(world.evictions.size(), 2);
  EXPECT_EQ(world.podsOf(first).size(), 2);
  EXPECT_EQ(world.podsOf(small).size(), 1);
  EXPECT_TRUE(world.engine.heldByBrake(second));
  EXPECT_FALSE(world.engine.heldByBrake(hopeless));
  EXPECT_EQ(world.engine.plansHeld(), 1);

  world.engine.setBrakes({.evictionAllowance = 100});
  EXPECT_EQ(world.engine.decide(world.now).evictions.at(0).accelerators, 8);
  EXPECT_EQ(world.engine.plansHeld(), 0);
  EXPECT_EQ(world.faults, std::vector<std::string>());
}

TEST(Brakes, AShortGangIsReleasedOnlyOnceTheyAreOff) {
  World world;
  world.setNode(gpuNode("a", 8));
  const model::GangId gang = world.submit({.name = "job", .releaseWhenShortFor = kMinute}, 2, gpuNeeds(4));
  world.runFor(10 * kMinute);
  world.engine.setBrakes({.evictionAllowance = 0});
  world.removePod(world.podsOf(gang).front());
  EXPECT_TRUE(world.runFor(kHour));
  EXPECT_TRUE(world.evictions.empty());

  world.engine.setBrakes({});
  world.runFor(kSecond);
  EXPECT_EQ(world.evictions.size(), 1);
}

TEST(Brakes, HoldAWorkloadsPreemption) {
  AdmissionWorld world;
  world.setFlavors({"a"});
  for (const std::string name : {"a0", "a1"}) world.setNode(gpuNode(name, 8, {{"flavor", "a"}}));
  model::Queue queue = flavorQueue("team", {{"a", 16}});
  queue.admission->withinQueue = model::PreemptionPolicy::LowerPriority;
  world.setQueues({queue});
  world.submit("low-0", "team", {gpuPodSet(1, 8)});
  world.submit("low-1", "team", {gpuPodSet(1, 8)});
  world.runFor(kMinute);

  world.engine.setBrakes({.evictionAllowance = 8});
  world.submit("first", "team", {gpuPodSet(1, 8)}, 2);
  const model::GangId second = world.submit("second", "team", {gpuPodSet(1, 8)}, 1).id;
  world.runFor(kHour);
  EXPECT_EQ(world.preemptions.size(), 1);
  EXPECT_TRUE(world.engine.heldByBrake(second));
  EXPECT_EQ(world.engine.plansHeld(), 1);

  world.engine.setBrakes({});
  world.runFor(kHour);
  EXPECT_EQ(world.admitted(), "first:a second:a");
  EXPECT_EQ(world.faults, std::vector<std::string>());
}

}  // namespace
}  // namespace muster::test
