// Gangs of two or three roles, which are always decided: placed if they fit, and otherwise refused with proof.
#include <gtest/gtest.h>

#include <array>
#include <map>
#include <random>
#include <set>

#include "engine/world.h"
#include "support/seeds.h"

namespace muster::test {
namespace {

using PodsByRole = std::array<int, 3>;

struct RoleSpec {
  int gpus = 0;
  int cpus = 0;
  bool onlyFastNodes = false;
};

struct NodeSpec {
  int gpus = 8;
  int cpus = 64;
  bool fast = true;
  int rack = 0;
};

struct RolesCase {
  std::vector<RoleSpec> roles;
  std::vector<NodeSpec> nodes;
  PodsByRole pods{};
  // The gang may start without this many of its pods.
  int surplus = 0;
  bool inOneRack = false;
  double gpuLimit = model::kUnlimited;

  int total(const PodsByRole& counts, int RoleSpec::* resource) const {
    int sum = 0;
    for (size_t role = 0; role < roles.size(); ++role) sum += counts[role] * (roles[role].*resource);
    return sum;
  }

  bool holds(const NodeSpec& node, const PodsByRole& counts) const {
    for (size_t role = 0; role < counts.size(); ++role) {
      if (counts[role] > 0 && (role >= roles.size() || (roles[role].onlyFastNodes && !node.fast))) return false;
    }
    return total(counts, &RoleSpec::gpus) <= node.gpus && total(counts, &RoleSpec::cpus) <= node.cpus;
  }

  // Lists what the node can hold, leaving out whatever has room for one more pod.
  std::vector<PodsByRole> fillings(const NodeSpec& node) const {
    std::vector<PodsByRole> found;
    for (int a = 0; holds(node, {a, 0, 0}); ++a) {
      for (int b = 0; holds(node, {a, b, 0}); ++b) {
        int c = 0;
        while (holds(node, {a, b, c + 1})) ++c;
        if (!holds(node, {a + 1, b, c}) && !holds(node, {a, b + 1, c})) found.push_back({a, b, c});
      }
    }
    return found;
  }

  // Tries every filling of every node in the rack, or in all racks for -1.
  std::set<PodsByRole> reachable(int rack) const {
    std::set<PodsByRole> sums{{}};
    for (const NodeSpec& node : nodes) {
      if (rack >= 0 && node.rack != rack) continue;
      std::set<PodsByRole> next;
      for (const PodsByRole& more : fillings(node)) {
        for (const PodsByRole& sum : sums) next.insert({sum[0] + more[0], sum[1] + more[1], sum[2] + more[2]});
      }
      sums = std::move(next);
    }
    return sums;
  }

  // The roles must ascend by GPUs, so that the last ones are the best to leave out under a limit.
  bool startsWith(PodsByRole room) const {
    int missing = pods[0] + pods[1] + pods[2] - surplus;
    for (size_t role = 0; role < room.size(); ++role) {
      room[role] = std::min({room[role], pods[role], missing});
      missing -= room[role];
    }
    return missing == 0 && total(room, &RoleSpec::gpus) <= gpuLimit;
  }

  bool fits() const {
    const auto fitsIn = [&](int rack) {
      return std::ranges::any_of(reachable(rack), [&](const PodsByRole& room) { return startsWith(room); });
    };
    return inOneRack ? fitsIn(0) || fitsIn(1) : fitsIn(-1);
  }
};

// Checks every binding against the nodes' room, and that a refusal is not for lack of steps.
bool isPlaced(const RolesCase& given) {
  World world;
  world.setQueues({gpuQueue("team", 0, given.gpuLimit)});
  for (size_t index = 0; index < given.nodes.size(); ++index) {
    const NodeSpec& spec = given.nodes[index];
    model::Node node = gpuNode(std::to_string(index), spec.gpus,
                               {{"fast", spec.fast ? "yes" : "no"}, {"rack", std::to_string(spec.rack)}});
    node.allocatable[0].value = spec.cpus * 1000;
    world.setNode(node);
  }
  const int minimum = given.pods[0] + given.pods[1] + given.pods[2] - given.surplus;
  model::Gang spec{.name = "roles", .subgroups = {{.minPods = minimum}}, .queue = "team"};
  if (given.inOneRack) spec.subgroups[0].topology = {{"rack"}, 0};
  const model::GangId gang = world.addGang(spec);
  std::map<model::PodId, size_t> roleOf;
  for (size_t role = 0; role < given.roles.size(); ++role) {
    model::Needs needs = gpuNeeds(given.roles[role].gpus, given.roles[role].cpus);
    if (given.roles[role].gpus == 0) needs.requests.pop_back();
    if (given.roles[role].onlyFastNodes) needs.nodes.selector = {{"fast", "yes"}};
    const model::SharedNeeds shared = model::intern(needs);
    for (int rank = 0; rank < given.pods[role]; ++rank)
      roleOf[world.addPod({.name = "p-" + std::to_string(roleOf.size()), .needs = shared, .gang = gang})] = role;
  }

  const model::Decisions decisions = world.engine.decide(world.now);
  if (decisions.bindings.empty()) {
    EXPECT_NE(world.engine.explain(gang).blocker, model::Blocker::SearchBudget);
    return false;
  }
  std::map<int, PodsByRole> onNode;
  for (const model::Binding& binding : decisions.bindings) ++onNode[std::stoi(binding.node.str())][roleOf[binding.pod]];
  std::set<int> racks;
  int gpus = 0;
  for (const auto& [node, counts] : onNode) {
    EXPECT_TRUE(given.holds(given.nodes[node], counts)) << "node " << node;
    racks.insert(given.nodes[node].rack);
    gpus += given.total(counts, &RoleSpec::gpus);
  }
  EXPECT_GE(std::ssize(decisions.bindings), minimum);
  EXPECT_LE(gpus, given.gpuLimit);
  EXPECT_TRUE(!given.inOneRack || racks.size() == 1);
  return true;
}

class CaseMaker {
 public:
  explicit CaseMaker(unsigned seed) : random_(seed) {}

  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  template <typename Items>
  auto oneOf(const Items& items) {
    return *std::next(items.begin(), between(0, static_cast<int>(items.size()) - 1));
  }

  // Makes roles and nodes of up to that many classes, and no pods yet.
  RolesCase cluster(int nodes, int mostClasses) {
    RolesCase made;
    for (int role = between(2, 3); role > 0; --role)
      made.roles.push_back({between(0, 3), between(7, 30), between(0, 4) == 0});
    std::ranges::stable_sort(made.roles, {}, &RoleSpec::gpus);
    std::vector<NodeSpec> classes(1);
    for (int more = between(1, mostClasses); more > 1; --more)
      classes.push_back({between(2, 8), between(20, 64), between(0, 2) > 0});
    for (int index = 0; index < nodes; ++index) made.nodes.push_back(oneOf(classes));
    return made;
  }

  // Adds the pods of one filling for each node in rack 0, among those that waste the least.
  void fillTightly(RolesCase& made) {
    const PodsByRole worth{between(1, 3), between(1, 3), between(1, 3)};
    const auto worthOf = [&](const PodsByRole& it) { return it[0] * worth[0] + it[1] * worth[1] + it[2] * worth[2]; };
    for (const NodeSpec& node : made.nodes) {
      if (node.rack != 0) continue;
      std::vector<PodsByRole> best = made.fillings(node);
      const int most = worthOf(std::ranges::max(best, {}, worthOf));
      std::erase_if(best, [&](const PodsByRole& it) { return worthOf(it) < most; });
      const PodsByRole chosen = oneOf(best);
      for (size_t role = 0; role < chosen.size(); ++role) made.pods[role] += chosen[role];
    }
  }

 private:
  std::mt19937 random_;
};

}  // namespace

TEST(Roles, TwoOnEveryNode) {
  for (const int nodes : {9, 2000}) {
    RolesCase given{{{1, 16}, {2, 8}}, std::vector<NodeSpec>(nodes), {3 * nodes, 2 * nodes}};
    EXPECT_TRUE(isPlaced(given));
    ++given.pods[1];
    EXPECT_FALSE(isPlaced(given));
  }
}

TEST(Roles, AgreeWithBruteForce) {
  std::array<int, 2> answers{};
  for (unsigned seed = 0; seed < seedCount(300); ++seed) {
    SCOPED_TRACE(seed);
    CaseMaker maker(seed);
    RolesCase given = maker.cluster(maker.between(9, 13), 4);
    given.inOneRack = maker.between(0, 3) == 0;
    for (int index = 0; given.inOneRack && index < 8; ++index) {
      given.nodes.push_back(maker.oneOf(given.nodes));
      given.nodes.back().rack = 1;
    }
    maker.fillTightly(given);
    for (size_t role = 0; role < given.roles.size(); ++role)
      given.pods[role] = std::max(given.pods[role] + maker.between(-2, 2), 2);
    if (maker.between(0, 3) == 0) given.surplus = maker.between(1, 3);
    if (maker.between(0, 3) == 0)
      given.gpuLimit = std::max(given.total(given.pods, &RoleSpec::gpus) - maker.between(0, 1 + 2 * given.surplus), 0);
    const bool fits = given.fits();
    ASSERT_EQ(isPlaced(given), fits);
    ++answers[fits ? 1 : 0];
  }
  EXPECT_GT(std::ranges::min(answers), coverageFloor(60));
}

TEST(Roles, LargeGangsFindTheirKnownPacking) {
  for (unsigned seed = 0; seed < seedCount(24); ++seed) {
    SCOPED_TRACE(seed);
    CaseMaker maker(seed);
    RolesCase given = maker.cluster(maker.between(100, 1500), seed % 2 == 0 ? 4 : 200);
    given.inOneRack = seed % 3 == 0;
    for (size_t index = 0; given.inOneRack && index < given.nodes.size(); index += 3) given.nodes[index].rack = 1;
    maker.fillTightly(given);
    given.gpuLimit = given.total(given.pods, &RoleSpec::gpus);
    EXPECT_TRUE(isPlaced(given));
  }
}

// No sum of 6, 10 and 15 is 29 or 14, so no node can be left with just one CPU free, though fractions of pods would
// fit.
TEST(Roles, ProveThatOnlyFractionsWouldFit) {
  for (const int halfNodes : {0, 200}) {
    RolesCase given{{{0, 6}, {0, 10}, {0, 15}}, std::vector<NodeSpec>(1202, {.cpus = 30})};
    given.nodes.resize(1202 + halfNodes, {.cpus = 15});
    given.pods = {400 * 5 + 4, 400 * 3 + 2, 400 * 2 + 1 + halfNodes};
    EXPECT_FALSE(isPlaced(given));
    --given.pods[2];
    EXPECT_TRUE(isPlaced(given));
  }
}

// Only a GPU with one share of 0.39 and two of 0.29 has no room to spare.
TEST(Roles, SharesOfGpusAreMixedOnEachDevice) {
  for (const int extra : {0, 1}) {
    World world;
    for (int index = 0; index < 12; ++index) world.setNode(gpuNode("n" + std::to_string(index), 4));
    const int pods = 3 * 48 + extra;
    const model::GangId gang = world.addGang({.name = "shares", .subgroups = {{.minPods = pods}}});
    for (int rank = 0; rank < pods; ++rank) {
      const model::Needs needs{.gpuShare = {.devices = 1, .thousandths = rank < 48 ? 390 : 290}};
      world.addPod({.name = "p-" + std::to_string(rank), .needs = model::intern(needs), .gang = gang});
    }
    world.decide();
    EXPECT_EQ(std::ssize(world.podsOf(gang)), extra == 0 ? pods : 0);
    EXPECT_NE(world.engine.explain(gang).blocker, model::Blocker::SearchBudget);
    EXPECT_EQ(world.faults, std::vector<std::string>());
  }
}

}  // namespace muster::test
