#include <gtest/gtest.h>

#include "engine/quota/divide.h"
#include "engine/world.h"

namespace muster::test {
namespace {

using model::PodState;

void addNodes(World& world, int count, int gpus) {
  for (int node = 0; node < count; ++node)
    world.setNode(gpuNode("n" + std::to_string(node), gpus, {{"rack", std::to_string(node / 2)}}));
}

model::Gang elastic(const std::string& name, const Symbol& queue = {}) {
  return {.name = name, .subgroups = {{.minPods = 0}}, .queue = queue};
}

std::vector<double> gpuShares(World& world) {
  std::vector<double> shares;
  for (const model::QueueState& queue : world.engine.queues()) {
    for (const model::QueueAmounts& amounts : queue.amounts) {
      if (amounts.resource.view() == model::kGpu) shares.push_back(amounts.fairShare);
    }
  }
  return shares;
}

}  // namespace

TEST(FairShare, QuotasComeFirstAndTheRestGoesByWeight) {
  World world;
  addNodes(world, 5, 4);
  world.setQueues({gpuQueue("a", 4), gpuQueue("b", 4, model::kUnlimited, 2), gpuQueue("c", 2)});
  const std::vector gangs{world.submit(elastic("a", "a"), 5, gpuNeeds(1)),
                          world.submit(elastic("b", "b"), 20, gpuNeeds(1)),
                          world.submit(elastic("c", "c"), 20, gpuNeeds(1))};
  EXPECT_TRUE(world.runFor(kHour));
  EXPECT_EQ(gpuShares(world), (std::vector<double>{5, 10, 5}));
  for (size_t queue = 0; queue < gangs.size(); ++queue)
    EXPECT_EQ(world.podsOf(gangs[queue]).size(), gpuShares(world)[queue]);
  EXPECT_TRUE(world.evictions.empty());
}

TEST(FairShare, PastUseLowersAWeight) {
  std::vector<engine::Contender> queues{{4, 5, 1}, {4, 20, 2, 0, 0.5}, {2, 20, 1}};
  engine::divide(20, 1, 1, queues);
  EXPECT_EQ((std::vector{queues[0].share, queues[1].share, queues[2].share}), (std::vector<double>{5, 9, 6}));
}

TEST(FairShare, PastUseOutlivesTheWorkAndARestart) {
  const auto setUp = [](World& world) {
    addNodes(world, 2, 8);
    world.setQueues({gpuQueue("a", 0), gpuQueue("b", 0)});
    world.submit(elastic("a", "a"), 16, gpuNeeds(1), {}, kHour);
  };
  World before({.usageHalfLife = kHour});
  setUp(before);
  before.runFor(kHour);

  World after({.usageHalfLife = kHour});
  after.now = before.now;
  after.engine.restoreUsageHistory(before.engine.usageHistory());
  setUp(after);
  after.submit(elastic("b", "b"), 16, gpuNeeds(1));
  after.decide();
  EXPECT_EQ(gpuShares(after), (std::vector<double>{0, 16}));
}

TEST(FairShare, WithheldRoomStaysIdleAndAClosedQueueStartsNothing) {
  World world;
  addNodes(world, 1, 8);
  std::vector queues{gpuQueue("owner", 3), gpuQueue("other", 0)};
  queues[0].allowances[0].withheld = 3;
  queues[0].open = false;
  world.setQueues(queues);
  const auto other = world.submit(elastic("other", "other"), 8, gpuNeeds(1));
  const auto owner = world.submit(elastic("owner", "owner"), 1, gpuNeeds(1));
  world.decide();
  EXPECT_EQ(world.podsOf(other).size(), 5U);
  EXPECT_EQ(world.engine.explain(owner).message, "queue owner is closed");
}

TEST(Eviction, TakesSurplusFirstAndThenTheYoungestWork) {
  World world;
  addNodes(world, 4, 8);
  const auto stretchy = world.submit({.name = "stretchy", .subgroups = {{.minPods = 2}}}, 3, gpuNeeds(4));
  const auto old = world.submit({.name = "old"}, 1, gpuNeeds(4));
  world.runFor(kHour);
  const auto young = world.submit({.name = "young"}, 1, gpuNeeds(4));
  world.submit({.name = "fixed", .preemptible = false}, 3, gpuNeeds(4));
  world.runFor(kMinute);
  world.submit({.name = "urgent", .priority = 1}, 2, gpuNeeds(4));
  world.runFor(kMinute);
  EXPECT_EQ(world.podsOf(stretchy).size(), 2U);
  EXPECT_EQ(world.podsOf(old).size(), 1U);
  EXPECT_TRUE(world.podsOf(young).empty());
  EXPECT_EQ(world.evictions.at(0).message, "preempted by urgent, whose priority 1 is above this gang's 0");
}

TEST(Eviction, FreesOneRack) {
  World world;
  addNodes(world, 6, 8);
  for (const char* node : {"n1", "n3", "n5", "n4", "n2", "n0"}) {
    model::Needs needs = gpuNeeds(8);
    needs.nodes.selector = {{"kubernetes.io/hostname", node}};
    world.submit({.name = node, .preemptible = node[1] != '1'}, 1, needs);
    world.runFor(kMinute);
  }
  const auto gang = world.submit(
      {.name = "racked", .subgroups = {{.minPods = 2, .topology = {{"rack"}, 0}}}, .priority = 1}, 2, gpuNeeds(8));
  world.runFor(kMinute);
  EXPECT_EQ(world.evictions.size(), 2U);
  EXPECT_EQ(world.podsOf(gang).size(), 2U);
  EXPECT_TRUE(world.faults.empty());
}

TEST(Eviction, WaitsOutAMinimumRuntimeAndAPreemptionDelay) {
  for (const bool delayed : {false, true}) {
    World world;
    addNodes(world, 1, 8);
    model::Queue queue = gpuQueue("team", 8);
    if (!delayed) queue.preemptMinRuntime = 10 * kMinute;
    world.setQueues({queue});
    world.submit({.name = "low", .queue = "team"}, 1, gpuNeeds(8));
    world.decide();
    world.submit({.name = "high", .queue = "team", .priority = 1, .preemptionDelay = delayed ? 10 * kMinute : 0}, 1,
                 gpuNeeds(8));
    world.runFor(10 * kMinute - kSecond);
    EXPECT_TRUE(world.evictions.empty());
    world.runFor(kSecond);
    EXPECT_EQ(world.evictions.size(), 1U);
  }
}

TEST(Eviction, PreemptsToGetUnderTheQueuesLimit) {
  World world;
  addNodes(world, 4, 8);
  world.setQueues({gpuQueue("team", 0, 8)});
  const auto low = world.submit(elastic("low", "team"), 8, gpuNeeds(1));
  world.decide();
  const auto high = world.submit({.name = "high", .queue = "team", .priority = 1}, 1, gpuNeeds(3));
  world.runFor(kMinute);
  EXPECT_EQ(world.podsOf(low).size(), 5U);
  EXPECT_EQ(world.podsOf(high).size(), 1U);
  EXPECT_TRUE(world.faults.empty());
}

TEST(Eviction, AStuckVictimBlocksOnlyItsOwnNode) {
  World world;
  addNodes(world, 2, 8);
  world.submit(elastic("low"), 2, gpuNeeds(8));
  world.decide();
  const auto high = world.submit({.name = "high", .priority = 1}, 1, gpuNeeds(8));
  world.decide();
  model::Pod& stuck = world.state.pods.at(world.evictions.at(0).pods.at(0));
  stuck.goneBy = kNever;
  world.runFor(5 * kMinute + 29 * kSecond);
  EXPECT_EQ(world.evictions.size(), 1U);
  world.runFor(kMinute);
  EXPECT_EQ(world.podsOf(high).size(), 1U);
  EXPECT_NE(world.nodesOf(high), stuck.node.str());
}

TEST(Eviction, HeldRoomSurvivesARestart) {
  World world;
  addNodes(world, 1, 8);
  world.addPod(
      {.needs = model::intern(gpuNeeds(4)), .state = PodState::Terminating, .node = "n0", .goneBy = 20 * kSecond});
  const auto rival = world.submit({.name = "a-rival"}, 1, gpuNeeds(4));
  const auto claimant = world.submit({.name = "claimant"}, 1, gpuNeeds(8), {.node = "n0"});
  world.runFor(kMinute);
  EXPECT_EQ(world.nodesOf(claimant), "n0");
  EXPECT_EQ(world.nodesOf(rival), "");
}

TEST(Eviction, ConsolidatesOnlyOnRequestAndOnlyWhatComesBack) {
  for (const auto& [consolidate, recreated] : {std::pair(true, true), {true, false}, {false, true}}) {
    World world({.policy = model::ScorePolicy::Spread, .consolidate = consolidate});
    addNodes(world, 2, 8);
    const auto small = world.submit(elastic("small"), 2, gpuNeeds(2), {.recreated = recreated});
    world.decide();
    const auto large = world.submit({.name = "large"}, 1, gpuNeeds(8));
    world.runFor(2 * kMinute);
    EXPECT_EQ(world.podsOf(large).size(), consolidate && recreated ? 1U : 0U);
    EXPECT_EQ(world.podsOf(small).size(), 2U);
  }
}

TEST(ShortGang, IsReleasedOnlyIfItsQueueSaysSoOrItNeverStarted) {
  for (const Duration release : {kNever, 2 * kMinute}) {
    World world;
    addNodes(world, 2, 8);
    const auto gang =
        world.submit({.name = "pair", .releaseWhenShortFor = release}, 2, gpuNeeds(8), {.recreated = true});
    world.runFor(kHour);
    world.removeNode("n1");
    world.runFor(119 * kSecond);
    EXPECT_EQ(world.podsOf(gang).size(), 1U);
    world.runFor(kSecond);
    EXPECT_EQ(world.podsOf(gang).size(), release == kNever ? 1U : 0U);
  }
  World world;
  addNodes(world, 1, 8);
  const auto gang = world.addGang({.name = "half", .subgroups = {{.minPods = 2}}});
  world.addPod({.needs = model::intern(gpuNeeds(8)), .gang = gang});
  world.now += kMinute;
  world.addPod({.needs = model::intern(gpuNeeds(8)),
                .gang = gang,
                .state = PodState::Bound,
                .node = "n0",
                .started = world.now,
                .boundByMuster = true});
  world.runFor(59 * kSecond);
  EXPECT_TRUE(world.evictions.empty());
  world.runFor(kSecond);
  EXPECT_EQ(world.evictions.at(0).cause, model::EvictionCause::HalfBoundGang);
}

TEST(Reservation, AdmitsOnlyWorkThatEndsInTime) {
  World world({.reserveAfter = kMinute});
  addNodes(world, 2, 8);
  world.submit({.name = "running"}, 1, gpuNeeds(8), {.timeLimit = kHour}, kHour);
  world.decide();
  const auto large = world.submit({.name = "large"}, 2, gpuNeeds(8));
  world.runFor(2 * kMinute);
  const auto unbounded = world.submit({.name = "unbounded"}, 1, gpuNeeds(1));
  const auto slow = world.submit({.name = "slow"}, 1, gpuNeeds(1), {.timeLimit = kHour});
  const auto quick = world.submit({.name = "quick"}, 1, gpuNeeds(1), {.timeLimit = 50 * kMinute}, 50 * kMinute);
  world.decide();
  EXPECT_EQ(world.nodesOf(unbounded) + world.nodesOf(slow), "");
  EXPECT_EQ(world.nodesOf(quick), "n1");
  EXPECT_EQ(world.engine.explain(large).blocker, model::Blocker::HeldRoom);
  world.runFor(58 * kMinute);
  EXPECT_EQ(world.podsOf(large).size(), 2U);
}

TEST(Reservation, IsNotMadeBehindPodsThatNeverEnd) {
  World world({.reserveAfter = kMinute});
  addNodes(world, 2, 8);
  world.submit({.name = "service"}, 1, gpuNeeds(1), {.neverEnds = true});
  world.decide();
  world.submit({.name = "large"}, 2, gpuNeeds(8));
  world.runFor(kHour);
  const auto later = world.submit({.name = "later"}, 1, gpuNeeds(8));
  world.decide();
  EXPECT_EQ(world.nodesOf(later), "n1");
}

}  // namespace muster::test
