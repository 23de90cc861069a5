#include <gtest/gtest.h>

#include "live_serve/scene.h"

namespace muster::test {
namespace {

TEST(VolcanosActions, NothingIsPreemptedWhereVolcanoDidNotPreempt) {
  Scene scene(1, 1, /*installCrds=*/true, local::Scheduler::None);
  scene.apply(R"(
{apiVersion: v1, kind: ConfigMap, metadata: {name: volcano-scheduler-configmap},
 data: {volcano-scheduler.conf: 'actions: "enqueue, allocate, backfill"'}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 99})");
  scene.startScheduler();
  scene.apply(PodText{.app = "low"}.pod("low"));
  ASSERT_TRUE(scene.eventuallyBound("low", 1));
  scene.apply(PodText{.app = "high", .spec = "priorityClassName: urgent"}.pod("high"));
  ASSERT_TRUE(scene.eventuallyTold("high", "FailedScheduling"));
  EXPECT_EQ(scene.nodesOf("low").size(), 1);

  // Uninstalling Volcano changes nothing, and the flag does.
  ASSERT_TRUE(scene.eventually([&] {
    return scene.kubectl({"get", "configmaps", "--all-namespaces", "--output=yaml"}).output.contains("followsVolcano");
  }));
  ASSERT_EQ(scene.kubectl({"delete", "configmap", "volcano-scheduler-configmap"}).exitCode, 0);
  scene.startScheduler();
  EXPECT_FALSE(scene.eventuallyBound("high", 1, 3 * kSecond));
  scene.startScheduler({"--actions=allocate,preempt"});
  EXPECT_TRUE(scene.eventuallyBound("high", 1));
}

}  // namespace
}  // namespace muster::test
