#include "control/brakes.h"

#include "stage.h"

namespace muster::test {
namespace {

void setPauseOf(Stage& stage, control::Pause pause) {
  stage.controller->brakes().setPause(pause);
  stage.wait(0);
}

TEST(PausedAdmission, NothingIsAdmittedOrPreemptedUntilItIsResumed) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1, "preemption: {withinClusterQueue: LowerPriority}"));
  setPauseOf(stage, control::Pause::All);
  stage.apply(QueuedJobText{.name = "a", .priority = "low"}.text());
  stage.wait(kMinute);
  EXPECT_EQ(stage.running(), "");
  EXPECT_EQ(stage.condition("a", "QuotaReserved"), "False/SchedulerPaused");

  setPauseOf(stage, control::Pause::Evictions);
  stage.apply(QueuedJobText{.name = "b", .priority = "high"}.text());
  stage.wait(kMinute);
  EXPECT_EQ(stage.running(), "a");
  EXPECT_HAS(stage.why("b"), "evictions are paused");
  setPauseOf(stage, control::Pause::None);
  EXPECT_EQ(stage.running(), "b");
}

TEST(PausedAdmission, ThePodsReadyTimeoutStartsAgainAfterAPause) {
  Stage stage("waitForPodsReady: {timeout: 5m}");
  stage.podsBecomeReady = false;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 1) + QueuedJobText{.name = "a"}.text());
  setPauseOf(stage, control::Pause::All);
  stage.wait(kHour);
  setPauseOf(stage, control::Pause::None);
  stage.wait(5 * kMinute - 1);
  EXPECT_EQ(stage.condition("a", "Evicted"), "");
  stage.wait(1);
  EXPECT_EQ(stage.condition("a", "Evicted"), "True/PodsReadyTimeout");
}

}  // namespace
}  // namespace muster::test
