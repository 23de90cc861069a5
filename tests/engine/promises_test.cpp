#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "engine/generator.h"

namespace muster::test {
namespace {

using model::PodState;

std::string story(unsigned seed, const World& world) {
  std::string text = "seed " + std::to_string(seed) + "\n";
  for (const std::string& fault : world.faults) text += "FAULT " + fault + "\n";
  for (size_t at = 0; at < std::min<size_t>(world.log.size(), 80); ++at) text += world.log[at] + "\n";
  return text;
}

void buildCluster(Generator& random, World& world, int nodes) {
  for (int index = 0; index < nodes; ++index) world.setNode(random.node(index));
  if (random.features.queues) world.setQueues(random.queues());
  world.setBudget(model::BudgetId{0}, random.between(0, 2));
}

// Arrivals, finishes, lost and changed nodes, and quota edits. Calls `look` after each.
void playHistory(Generator& random, World& world, int nodes, const std::function<void()>& look) {
  buildCluster(random, world, nodes);
  for (int event = 0; event < 10 + 2 * nodes; ++event) {
    const int kind = random.between(0, 11);
    const int node = random.between(0, nodes - 1);
    const std::string name = "n" + std::to_string(node);
    if (kind == 0) world.removeNode(name);
    if (kind == 1 && !world.state.nodes.contains(name)) world.setNode(random.node(node));
    if (kind == 2 && world.state.nodes.contains(name)) {
      model::Node changed = world.state.nodes.at(name);
      changed.cordoned = !changed.cordoned;
      changed.allocatable[0].value = random.between(2, 8) * 1000;
      world.setNode(changed);
    }
    if (kind == 3 && random.features.queues) world.setQueues(random.queues());
    if (kind == 4 && !world.state.pods.empty()) {
      world.removePod(
          std::next(world.state.pods.begin(), random.between(0, static_cast<int>(world.state.pods.size()) - 1))->first);
    }
    if (kind > 4) {
      const int priority = random.between(0, 2);
      random.submit(world, 4, priority, random.oneIn(3) ? kNever : random.between(1, 10) * kMinute);
    }
    world.runFor(random.oneIn(2) ? 0 : random.between(1, 120) * kSecond);
    look();
  }
}

model::Settings settingsFor(unsigned seed) {
  return {
      .policy = static_cast<model::ScorePolicy>(seed % 3), .consolidate = seed % 4 == 0, .reserveAfter = 2 * kMinute};
}

// Some are large enough to be indexed.
int nodesFor(unsigned seed) { return seed % 16 == 0 ? 24 : 2 + static_cast<int>(seed % 4); }

}  // namespace

TEST(Promises, EveryDecisionIsSafeAndTheClusterComesToRest) {
  std::map<model::EvictionCause, int> evictions;
  for (unsigned seed = 0; seed < seedCount(600); ++seed) {
    Generator random(seed);
    World world(settingsFor(seed));
    playHistory(random, world, nodesFor(seed), [] {});
    ASSERT_TRUE(world.runFor(48 * kHour)) << "never rests: " << story(seed, world);
    ASSERT_TRUE(world.faults.empty()) << story(seed, world);
    ASSERT_TRUE(world.nominated.empty()) << "room is held for ever: " << story(seed, world);
    for (const auto& [id, gang] : world.state.gangs) {
      ASSERT_FALSE(nodesFor(seed) < 10 && canStart(world.state, id))
          << gang.name << " was left out: " << story(seed, world);
    }
    for (const model::Eviction& eviction : world.evictions) ++evictions[eviction.cause];
  }
  EXPECT_GT(evictions[model::EvictionCause::Preempted], coverageFloor(100));
  EXPECT_GT(evictions[model::EvictionCause::Reclaimed], coverageFloor(100));
  EXPECT_GT(evictions[model::EvictionCause::Consolidated], coverageFloor(10));
}

TEST(Promises, NoGangThatFitsIsLeftWaitingAtAnyMoment) {
  for (unsigned seed = 0; seed < seedCount(200); ++seed) {
    Generator random(seed);
    World world({.reserve = false, .preempt = false, .reclaim = false});
    playHistory(random, world, 2 + static_cast<int>(seed % 3), [&] {
      for (const auto& [id, gang] : world.state.gangs) {
        if (world.nominated.empty() && canStart(world.state, id))
          world.faults.push_back(gang.name + " fits at " + std::to_string(world.now));
      }
    });
    ASSERT_TRUE(world.faults.empty()) << story(seed, world);
  }
}

TEST(Promises, PlacementAgreesWithBruteForce) {
  int placed = 0;
  int refused = 0;
  for (unsigned seed = 0; seed < seedCount(1500); ++seed) {
    Generator random(seed);
    World world({.preempt = false, .reclaim = false});
    buildCluster(random, world, random.between(2, 4));
    random.submit(world, 3);
    world.decide();
    const std::map<model::PodId, model::Pod> earlier = world.state.pods;
    for (const auto& [id, pod] : earlier) {
      if (pod.state == PodState::Pending) world.removePod(id);
    }
    const model::GangId gang = random.submit(world, 5);
    const bool fits = canStart(world.state, gang);
    world.decide();
    ASSERT_EQ(!world.podsOf(gang).empty(), fits) << world.engine.explain(gang).message << "\n" << story(seed, world);
    ASSERT_TRUE(world.faults.empty()) << story(seed, world);
    ASSERT_NE(world.engine.explain(gang).blocker, model::Blocker::SearchBudget) << seed;
    ++(fits ? placed : refused);
  }
  EXPECT_GT(placed, coverageFloor(300));
  EXPECT_GT(refused, coverageFloor(300));
}

TEST(Promises, NoVictimCouldBeSparedAndTheClaimantGetsTheRoom) {
  int claims = 0;
  for (unsigned seed = 0; seed < seedCount(1200); ++seed) {
    Generator random(seed);
    World world({.reserve = false});
    buildCluster(random, world, random.between(2, 4));
    for (int gang = 0; gang < 8; ++gang) random.submit(world, 3);
    world.runFor(5 * kMinute);
    for (const auto& [id, pod] : std::map(world.state.pods)) {
      if (pod.state != PodState::Bound) world.removePod(id);
    }
    world.evictions.clear();

    // One step only: a gang that needs every one of its pods.
    const model::GangId claimant = random.submit(world, 3, 1);
    const std::vector<model::PodId> members = world.podsOf(claimant, PodState::Pending);
    model::Gang& spec = world.state.gangs.at(claimant);
    spec.subgroups[0].minPods = static_cast<int>(members.size());
    world.engine.updateGang(claimant, spec);
    const Snapshot before = world.state;
    world.decide();
    if (world.evictions.empty()) continue;
    ++claims;

    std::set<model::PodId> victims;
    for (const model::Eviction& eviction : world.evictions) victims.insert(eviction.pods.begin(), eviction.pods.end());
    const auto sufficesWithout = [&](const std::vector<model::PodId>& spared) {
      Snapshot after = before;
      for (const model::PodId id : victims) {
        if (std::ranges::find(spared, id) == spared.end()) after.pods.erase(id);
      }
      return std::ranges::all_of(spared, [&](model::PodId id) { return isInWholeSubgroups(after, id); }) &&
             canStart(after, claimant);
    };
    ASSERT_TRUE(sufficesWithout({})) << story(seed, world);
    for (const model::Eviction& eviction : world.evictions) {
      ASSERT_FALSE(sufficesWithout(eviction.pods)) << "a gang could be spared: " << story(seed, world);
      for (const model::PodId id : eviction.pods)
        ASSERT_FALSE(sufficesWithout({id})) << "a pod could be spared: " << story(seed, world);
    }
    ASSERT_EQ(world.nominated.size(), members.size()) << story(seed, world);
    const std::array rivals{random.submit(world, 2), random.submit(world, 2)};
    world.runFor(30 * kSecond);
    // A rival that could evict the claimant at once gets the room instead.
    const bool outranked = std::ranges::any_of(rivals, [&](model::GangId id) {
      const model::Gang& rival = world.state.gangs.at(id);
      const bool mayReclaim = rival.queue != spec.queue && !rival.queue.empty();
      return rival.mayPreempt && (rival.priority > spec.priority || mayReclaim) && !world.podsOf(id).empty();
    });
    // A rule about other pods may stop holding when the rivals start.
    ASSERT_TRUE(world.podsOf(claimant).size() == members.size() || outranked || random.features.podRules)
        << story(seed, world);
    ASSERT_TRUE(world.faults.empty()) << story(seed, world);
  }
  EXPECT_GT(claims, coverageFloor(150));
}

TEST(Promises, AStreamOfSmallJobsDoesNotStarveALargeOne) {
  for (unsigned seed = 0; seed < seedCount(20); ++seed) {
    Generator random(seed);
    World world({.reserveAfter = 10 * kMinute});
    const int nodes = random.between(2, 4);
    for (int node = 0; node < nodes; ++node) world.setNode(gpuNode("n" + std::to_string(node), 2));
    const model::GangId hopeless = world.submit({.name = "hopeless"}, nodes + 1, gpuNeeds(2));
    model::GangId large = model::kNone;
    int startedBehindHopeless = 0;
    for (int minute = 0; minute < 40; ++minute) {
      for (int job = 0; job < 2; ++job) {
        const Duration length = random.between(200, 600) * kSecond;
        world.submit({.name = "small"}, 1, gpuNeeds(1), {.timeLimit = seed % 2 == 0 ? length : kNever}, length);
      }
      world.runFor(kMinute);
      if (minute == 3) {
        startedBehindHopeless = static_cast<int>(world.log.size());
        large = world.submit({.name = "large"}, nodes, gpuNeeds(2));
      }
    }
    EXPECT_GE(startedBehindHopeless, 2 * nodes) << story(seed, world);
    EXPECT_EQ(std::ssize(world.podsOf(large)), nodes) << story(seed, world);
    EXPECT_TRUE(world.podsOf(hopeless).empty());
    EXPECT_TRUE(world.evictions.empty() && world.faults.empty()) << story(seed, world);
  }
}

TEST(Promises, TheSameInputGivesTheSameDecisionsWhateverIsAskedMeanwhile) {
  for (unsigned seed = 0; seed < seedCount(100); ++seed) {
    Generator random(seed);
    World first(settingsFor(seed));
    playHistory(random, first, nodesFor(seed), [] {});

    // The first world is still alive, so nothing in the second lies at the same address.
    Generator again(seed);
    World second(settingsFor(seed));
    playHistory(again, second, nodesFor(seed), [&] {
      for (const auto& [id, gang] : second.state.gangs) second.engine.explain(id);
    });
    ASSERT_EQ(first.log, second.log) << "seed " << seed;
  }
}

TEST(Promises, AdviceChangesNothingAndEveryWaitingGangHasAReason) {
  int suggestions = 0;
  for (unsigned seed = 0; seed < seedCount(100); ++seed) {
    Generator random(seed);
    World world(settingsFor(seed));
    playHistory(random, world, nodesFor(seed), [] {});
    world.runFor(48 * kHour);
    const size_t decisions = world.log.size();
    for (const auto& [id, gang] : world.state.gangs) {
      if (world.podsOf(id, PodState::Pending).empty()) continue;
      const model::Advice advice = world.engine.advise(id);
      ASSERT_NE(advice.explanation.blocker, model::Blocker::None) << gang.name << ": " << story(seed, world);
      ASSERT_FALSE(advice.explanation.message.empty());
      suggestions += static_cast<int>(advice.suggestions.size());
    }
    world.runFor(kHour);
    ASSERT_EQ(world.log.size(), decisions) << story(seed, world);
  }
  EXPECT_GT(suggestions, coverageFloor(100));
}

}  // namespace muster::test
