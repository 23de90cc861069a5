// The shortcuts that the engine takes only among many nodes, domains or claims.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "engine/fit/node_list.h"
#include "engine/world.h"

namespace muster::test {
namespace {

TEST(NodeList, StaysInOrderAsASetDoes) {
  std::mt19937 random(1);
  engine::NodeList list;
  std::set<int> expected;
  const auto toggle = [&](int node) {
    if (expected.insert(node).second) {
      list.insert(model::NodeId{node});
    } else {
      expected.erase(node);
      list.erase(model::NodeId{node});
    }
    std::vector<int> listed;
    list.forEach([&](int each) {
      listed.push_back(each);
      return true;
    });
    ASSERT_TRUE(std::ranges::equal(listed, expected));
    ASSERT_EQ(list.size(), expected.size());
    if (listed.empty()) return;
    const size_t rank = random() % listed.size();
    ASSERT_EQ(list[rank], listed[rank]);
    ASSERT_EQ(list.lowest(), listed.front());
  };
  // It grows to several runs, and is then emptied: from its low end, and the second time from its high end.
  for (const bool fromLowEnd : {true, false}) {
    for (int step = 0; step < 5'000; ++step) ASSERT_NO_FATAL_FAILURE(toggle(static_cast<int>(random() % 4'000)));
    while (!expected.empty()) ASSERT_NO_FATAL_FAILURE(toggle(fromLowEnd ? *expected.begin() : *expected.rbegin()));
  }
}

TEST(LargeCluster, TheLastNodeThatARuleLeavesOpenIsFound) {
  constexpr int kNodes = 300;
  for (const int open : {0, 170, kNodes - 1}) {
    World world;
    const auto labelled = [](const char* app) {
      return std::make_shared<const model::Labels>(model::Labels{{"app", app}});
    };
    for (int node = 0; node < kNodes; ++node) {
      const std::string name = "n" + std::to_string(node);
      world.setNode(gpuNode(name, 8));
      world.addPod({.name = name,
                    .labels = labelled(node == open ? "other" : "web"),
                    .needs = model::intern(gpuNeeds(1)),
                    .state = model::PodState::Bound,
                    .node = name});
    }
    model::Needs needs = gpuNeeds(1);
    needs.antiAffinity = {
        {{{{"app", model::Requirement::Operator::In, {"web"}}}, {}, model::Selector()}, "kubernetes.io/hostname"}};
    const model::GangId gang = world.submit({.name = "late"}, 1, needs);
    world.decide();
    EXPECT_EQ(world.nodesOf(gang), "n" + std::to_string(open));
  }
}

TEST(LargeCluster, ARackBeyondTheShortlistIsFound) {
  World world;
  // Every rack has room for two pods, but only the last has a node for each.
  for (int rack = 0; rack < 40; ++rack)
    world.setNode(gpuNode("n" + std::to_string(rack), rack == 39 ? 1 : 2, {{"rack", std::to_string(rack)}}));
  world.setNode(gpuNode("n40", 1, {{"rack", "39"}}));
  model::Needs needs = gpuNeeds(1);
  needs.hostPorts = {{.protocol = "TCP", .port = 80}};
  const model::GangId gang =
      world.submit({.name = "job", .subgroups = {{.minPods = 2, .topology = {{"rack"}, 0}}}}, 2, needs);
  world.decide();
  EXPECT_EQ(world.nodesOf(gang), "n39 n40");
}

TEST(LargeCluster, ClaimantsThatShareASurveyEachTakeTheYoungestVictimsLeft) {
  constexpr int kNodes = 1100;
  engine::Engine engine({});
  engine.setQueues({gpuQueue("owner-0", 80), gpuQueue("owner-1", 80), gpuQueue("borrower", 0)});
  const model::SharedNeeds needs = model::intern(gpuNeeds(8));
  for (int node = 0; node < kNodes; ++node) {
    const std::string name = "n" + std::to_string(node);
    engine.setNode(gpuNode(name, 8));
    engine.addPod({.name = name,
                   .needs = needs,
                   .gang = engine.addGang({.name = name, .queue = "borrower"}),
                   .state = model::PodState::Bound,
                   .node = name,
                   .started = node * kSecond});
  }
  for (int index = 0; index < 20; ++index) {
    const std::string name = "claimant-" + std::to_string(index);
    engine.addPod({.name = name,
                   .needs = needs,
                   .gang = engine.addGang({.name = name, .queue = "owner-" + std::to_string(index % 2)})});
  }
  const model::Decisions decisions = engine.decide(kHour);
  ASSERT_EQ(decisions.evictions.size(), 20);
  for (int index = 0; index < 20; ++index)
    EXPECT_EQ(engine.pod(decisions.evictions[index].pods.at(0)).name, "n" + std::to_string(kNodes - 1 - index));
}

TEST(LargeCluster, RoomThatAVictimLeavesOverServesTheNextClaimant) {
  World world;
  for (const std::string name : {"a", "b", "c"}) world.setNode(gpuNode(name, 8));
  world.submit({.name = "wide"}, 2, gpuNeeds(8));
  world.submit({.name = "narrow", .priority = 1}, 1, gpuNeeds(8));
  world.runFor(kMinute);
  for (const std::string name : {"w", "x", "y", "z"}) world.submit({.name = name, .priority = 2}, 1, gpuNeeds(4));
  world.decide();
  EXPECT_EQ(world.evictions.size(), 1);
  EXPECT_EQ(world.nominated.size(), 4);
}

}  // namespace
}  // namespace muster::test
