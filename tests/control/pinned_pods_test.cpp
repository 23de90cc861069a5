#include <fmt/core.h>
#include <gtest/gtest.h>

#include "control/brakes.h"
#include "world.h"

namespace muster::control {
namespace {

// Kueue has tied the pod p to the node n0. The pod is the default scheduler's, and muster has taken over from Kueue.
class PinnedPods : public testing::Test {
 protected:
  void start(const std::string& owner = "", const std::string& templateSpec = "") {
    world_.controller.setServed(*findKind("kueue.x-k8s.io/v1beta2", "Workload"), true);
    world_.addNode("n0", 1, "kubernetes.io/hostname: h0");
    world_.apply(fmt::format(
        "{{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, metadata: {{name: w}}, spec: {{podSets: [{{name: main, "
        "count: 1, template: {{spec: {{containers: [{{}}], {}}}}}}}]}}}}",
        templateSpec));
    world_.setPod("p",
                  "resourceVersion: '7', annotations: {kueue.x-k8s.io/workload: w, "
                  "kueue.x-k8s.io/podset-required-topology: rack}, " +
                      owner,
                  kSelector);
    ASSERT_EQ(writesWithin(kHour), "");
  }

  void taint() {
    world_.apply(
        "{apiVersion: v1, kind: Node, metadata: {name: n0, labels: {kubernetes.io/hostname: h0}}, spec: {taints: "
        "[{key: broken, effect: NoSchedule}]}}");
  }

  // The result is the first writes to the pod.
  std::string writesWithin(Duration most) {
    const Time end = world_.now + most;
    for (Time next = world_.now; next <= end; next = std::max(world_.now, world_.controller.nextStep())) {
      std::string writes = world_.step(next - world_.now);
      if (writes.contains(" p")) return writes;
    }
    world_.now = end;
    return "";
  }

  static constexpr const char* kSelector = "nodeSelector: {kubernetes.io/hostname: h0}";
  World world_{{.schedulerNames = {"muster"}}};
};

TEST_F(PinnedPods, OneWhoseNodeCanNoLongerTakeItIsMarkedFailedOnce) {
  start();
  taint();
  EXPECT_EQ(writesWithin(4 * kSecond), "");
  ASSERT_EQ(writesWithin(2 * kSecond), "patch p");
  const manifest::Value patch = std::get<Patch>(world_.written("patch p").action).patch;
  EXPECT_EQ(patch["metadata"]["resourceVersion"], "7");
  EXPECT_EQ(patch["status"]["phase"], "Failed");
  EXPECT_EQ(patch["status"]["conditions"].items()[0]["type"], "TerminatedByKueue");
  world_.settle("patch p", WriteOutcome::Refused);
  EXPECT_EQ(writesWithin(kHour), "");
}

TEST_F(PinnedPods, AJobsPodIsDeletedAndCostsNoRetry) {
  start(ownedBy("Job", "j"));
  world_.controller.removeNode("n0");
  ASSERT_EQ(writesWithin(kMinute), "evict p");
  EXPECT_TRUE(std::get<Evict>(world_.written("evict p").action).uncounted);
}

TEST_F(PinnedPods, ANodeThatRegistersAgainCostsNothing) {
  start();
  world_.controller.removeNode("n0");
  EXPECT_EQ(writesWithin(3 * kSecond), "");
  world_.addNode("n0", 1, "kubernetes.io/hostname: h0");
  EXPECT_EQ(writesWithin(kHour), "");
}

TEST_F(PinnedPods, TheUsersOwnSelectorIsLeftAlone) {
  start("", kSelector);
  taint();
  EXPECT_EQ(writesWithin(kHour), "");
}

TEST_F(PinnedPods, AFlavorsSelectorIsLeftAlone) {
  start();
  world_.apply(
      "{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: one}, spec: {nodeLabels: "
      "{kubernetes.io/hostname: h0}}}");
  taint();
  EXPECT_EQ(writesWithin(kHour), "");
}

TEST_F(PinnedPods, NoneIsEndedDuringAPauseOrWhileKueueRuns) {
  start();
  taint();
  world_.controller.brakes().setPause(Pause::All);
  EXPECT_EQ(writesWithin(kHour), "");
  world_.controller.brakes().setPause(Pause::None);
  world_.controller.setPeers({.kueue = true});
  EXPECT_EQ(writesWithin(kHour), "");
  world_.controller.setPeers({});
  EXPECT_EQ(writesWithin(kMinute), "patch p");
}

}  // namespace
}  // namespace muster::control
