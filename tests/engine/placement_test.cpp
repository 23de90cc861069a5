#include <gtest/gtest.h>

#include "engine/world.h"

namespace muster::test {
namespace {

using Operator = model::Requirement::Operator;

// Nodes a0.., b0.. of 8 GPUs, in racks a, b.. of the given sizes. Each two racks make a block.
void addRacks(World& world, const std::vector<int>& sizes) {
  for (size_t rack = 0; rack < sizes.size(); ++rack) {
    const std::string name(1, static_cast<char>('a' + rack));
    for (int node = 0; node < sizes[rack]; ++node) {
      world.setNode(gpuNode(name + std::to_string(node), 8, {{"block", std::to_string(rack / 2)}, {"rack", name}}));
    }
  }
}

model::Gang inRack(const std::string& name, int required, int preferred = -1) {
  return {.name = name, .subgroups = {{.minPods = 1, .topology = {{"block", "rack"}, required, preferred}}}};
}

model::Pod labelled(const char* app) {
  return {.labels = std::make_shared<const model::Labels>(model::Labels{{"app", app}})};
}

model::PodMatcher podsOfApp(const char* app) { return {{{"app", Operator::In, {app}}}, {""}}; }

}  // namespace

TEST(Placement, TakesTheTightestRackAndKeepsRanksTogether) {
  World world;
  addRacks(world, {4, 1, 2, 3});
  const auto gang = world.submit(inRack("train", 1), 4, gpuNeeds(4));
  world.decide();
  EXPECT_EQ(world.nodesOf(gang), "c0 c0 c1 c1");
}

TEST(Placement, APreferredRackWidensToOneBlockAndFewRacks) {
  World world;
  addRacks(world, {1, 2, 2, 3});
  const auto gang = world.submit(inRack("train", -1, 1), 4, gpuNeeds(8));
  world.decide();
  EXPECT_EQ(world.nodesOf(gang), "d0 d1 d2 c0");
}

TEST(Placement, AReplacementStaysInItsGangsRack) {
  World world;
  addRacks(world, {2, 4});
  const auto gang = world.submit(inRack("train", 1), 2, gpuNeeds(8), {.recreated = true});
  world.decide();
  world.removeNode("a1");
  world.decide();
  EXPECT_EQ(world.nodesOf(gang), "a0");
  world.setNode(gpuNode("a9", 8, {{"block", "0"}, {"rack", "a"}}));
  world.decide();
  EXPECT_EQ(world.nodesOf(gang), "a0 a9");
}

TEST(Placement, PreferencesCountInTheScore) {
  World world;
  addRacks(world, {20, 20});
  model::Node shunned = world.state.nodes.at("a0");
  shunned.taints = {{.key = "flaky", .effect = model::TaintEffect::PreferNoSchedule}};
  world.setNode(shunned);
  const auto plain = world.submit({.name = "plain"}, 1, gpuNeeds(1), labelled("cache"));
  world.decide();
  model::Needs needs = gpuNeeds(1);
  needs.nodes.preferred = {{5, {{{"rack", Operator::In, {"b"}}}}}};
  const auto picky = world.submit({.name = "picky"}, 1, needs, labelled("store"));
  world.decide();
  EXPECT_EQ(world.nodesOf(plain), "a1");
  EXPECT_EQ(world.nodesOf(picky), "b0");

  needs = gpuNeeds(1);
  needs.preferredPods = {{podsOfApp("store"), "kubernetes.io/hostname", 10}};
  const auto friendly = world.submit({.name = "friendly"}, 1, needs);
  needs.preferredPods = {{podsOfApp("cache"), "rack", -10}};
  const auto aloof = world.submit({.name = "aloof"}, 1, needs);
  needs.preferredPods.clear();
  needs.spread = {{.pods = podsOfApp("web"), .topologyKey = "rack", .required = false}};
  const auto spread = world.submit({.name = "spread"}, 2, needs, labelled("web"));
  world.decide();
  EXPECT_EQ(world.nodesOf(friendly), "b0");
  EXPECT_EQ(world.nodesOf(aloof), "b0");
  EXPECT_EQ(world.nodesOf(spread), "b0 a1");
}

TEST(Placement, PackFillsANodeAndSpreadDoesNot) {
  for (const auto& [policy, expected] :
       {std::pair(model::ScorePolicy::Pack, "a0 a0"), {model::ScorePolicy::Spread, "a0 a1"}}) {
    World world({.policy = policy});
    addRacks(world, {2});
    const auto gang = world.submit({.name = "pair"}, 2, gpuNeeds(1));
    world.decide();
    EXPECT_EQ(world.nodesOf(gang), expected);
  }
}

TEST(Placement, TheDefaultScoreLeavesCpusBesideFreeGpus) {
  World world;
  world.setNode(gpuNode("with-gpus", 8));
  model::Node plain = gpuNode("without", 0);
  plain.allocatable[0].value *= 4;
  world.setNode(plain);
  world.submit({.name = "usual"}, 1, gpuNeeds(1, 8));
  world.decide();
  const auto hungry = world.submit({.name = "hungry"}, 1, gpuNeeds(0, 50));
  world.decide();
  EXPECT_EQ(world.nodesOf(hungry), "without");
}

TEST(Placement, AShareOfGpuMemoryDependsOnTheNode) {
  World world;
  world.setNode(gpuNode("unlabelled", 8));
  model::Node node = gpuNode("known", 1);
  node.gpuMemoryMib = 16'000;
  world.setNode(node);
  const auto gang = world.submit({.name = "infer", .subgroups = {{.minPods = 2}}}, 4,
                                 {.gpuShare = {.devices = 1, .memoryMib = 5000}});
  world.decide();
  EXPECT_EQ(world.nodesOf(gang), "known known known");
  EXPECT_EQ(world.engine.explain(gang).message,
            "gang has its minimum, and no node fits: 1 node doesn't state GPU memory in the label "
            "nvidia.com/gpu.memory, 1 lacks nvidia.com/gpu");
}

TEST(Placement, EightUnlikePodsOnEightNodesAreAlwaysDecided) {
  for (const int spare : {0, 1}) {
    World world;
    const auto gang = world.addGang({.name = "mixed", .subgroups = {{.minPods = 8}}});
    for (int index = 0; index < 8; ++index) {
      model::Node node = gpuNode("n" + std::to_string(index), 8 - index);
      node.allocatable[0].value = (index + (index == 3 ? spare : 1)) * 1000;
      world.setNode(node);
      world.addPod(
          {.name = "p" + std::to_string(index), .needs = model::intern(gpuNeeds(8 - index, index + 1)), .gang = gang});
    }
    world.decide();
    EXPECT_EQ(world.podsOf(gang).size(), 8 * spare);
    EXPECT_NE(world.engine.explain(gang).blocker, model::Blocker::SearchBudget);
  }
}

TEST(Placement, SaysWhenTheSearchRanOut) {
  // Each node takes two of these at most, which no single bound on a resource shows.
  World world;
  const auto gang = world.addGang({.name = "mixed", .subgroups = {{.minPods = 25}}});
  for (int index = 0; index < 25; ++index) {
    model::Node node = gpuNode("n" + std::to_string(index), 8);
    node.allocatable[0].value += index;
    if (index < 12) world.setNode(node);
    model::Needs needs = gpuNeeds(0, 22);
    needs.requests[0].value += index;
    needs.nodes.tolerations = {{.key = "t" + std::to_string(index)}};
    world.addPod({.name = "p" + std::to_string(index), .needs = model::intern(needs), .gang = gang});
  }
  world.decide();
  EXPECT_TRUE(world.podsOf(gang).empty());
  EXPECT_TRUE(world.engine.explain(gang).message.ends_with("ran out of steps")) << world.engine.explain(gang).message;
}

TEST(Placement, AReplacementStartsAfterOthersHaveFinished) {
  World world;
  addRacks(world, {1});
  const auto gang = world.submit({.name = "job"}, 3, gpuNeeds(1), {}, kMinute);
  world.decide();
  model::Pod failed = world.state.pods.at(world.podsOf(gang)[0]);
  world.removePod(world.podsOf(gang)[0]);
  world.runFor(2 * kMinute);
  failed.state = model::PodState::Pending;
  failed.node = {};
  world.addPod(failed);
  world.decide();
  EXPECT_EQ(world.nodesOf(gang), "a0");
}

TEST(Advice, APodThatRanAndWentIsNotTakenForAWaitingOne) {
  World world;
  addRacks(world, {1});
  const auto gang = world.submit({.name = "pair"}, 2, gpuNeeds(1));
  world.decide();
  world.removePod(world.podsOf(gang)[0]);
  world.decide();
  EXPECT_EQ(world.engine.explain(gang).message, "gang needs 2 pods, and only 1 is ready to schedule");
}

TEST(Advice, CountsNodesByReasonAndSuggestsWhatWouldWork) {
  World world;
  addRacks(world, {3});
  model::Node tainted = gpuNode("t", 8);
  tainted.taints = {{.key = "dedicated"}};
  world.setNode(tainted);
  const auto gang = world.submit({.name = "train"}, 8, gpuNeeds(4));
  world.decide();
  const model::Advice advice = world.engine.advise(gang);
  EXPECT_EQ(advice.explanation.message,
            "gang needs 8 pods, 6 fit: 3 nodes lack nvidia.com/gpu, 1 is tainted with dedicated");
  EXPECT_EQ(advice.suggestions, (std::vector<std::string>{"tolerate the taint dedicated", "add 1 node like a0",
                                                          "lower the gang's minimum to 6 pods"}));
}

TEST(Advice, NamesTheRackThatLacksTheLeast) {
  World world;
  addRacks(world, {2, 2});
  for (const auto& [node, gpus] : {std::pair("a0", 5), {"b1", 2}}) {
    world.addPod({.needs = model::intern(gpuNeeds(gpus)), .state = model::PodState::Bound, .node = node});
  }
  world.submit({.name = "older"}, 5, gpuNeeds(8));
  world.now += kSecond;
  const auto gang = world.submit(inRack("train", 1), 2, gpuNeeds(8));
  world.decide();
  const model::Advice advice = world.engine.advise(gang);
  EXPECT_EQ(advice.explanation.blocker, model::Blocker::Fragmentation);
  EXPECT_EQ(advice.ahead, std::vector<std::string>{"older"});
  ASSERT_GE(advice.suggestions.size(), 2U);
  EXPECT_EQ(advice.suggestions[0], "free 2 more nvidia.com/gpu in rack=b, on node b1");
  EXPECT_EQ(advice.suggestions[1], "require only one block domain");
}

TEST(Advice, RaisesALimitToWhatTheGangNeeds) {
  World world;
  addRacks(world, {4});
  world.setQueues({gpuQueue("team-a", 8, 16)});
  world.submit({.name = "first", .queue = "team-a"}, 1, gpuNeeds(8));
  const auto gang = world.submit({.name = "second", .queue = "team-a"}, 2, gpuNeeds(8));
  world.decide();
  const model::Advice advice = world.engine.advise(gang);
  EXPECT_EQ(advice.explanation.message, "queue team-a has a limit of 16 nvidia.com/gpu: 8 in use, and this needs 16");
  EXPECT_EQ(advice.suggestions.at(0), "raise team-a's limit to 24 nvidia.com/gpu");
}

}  // namespace muster::test
