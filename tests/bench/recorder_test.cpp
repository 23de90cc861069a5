#include "bench/recorder.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace muster::bench {
namespace {

using manifest::Value;
using Percentiles = std::vector<std::optional<Duration>>;

Value seenJob(int index, bool started = false, const char* condition = nullptr) {
  Value job;
  job.at("metadata").at("name") = fmt::format("test-{}", index);
  if (started) job.at("status").at("startTime") = "2025-01-01T00:00:00Z";
  if (condition != nullptr) {
    job.at("status").at("conditions").push(Value::object({{"type", condition}, {"status", "True"}}));
  }
  return job;
}

Value seenPod(int job, int member, const char* node = "", const char* phase = "Pending") {
  Value pod;
  pod.at("metadata").at("name") = fmt::format("test-{}-{}", job, member);
  pod.at("metadata").at("uid") = fmt::format("{}/{}", job, member);
  pod.at("spec").at("nodeName") = node;
  pod.at("status").at("phase") = phase;
  return pod;
}

Percentiles percentilesOf(const Result& result, std::string_view metric) {
  const Distribution* times = result.latency(metric);
  return times == nullptr ? Percentiles() : Percentiles{times->at(50), times->at(90), times->at(99)};
}

// Job number n, from 1, takes n times 1, 2, 3, 5 and 7 ms over its steps.
void playJob(Recorder& recorder, int index) {
  const Duration unit = index + 1;
  Time now = index * 100;
  recorder.submitted(index, now);
  recorder.seeJob(seenJob(index), false, now += unit);
  recorder.seeJob(seenJob(index, true), false, now += 2 * unit);
  recorder.seePod(seenPod(index, 0), false, now);
  recorder.seePod(seenPod(index, 0, "n"), false, now += 3 * unit);
  recorder.seePod(seenPod(index, 0, "n", "Running"), false, now += 5 * unit);
  recorder.seePod(seenPod(index, 0, "n", "Succeeded"), false, now + 1);
  recorder.seeJob(seenJob(index, true, "Complete"), false, now += 7 * unit);
  recorder.seeJob(seenJob(index, true, "Complete"), true, now + 5000);
}

TEST(Statistics, PercentilesAreNearestRank) {
  const Distribution three = distributionOf({30, 10, 20}, 0);
  EXPECT_EQ((Percentiles{three.at(0), three.at(33), three.at(34), three.at(67), three.at(100)}),
            (Percentiles{10, 10, 20, 30, 30}));
  EXPECT_EQ(distributionOf({}, 0).at(50), std::nullopt);
  EXPECT_EQ(rateOf({1000, 3000, 2000, 1500, 2500}), 2.0);
  EXPECT_EQ(rateOf({5, 5}), std::nullopt);
  EXPECT_EQ(spreadOf({9, 1, 2, 4}).median, 3);
}

TEST(Recorder, GivesThePercentilesOfKnownTimings) {
  const Workload workload({.jobCount = 200});
  Recorder recorder(workload);
  for (int index = 0; index < 200; ++index) playJob(recorder, index);
  Result result;
  recorder.summarise(result, 0, 30'000);

  // Of 200, the percentiles are numbers 100, 180 and 198.
  EXPECT_EQ(percentilesOf(result, "due_to_create"), (Percentiles{100, 180, 198}));
  EXPECT_EQ(percentilesOf(result, "create_to_start"), (Percentiles{200, 360, 396}));
  EXPECT_EQ(percentilesOf(result, "create_to_schedule"), (Percentiles{300, 540, 594}));
  EXPECT_EQ(percentilesOf(result, "schedule_to_run"), (Percentiles{500, 900, 990}));
  EXPECT_EQ(percentilesOf(result, "pod_startup"), (Percentiles{800, 1440, 1584}));
  EXPECT_EQ(percentilesOf(result, "start_to_complete"), (Percentiles{1500, 2700, 2970}));
  // Jobs appear 101 ms apart, and are bound 106 ms apart.
  EXPECT_NEAR(*result.jobsPerSecond, 1000.0 / 101, 1e-9);
  EXPECT_NEAR(*result.podsPerSecond, 1000.0 / 106, 1e-9);
  EXPECT_EQ(result.bindsEachSecond.at(0), 10);
  EXPECT_EQ(result.bindsEachSecond.at(1), 9);
  EXPECT_EQ(result.jobs, (JobCounts{.planned = 200, .done = 200}));
  EXPECT_TRUE(result.passed());
}

TEST(Recorder, JobsThatNeverFinishStayInTheFigures) {
  const Workload workload({.jobCount = 11, .podStartupThreshold = kMinute});
  Recorder recorder(workload);
  for (int index = 0; index < 7; ++index) playJob(recorder, index);
  for (int index = 7; index < 10; ++index) recorder.submitted(index, 0);
  recorder.seeJob(seenJob(7, true), false, 1);
  recorder.seePod(seenPod(7, 0), false, 1);
  recorder.seeJob(seenJob(8, true, "Failed"), false, 1);
  recorder.rejected(9, "exceeded quota");
  Result result;
  recorder.summarise(result, 0, 5000);

  EXPECT_EQ(result.jobs, (JobCounts{11, 7, 1, 1, 1, 1}));
  // The fifth of ten, not the fourth of seven.
  EXPECT_EQ(percentilesOf(result, "create_to_schedule"), (Percentiles{15, std::nullopt, std::nullopt}));
  EXPECT_EQ(result.latency("start_to_complete")->unfinished, 3);
  EXPECT_EQ(result.status(), "failed");
  EXPECT_EQ(result.failures, (std::vector<std::string>{
                                 "1 of 11 jobs could not be created, first test-9: exceeded quota",
                                 "1 of 11 jobs failed or were deleted, first test-8",
                                 "1 of 11 jobs were not finished when the run ended, first test-7",
                                 "1 of 11 jobs were never submitted, first test-10",
                                 "pod_startup's p99 is above the threshold of 1m",
                             }));
}

TEST(Recorder, AGangIsWholeAtItsLastBindAndABacklogWaitsFromTheSchedulersStart) {
  const Workload workload({.workloadType = "pod",
                           .jobCount = 1,
                           .gangSize = 2,
                           .podGroup = "kai",
                           .backlog = true,
                           .waitFor = "scheduled"});
  Recorder recorder(workload);
  recorder.submitted(0, 0);
  recorder.seePod(seenPod(0, 0), false, 10);
  recorder.seePod(seenPod(0, 1), false, 20);
  recorder.seePod(seenPod(0, 1, "n"), false, 1100);
  EXPECT_EQ(recorder.settled(), 0);
  // An event may overtake its pod, come twice, or belong to someone else.
  recorder.seeScheduledEvent("0/0", 1200);
  recorder.seePod(seenPod(0, 0, "n"), false, 1400);
  recorder.seeScheduledEvent("0/1", 2500);
  recorder.seeScheduledEvent("0/1", 2600);
  recorder.seeScheduledEvent("other", 2700);
  EXPECT_EQ(recorder.settled(), 1);

  Result result;
  recorder.summarise(result, 1000, 3000);
  recorder.summariseEvents(result, 1000);
  EXPECT_EQ(percentilesOf(result, "create_to_whole"), (Percentiles{400, 400, 400}));
  EXPECT_EQ(percentilesOf(result, "create_to_schedule"), (Percentiles{100, 400, 400}));
  EXPECT_EQ(result.latency("pod_startup"), nullptr);
  EXPECT_EQ(result.podsWithEvent, 2);
  EXPECT_EQ(result.lastEventSeconds, 1.5);
}

}  // namespace
}  // namespace muster::bench
