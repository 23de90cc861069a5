#include <gtest/gtest.h>

#include "world.h"

namespace muster::control {
namespace {

class LimitedBinds : public testing::Test {
 protected:
  LimitedBinds() {
    world.addNode("n1", 8);
    for (const char* name : {"a", "b", "c", "d", "e"}) world.setPod(name);
  }

  World world{Options{.mostBindsUnderWay = 2}};
};

TEST_F(LimitedBinds, FollowAsOthersAreSettled) {
  ASSERT_EQ(world.step(), "bind a, bind b");
  EXPECT_EQ(world.controller.unsentBinds(), 3);
  EXPECT_EQ(world.step(), "");
  const Time decided = world.now;

  world.settle("bind b");
  EXPECT_LE(world.controller.nextStep(), world.now);
  ASSERT_EQ(world.step(kMinute), "bind c");
  EXPECT_EQ(std::get<Bind>(world.written("bind c").action).at, decided);

  world.settle("bind a");
  world.settle("bind c");
  EXPECT_EQ(world.controller.moreWrites().writes.size(), 2);
  EXPECT_EQ(world.controller.unsentBinds(), 0);
}

TEST_F(LimitedBinds, HoldTheirRoomWhileTheyWait) {
  ASSERT_EQ(world.step(), "bind a, bind b");
  for (const char* name : {"f", "g", "h", "i"}) world.setPod(name);
  world.step();
  EXPECT_EQ(world.controller.unsentBinds(), 6);
  EXPECT_NE(world.why("i"), "");
}

TEST_F(LimitedBinds, PassOverPodsThatWentOrWereBoundMeanwhile) {
  ASSERT_EQ(world.step(), "bind a, bind b");
  world.removePod("c");
  world.setPod("d", "", "nodeName: n1");
  world.settle("bind a");
  EXPECT_EQ(world.step(), "bind e");
}

TEST(Binding, APodWhoseAnnotationsAreFullGetsNoMore) {
  World world;
  world.addNode("n1", 2);
  world.setPod("full", "annotations: {a: " + std::string(256 * 1024 - 10, 'x') + "}");
  world.setPod("usual");
  ASSERT_EQ(world.step(), "bind full, bind usual");
  EXPECT_TRUE(std::get<Bind>(world.written("bind full").action).unrecorded);
  EXPECT_FALSE(std::get<Bind>(world.written("bind usual").action).unrecorded);
}

}  // namespace
}  // namespace muster::control
