#include <re2/re2.h>

#include "real_nodes/support.h"

namespace muster::test {
namespace {

TEST(Demo, ResumesTrainingAtTheStepAtWhichItWasPreempted) {
  if (const std::string obstacle = obstacleHere(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  if (trainingEnvironment().empty()) GTEST_SKIP() << "it needs PyTorch: run ./dev test-training";
  const RunResult demo = runProgram({sourcePath("scripts/demo-real"), trainingEnvironment()},
                                    {.environment = {"MUSTER=" + musterBinary()}});
  ASSERT_EQ(demo.exitCode, 0) << demo.output << demo.errors;
  EXPECT_TRUE(mentions(demo.output, "starting at step 0, in 2 processes"));
  int saved = 0;
  ASSERT_TRUE(RE2::PartialMatch(demo.output, R"(saved a checkpoint at step (\d+))", &saved)) << demo.output;
  EXPECT_GE(saved, 100);
  EXPECT_TRUE(mentions(demo.output, fmt::format("resuming at step {}, in 2 processes", saved)));
  EXPECT_TRUE(mentions(demo.output, "step 400: loss"));
  EXPECT_TRUE(mentions(demo.output, "Restarts that the training spent: 0"));
}

}  // namespace
}  // namespace muster::test
