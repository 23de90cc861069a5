#include "base/strings.h"
#include "dialect/history/past_job.h"
#include "replica.h"
#include "support/failures.h"

namespace muster::test {
namespace {

using dialect::Attempt;
using dialect::UseRow;

constexpr int64_t kDaySeconds = 24 * 3600;

std::string warningsOf(const StoredHistory& stored) { return joined(stored.reader().use({}, false).warnings, "\n"); }

TEST(Ledger, CountsRunningWorkByUserAndByEachPodsModel) {
  StoredHistory stored;
  const PodOnNode first{.name = "a", .gpus = 4, .job = "train", .annotations = "muster.dev/user: forged"};
  const PodOnNode second{.name = "b", .gpus = 2, .node = "n2", .job = "train"};
  const PodOnNode plain{.name = "shell", .from = 50, .annotations = "muster.dev/user: bo"};
  Replica replica(stored, 0, indexedJob("train", "muster.dev/user: al") + first.running() + second.running());
  replica.lead(0);
  replica.apply(plain.running());
  replica.lead(100);
  EXPECT_EQ(stored.totalsBy(&UseRow::user), "al 1 600, bo 1 50");
  EXPECT_EQ(stored.reader().use({}, false).running, 2);

  replica.apply(first.exited(150) + second.exited(150));
  replica.lead(150);
  replica.lead(200);
  EXPECT_EQ(stored.totalsBy(&UseRow::model), "A100 1 300, H100 1 750");
  EXPECT_EQ(stored.totalsBy(&UseRow::job), "shell 1 150, train 1 900");
  EXPECT_EQ(warningsOf(stored), "");
}

TEST(Ledger, AStandbyCountsOnlyWhatTheLeaderHadNot) {
  StoredHistory stored;
  const PodOnNode early{.name = "early"};
  const PodOnNode across{.name = "across", .gpus = 2};
  const PodOnNode lasting{.name = "lasting", .gpus = 4};
  const PodOnNode between{.name = "between", .from = 101, .gpus = 8};
  const std::string pods = early.running() + across.running() + lasting.running();
  Replica leader(stored, 0, pods);
  Replica standby(stored, 0, pods);
  leader.lead(0);
  standby.standBy(0);
  leader.remove("v1", "Pod", "early");
  leader.lead(100);
  // The standby hears of it later than the leader's last write.
  standby.remove("v1", "Pod", "early");
  standby.apply(between.running());
  standby.standBy(101);
  for (const char* name : {"across", "between"}) standby.remove("v1", "Pod", name);
  standby.standBy(110);
  standby.lead(120);
  standby.lead(130);
  EXPECT_EQ(stored.totalsBy(&UseRow::job), "across 1 220, between 1 72, early 1 100, lasting 1 520");
  EXPECT_EQ(stored.totalsBy(&UseRow::queue), "default 4 912");
  EXPECT_EQ(warningsOf(stored), "");
}

TEST(Ledger, ARestartDaysLaterCountsThePodsThatRemainAndNamesTheStretch) {
  StoredHistory stored;
  const PodOnNode before{.name = "before"};
  const PodOnNode during{.name = "during", .gpus = 2};
  const PodOnNode deleted{.name = "deleted", .gpus = 4, .annotations = "muster.dev/user: al"};
  Replica leader(stored, 0, before.exited(10) + during.running() + deleted.running());
  leader.lead(100);
  Replica next(stored, 3 * kDaySeconds, before.exited(10) + during.exited(kDaySeconds + 50));
  next.lead(3 * kDaySeconds);
  next.lead(3 * kDaySeconds + 10);
  EXPECT_EQ(stored.totalsBy(&UseRow::job), "before 1 10, deleted 1 520, during 1 172900");
  EXPECT_EQ(stored.totalsBy(&UseRow::queue), "default 3 173430");
  EXPECT_EQ(stored.totalsBy(&UseRow::queue, {timeAt(kDaySeconds)}), "default 0 100");
  EXPECT_TRUE(mentions(
      warningsOf(stored),
      "a stretch is missing: muster did not keep the history from 2024-10-04T00:01:40Z to 2024-10-07T00:00:00Z"));
  const auto jobs = dialect::jobsOf(stored.reader().attempts({"default", "deleted"}).attempts);
  ASSERT_EQ(jobs.size(), 1);
  EXPECT_EQ(jobs[0].outcome, Attempt::Ending::Deleted);
  EXPECT_EQ(jobs[0].user, "al");
  EXPECT_EQ(jobs[0].model, "H100");
}

TEST(Ledger, AnAttemptKeepsThePodsThatWentBeforeARestart) {
  StoredHistory stored;
  const PodOnNode first{.name = "a", .job = "train"};
  const PodOnNode second{.name = "b", .job = "train"};
  Replica leader(stored, 0, indexedJob("train") + first.running() + second.running());
  leader.lead(0);
  leader.apply(first.exited(40));
  leader.step(40);
  leader.remove("v1", "Pod", "a");
  leader.lead(100);
  // Each of these finds the same attempt.
  for (const int at : {102, 104}) Replica(stored, at, indexedJob("train") + second.running()).lead(at);
  for (const int at : {130, 140}) Replica(stored, at, indexedJob("train") + second.exited(120)).lead(at);
  EXPECT_EQ(stored.totalsBy(&UseRow::job), "train 1 160");
  EXPECT_EQ(stored.totalsBy(&UseRow::queue), "default 1 160");
  EXPECT_EQ(warningsOf(stored), "");
}

TEST(Ledger, ADeletedPodIsChargedHalfOfTheTimeThatNobodyWatched) {
  StoredHistory stored;
  Replica(stored, 0, PodOnNode{.name = "a"}.running()).lead(100);
  // This one is killed before it has given up looking.
  Replica(stored, 104).lead(120);
  Replica(stored, 130).lead(130);
  EXPECT_EQ(stored.totalsBy(&UseRow::queue), "default 1 102");
  EXPECT_TRUE(mentions(warningsOf(stored), "from 2024-10-04T00:01:40Z to 2024-10-04T00:01:44Z"));
}

TEST(Ledger, NewsThatComesLateCorrectsTheTotals) {
  StoredHistory stored;
  const PodOnNode pod{.name = "a", .gpus = 2};
  Replica replica(stored, 0, pod.running());
  replica.lead(100);
  EXPECT_EQ(stored.totalsBy(&UseRow::queue), "default 1 200");
  replica.apply(pod.exited(60));
  replica.lead(110);
  EXPECT_EQ(stored.totalsBy(&UseRow::queue), "default 1 121.998");
}

TEST(Ledger, BorrowingIsCountedOnceAcrossARestart) {
  StoredHistory stored;
  const std::string objects =
      "{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: red}, spec: {resources: {gpu: {quota: 1, "
      "limit: -1}}}}\n" +
      PodOnNode{.name = "a", .gpus = 4, .labels = "kai.scheduler/queue: red"}.running();
  Replica leader(stored, 0, objects);
  leader.lead(0);
  leader.lead(100);
  Replica next(stored, 110, objects);
  next.lead(110);
  next.lead(200);
  for (const bool byJob : {false, true}) {
    const dialect::UseReport use = stored.reader().use({}, byJob);
    ASSERT_EQ(use.rows.size(), 1);
    EXPECT_NEAR(use.rows[0].seconds[0], 800, 0.001);
    EXPECT_NEAR(use.rows[0].seconds[1], 600, 0.001);
  }
}

TEST(Ledger, ASpareCountsAsOneMorePod) {
  StoredHistory stored;
  const PodOnNode pod{.name = "a", .gpus = 64, .annotations = "muster.dev/spares: '1'"};
  Replica replica(stored, 0, pod.running());
  replica.lead(0);
  replica.lead(50);
  replica.apply(pod.exited(100));
  replica.lead(100);
  replica.lead(200);
  EXPECT_EQ(stored.totalsBy(&UseRow::queue), "default 1 12800");
  EXPECT_EQ(stored.totalsBy(&UseRow::job), "a 1 12800");
  EXPECT_EQ(stored.reader().attempts({}).attempts.at(0).gpus.most, 64);
}

TEST(Ledger, PeriodsAddUpWhereverTheyAreCut) {
  StoredHistory stored;
  const PodOnNode pod{.name = "a", .from = 1000};
  Replica replica(stored, 0, pod.running());
  for (int64_t at = 1000; at <= 3 * kDaySeconds + 1000; at += 120) replica.lead(at);
  for (const int64_t cut : {int64_t{5000}, kDaySeconds, 2 * kDaySeconds + 7}) {
    EXPECT_EQ(stored.totalsBy(&UseRow::queue, {0, timeAt(cut)}), fmt::format("default 1 {}", cut - 1000));
    EXPECT_EQ(stored.totalsBy(&UseRow::queue, {timeAt(cut)}),
              fmt::format("default 0 {}", 3 * kDaySeconds + 1000 - cut));
  }
  EXPECT_EQ(stored.totalsBy(&UseRow::queue, {timeAt(2000), timeAt(2500)}), "default 0 500");
  EXPECT_TRUE(mentions(stored.reader().use({.period = {timeAt(0)}}, false).warnings.at(0), "the history began at"));
}

TEST(PastJobs, ASweepIsOneJob) {
  StoredHistory stored;
  Replica replica(stored, 0, indexedJob("sweep", "muster.dev/user: al", "", 3));
  const std::array<PodOnNode, 3> pods{{{.name = "a", .job = "sweep"},
                                       {.name = "b", .node = "n2", .job = "sweep"},
                                       {.name = "c", .from = 150, .job = "sweep"}}};
  replica.apply(pods[0].exited(100, 3) + pods[1].exited(80) + pods[2].exited(200));
  replica.lead(200);
  const auto jobs = dialect::jobsOf(stored.reader().attempts({}).attempts);
  ASSERT_EQ(jobs.size(), 1);
  EXPECT_EQ(jobs[0].kind + " " + jobs[0].name + " " + jobs[0].user + " " + jobs[0].model, "Job sweep al A100,H100");
  EXPECT_EQ(jobs[0].gpus, 2);
  EXPECT_EQ(jobs[0].timeRun, 150 * kSecond);
  EXPECT_EQ(jobs[0].end, timeAt(200));
  EXPECT_TRUE(mentions(jobs[0].reason, "attempts failed"));
}

}  // namespace
}  // namespace muster::test
