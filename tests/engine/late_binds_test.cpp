#include <gtest/gtest.h>

#include "engine/world.h"

namespace muster::test {
namespace {

class LateBind : public testing::Test {
 protected:
  model::Pod boundPod(const std::string& name, Time started) {
    return {.name = name,
            .needs = model::intern(gpuNeeds(8)),
            .gang = engine.addGang({.name = name}),
            .state = model::PodState::Bound,
            .node = "n",
            .started = started,
            .boundByMuster = true};
  }
  std::vector<model::PodId> released(Time now) {
    std::vector<model::PodId> pods;
    for (const model::Eviction& eviction : engine.decide(now).evictions) {
      EXPECT_EQ(eviction.cause, model::EvictionCause::Overcommitted);
      pods.insert(pods.end(), eviction.pods.begin(), eviction.pods.end());
    }
    return pods;
  }
  void SetUp() override { engine.setNode(gpuNode("n", 8)); }

  engine::Engine engine{{}};
};

TEST_F(LateBind, ReleasesTheGangThatHasDoneNoWorkWhateverItsRecordSays) {
  engine.addPod(boundPod("working", kHour));
  const model::Pod late = boundPod("late", kMinute);
  const model::PodId id = engine.addPod({.name = late.name, .needs = late.needs, .gang = late.gang});
  EXPECT_TRUE(released(2 * kHour).empty());
  engine.updatePod(id, late);
  EXPECT_EQ(released(3 * kHour), std::vector{id});
}

TEST_F(LateBind, IsFoundAfterARestartWhileItIsRecent) {
  engine.addPod(boundPod("older", kHour));
  const model::PodId newer = engine.addPod(boundPod("newer", kHour + kSecond));
  EXPECT_EQ(released(kHour + kMinute), std::vector{newer});
}

TEST_F(LateBind, IsNotBlamedForANodeThatLostGpusUnderOldPods) {
  engine.addPod(boundPod("one", kHour));
  engine.addPod(boundPod("two", 2 * kHour));
  EXPECT_TRUE(released(9 * kHour).empty());
}

}  // namespace
}  // namespace muster::test
