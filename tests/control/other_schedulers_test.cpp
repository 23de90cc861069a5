#include <gtest/gtest.h>

#include "world.h"

namespace muster::control {
namespace {

TEST(OtherSchedulers, RoomThatOneHasClearedIsNotRefilled) {
  World world;
  world.addNode("n1", 1);
  world.setPod("theirs", "", "schedulerName: other", "nominatedNodeName: n1");
  world.setPod("ours");
  EXPECT_EQ(world.step(), "");
  world.removePod("theirs");
  EXPECT_EQ(world.step(), "bind ours");
}

TEST(DeclaredFeatures, APodGoesOnlyToAKubeletThatHasWhatItNeeds) {
  World world;
  const auto declare = [&](const std::string& feature) {
    world.apply(
        "{apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {nvidia.com/gpu: 1}, "
        "declaredFeatures: [" +
        feature + "]}}");
  };
  declare("Another");
  world.setPod("p", "", "hostNetwork: true, hostUsers: false");
  EXPECT_EQ(world.step(), "");
  EXPECT_TRUE(world.why("p").contains("spec.hostUsers")) << world.why("p");
  declare("UserNamespacesHostNetworkSupport");
  EXPECT_EQ(world.step(), "bind p");
}

}  // namespace
}  // namespace muster::control
