// The engine's promises for devices and volumes, on seeded histories. MUSTER_SEED_FACTOR=20 plays twenty times as many.
#include "engine/engine.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "attachments/oracle.h"
#include "support/seeds.h"

namespace muster::test {
namespace {

using model::GangId;
using model::PodState;

constexpr std::string_view kCounted = "example.com/devices";

class History {
 public:
  explicit History(unsigned seed) : random_(seed), roaming_(oneIn(2)) {
    for (int index = 0; index < 3; ++index) {
      const Symbol name = fmt::format("n{}", index);
      oracle.nodes.push_back({name, {{"zone", index == 0 ? "a" : "b"}}, {}, {{model::kPods, 1 + below(4)}}});
      for (int count = below(5); count > 0; --count) addDevice({.node = name, .countsAs = kCounted});
      engine.setNode(oracle.nodes.back());
      if (oneIn(2)) engine.setAttachLimits(name, {{"disk", oracle.attachLimits[name] = 1 + below(2)}});
    }
    for (int count = roaming_ ? 1 + below(2) : 0; count > 0; --count)
      addDevice({.reach = oneIn(2) ? std::optional(zone()) : std::nullopt});
  }

  bool oneIn(int count) { return below(count) == 0; }
  int below(size_t count) { return static_cast<int>(random_() % count); }

  GangId addGang(int priority) {
    const int size = 1 + below(3);
    const std::string name = fmt::format("g{}", ++made_);
    const GangId gang = engine.addGang({.name = name, .subgroups = {{.minPods = size}}, .priority = priority});
    const model::DeviceClaim shared = claim(name);
    model::SharedNeeds last;
    for (int index = 0; index < size; ++index) {
      if (!last || oneIn(2)) last = needs(shared);
      gangs[gang].push_back(engine.addPod({.name = fmt::format("{}-{}", name, index), .needs = last, .gang = gang}));
    }
    return gang;
  }

  void removeGang(GangId gang) {
    for (const model::PodId pod : gangs.at(gang)) engine.removePod(pod);
    engine.removeGang(gang);
    gangs.erase(gang);
  }

  // Something else lets go of a device.
  void freeTakenDevice() {
    const auto found = std::ranges::find(oracle.devices, true, &model::Device::taken);
    if (found == oracle.devices.end()) return;
    found->taken = false;
    engine.setDevice(static_cast<model::DeviceId>(found - oracle.devices.begin()), &*found);
  }

  model::Decisions decide() { return engine.decide(now_ += kSecond); }
  bool waits(GangId gang) const { return engine.pod(gangs.at(gang).front()).state == PodState::Pending; }

  std::vector<model::Pod> podsOf(GangId gang) const {
    std::vector<model::Pod> pods;
    for (const model::PodId pod : gangs.at(gang)) pods.push_back(engine.pod(pod));
    return pods;
  }

  std::vector<model::Pod> placed(const std::set<GangId>& without = {}) const {
    std::vector<model::Pod> pods;
    for (const auto& [gang, members] : gangs) {
      for (const model::Pod& pod : podsOf(gang)) {
        EXPECT_EQ(pod.state == PodState::Pending, waits(gang)) << "half a gang";
        if (pod.state != PodState::Pending && !without.contains(gang)) pods.push_back(pod);
      }
    }
    return pods;
  }

  engine::Engine engine{{.reserve = false}};
  Oracle oracle;
  std::map<GangId, std::vector<model::PodId>> gangs;

 private:
  std::vector<model::NodeTerm> zone() { return {{.labels = {{.key = "zone", .values = {oneIn(2) ? "a" : "b"}}}}}; }

  void addDevice(model::Device device) {
    device.kinds = {"any", oneIn(2) ? "large" : "small"};
    if (!oneIn(6)) device.attributes = {{"numa", oneIn(2) ? "0" : "1"}};
    device.taken = oneIn(8);
    engine.setDevice(static_cast<model::DeviceId>(oracle.devices.size()), &device);
    oracle.devices.push_back(std::move(device));
  }

  model::DeviceClaim claim(const Symbol& sharedAs) {
    model::DeviceClaim made{.sharedAs = sharedAs, .sameAttributes = {"numa"}};
    const bool matched = oneIn(3);
    for (int requests = oneIn(4) ? 2 : 1; requests > 0; --requests) {
      std::vector<model::DeviceOption>& options = made.requests.emplace_back();
      for (int count = oneIn(4) ? 2 : 1; count > 0; --count) {
        options.push_back({std::array{"any", "any", "large", "small"}[below(4)], oneIn(4) ? 2 : 1});
        if (sharedAs.empty() && oneIn(10)) options.back().count = model::kAllDevices;
        if (matched) options.back().matches = {0};
      }
      if (sharedAs.empty() && oneIn(8)) options.push_back({.count = 0, .nodes = zone()});
    }
    return made;
  }

  model::SharedNeeds needs(const model::DeviceClaim& shared) {
    model::Needs made;
    if (!oneIn(4)) made.claims.push_back(claim({}));
    for (const auto& options :
         made.claims.empty() || roaming_ ? model::DeviceClaim().requests : made.claims[0].requests)
      model::amountFor(made.requests, kCounted) +=
          std::max(std::ranges::min(options, {}, &model::DeviceOption::count).count, 0);
    if (oneIn(4)) made.claims.push_back(shared);
    if (oneIn(4)) made.volumes.push_back({"disk"});
    if (oneIn(4)) made.volumes.push_back({"disk", "common"});
    if (oneIn(10)) made.volumes.push_back({"disk", "solitary", true});
    if (oneIn(8)) made.nodes.reaches.push_back({"volume", zone()});
    return model::intern(std::move(made));
  }

  std::mt19937 random_;
  bool roaming_;
  int made_ = 0;
  Time now_ = 0;
};

TEST(AttachmentPromises, NothingIsGivenTwiceAndWhatFitsIsPlaced) {
  int bound = 0;
  int refused = 0;
  for (unsigned seed = 1; seed <= seedCount(100); ++seed) {
    SCOPED_TRACE(seed);
    History history(seed);
    for (int step = 0; step < 10; ++step) {
      if (history.gangs.size() > 2 && !history.oneIn(3))
        history.removeGang(std::next(history.gangs.begin(), history.below(history.gangs.size()))->first);
      if (history.oneIn(4)) history.freeTakenDevice();
      if (!history.oneIn(4)) history.addGang(0);
      bound += static_cast<int>(history.decide().bindings.size());
      ASSERT_EQ(history.oracle.faultOf(history.placed()), "");
      for (const auto& [gang, members] : history.gangs) {
        if (!history.waits(gang)) continue;
        ++refused;
        ASSERT_FALSE(history.oracle.fits(history.placed(), history.podsOf(gang)))
            << history.engine.explain(gang).message;
        ASSERT_NE(history.engine.explain(gang).blocker, model::Blocker::SearchBudget);
      }
    }
  }
  EXPECT_GT(bound, coverageFloor(300));
  EXPECT_GT(refused, coverageFloor(300));
}

TEST(AttachmentPromises, EveryVictimIsNeededAndTheRoomIsHeld) {
  int claims = 0;
  for (unsigned seed = 1; seed <= seedCount(250); ++seed) {
    SCOPED_TRACE(seed);
    History history(seed);
    for (int count = 0; count < 8; ++count) history.addGang(0);
    history.decide();
    const GangId claimant = history.addGang(1);
    const std::vector<model::Pod> wanted = history.podsOf(claimant);
    std::set<GangId> victims;
    for (const model::Eviction& eviction : history.decide().evictions) victims.insert(eviction.gang);
    if (victims.empty()) {
      ASSERT_TRUE(!history.waits(claimant) || !history.oracle.fits({}, wanted));
      continue;
    }
    ++claims;
    for (const GangId spared : victims) {
      std::set<GangId> others = victims;
      others.erase(spared);
      ASSERT_FALSE(history.oracle.fits(history.placed(others), wanted));
    }
    // The gangs that still wait would take the room as it frees.
    for (const GangId victim : victims) {
      history.removeGang(victim);
      ASSERT_TRUE(history.decide().evictions.empty());
      ASSERT_EQ(history.oracle.faultOf(history.placed()), "");
    }
    ASSERT_FALSE(history.waits(claimant));
  }
  EXPECT_GT(claims, coverageFloor(25));
}

TEST(AttachmentPromises, TheSameHistoryGivesTheSameDevices) {
  const auto play = [](unsigned seed) {
    History history(seed);
    for (int step = 0; step < 6; ++step) history.addGang(step / 2), history.decide();
    return history.placed();
  };
  for (unsigned seed = 1; seed <= seedCount(50); ++seed) EXPECT_TRUE(play(seed) == play(seed)) << seed;
}

}  // namespace
}  // namespace muster::test
