#include <gtest/gtest.h>

#include <sstream>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "bench/dashboard.h"
#include "bench/figures.h"
#include "bench/run_folder.h"
#include "manifest/json.h"
#include "support/paths.h"

namespace muster::bench {
namespace {

using manifest::Value;

Result madeUpRun(const std::string& scheduler, const std::string& batch, int round, double rate, Duration wait = 100) {
  static Time clock = 1'700'000'000'000;
  return {.run = newRunId(),
          .batch = batch,
          .round = round,
          .scheduler = scheduler,
          .startedAt = clock += kSecond,
          .scenario = describe({}),
          .elapsed = 11'500,
          .jobs = {.planned = 2, .done = 2},
          .podsScheduled = 2,
          .podsPerSecond = rate,
          .bindsEachSecond = {10, 10, 10, 10, 10, 0, 0, 0, 0, 5, 99, 99},
          .latencies = {{"PodStartupLatency", "pod_startup", distributionOf({wait / 2, wait}, 0)}}};
}

std::vector<Value> recordsIn(const std::string& folder) {
  std::istringstream lines(collectRecords(folder, {.nodeCount = 7}, {.cloudInfo = R"({"cloud": "aws"})"}, 0));
  std::vector<Value> records;
  for (std::string line; std::getline(lines, line);) records.push_back(manifest::parseJson(line));
  return records;
}

TEST(Results, SurviveTheirFolderAndBecomeRecords) {
  const test::ScratchFolder scratch;
  const Result result = madeUpRun("muster", "a", 1, 12.5);
  RunFolder(scratch.path()).save(result);
  EXPECT_EQ(loadResults({scratch.path(), scratch.path() + "/result.json"}), std::vector{result});

  const std::vector<Value> records = recordsIn(scratch.path());
  ASSERT_EQ(records.size(), 2U);
  EXPECT_EQ(manifest::toJson(records[0]),
            R"({"timestamp":"1970-01-01T00:00:00Z","node_count":7,"status":"success","group":"job-scheduling",)"
            R"("measurement":"PodStartupLatency_PodStartupLatency","result":{"data":{"Perc50":50,"Perc90":100,)"
            R"("Perc99":100},"unit":"ms","labels":{"Metric":"pod_startup"}},"cloud_info":"{\"cloud\": \"aws\"}",)"
            R"("run_id":"","run_url":"","test_type":"default-config","job_count":1000,"job_throughput":100,)"
            R"("job_template_path":"","job_gpu":0,"dra_enabled":false,"ray_enabled":false,"provider":"aws"})");
  EXPECT_EQ(records[1]["result"], manifest::parseJson(R"({"perc50": 1, "perc90": 10, "perc99": 10, "max": 10})"));
}

TEST(Results, PartialOnesSaySoInEveryFile) {
  const test::ScratchFolder scratch;
  Result result = madeUpRun("muster", "a", 1, 1);
  result.partial = "lost <the> server & all";
  result.latencies[0].distribution = distributionOf({5}, 1);
  RunFolder(scratch.path()).save(result);

  const std::vector<Value> records = recordsIn(scratch.path());
  EXPECT_EQ(records.at(0)["status"].text(), "failure");
  EXPECT_EQ(records.at(0)["result"]["labels"]["Partial"].text(), "true");
  EXPECT_EQ(records.at(0)["result"]["data"]["Perc99"].integer(), result.elapsed);
  EXPECT_TRUE(records.at(1)["result"]["partial"].boolean());
  EXPECT_TRUE(readFile(scratch.path() + "/junit.xml").contains("partial results: lost &lt;the&gt; server &amp; all"));
  EXPECT_TRUE(renderSummary({&result, 1}).contains("unfinished"));
}

TEST(Results, ClusterLoadersOwnFoldersAreCollected) {
  const std::string folder = test::sharedPath("upstream/telescope/results");
  if (folder.empty()) GTEST_SKIP() << "the shared material is absent";
  const std::vector<Value> jobs = recordsIn(folder + "/job-scheduling");
  ASSERT_EQ(jobs.size(), 1U);
  EXPECT_EQ(jobs[0]["status"].text(), "success");
  EXPECT_EQ(jobs[0]["group"].text(), "JobLifecycleLatency");
  EXPECT_EQ(jobs[0]["result"]["data"]["Perc90"].integer(), 141000);
  const std::vector<Value> pods = recordsIn(folder + "/resource-consumer");
  ASSERT_EQ(pods.size(), 15U);
  EXPECT_EQ(pods.back()["status"].text(), "failure");
  EXPECT_EQ(pods.back()["group"].text(), "resource-consumer");
  EXPECT_EQ(pods.back()["measurement"].text(), "StatelessPodStartupLatency_PodStartupLatency");
}

TEST(Results, BrokenFilesAndUsedFoldersAreRefused) {
  const test::ScratchFolder scratch;
  EXPECT_THROW(loadResults({scratch.path()}), InputError);
  for (const char* junit : {"<testsuites/>", "<testsuite failures='0'>"}) {
    scratch.write("junit.xml", junit);
    EXPECT_THROW(recordsIn(scratch.path()), InputError) << junit;
  }
  const RunFolder folder(scratch.path());
  const std::string run = newRunId();
  folder.beginRun(run);
  EXPECT_THROW(folder.configure({}), InputError);
  EXPECT_THROW(folder.beginRun(newRunId()), InputError);
  EXPECT_EQ(folder.runId(), run);
  scratch.write("run-id", "\n");
  EXPECT_THROW(folder.runId(), InputError);
}

TEST(Comparison, RatiosPairTheRoundsOfTheLatestBatchThatPassed) {
  std::vector<Result> runs = {madeUpRun("a", "old", 1, 1),   madeUpRun("a", "new", 1, 600),
                              madeUpRun("b", "new", 1, 200), madeUpRun("b", "new", 2, 100),
                              madeUpRun("a", "new", 2, 500), madeUpRun("a", "new", 3, 9),
                              madeUpRun("b", "new", 3, 900)};
  runs[5].partial = "interrupted";
  const auto table = tabulate(contestsOf(runs).at(0));
  using Row = std::vector<std::string>;
  EXPECT_EQ(table.at(0), (Row{"", "a", "b", "a / b"}));
  EXPECT_EQ(table.at(1), (Row{"runs passed", "2 of 3", "3 of 3", ""}));
  EXPECT_EQ(table.at(2), (Row{"pods scheduled a second", "500 (9 to 600)", "200 (100 to 900)", "4x (3 to 5)"}));
}

TEST(Comparison, RegressionsAreJudgedInEachFiguresDirection) {
  const std::vector<Result> baseline = {madeUpRun("muster", "a", 1, 100)};
  const auto count = [&](const Result& run) { return regressionsOf({&run, 1}, baseline, 0.1).size(); };
  EXPECT_EQ(count(madeUpRun("muster", "b", 1, 91, 109)), 0U);
  EXPECT_EQ(count(madeUpRun("muster", "b", 1, 500, 10)), 0U);
  EXPECT_EQ(count(madeUpRun("muster", "b", 1, 89)), 1U);
  EXPECT_EQ(count(madeUpRun("muster", "b", 1, 100, 120)), 3U);
  Result failed = madeUpRun("muster", "b", 1, 100);
  failed.failures = {"1 job failed"};
  EXPECT_EQ(count(failed), 1U);

  // With nothing to compare, the check could never fail.
  EXPECT_THROW(count(baseline[0]), InputError);
  EXPECT_THROW(count(madeUpRun("other", "b", 1, 100)), InputError);
  Result larger = madeUpRun("muster", "b", 1, 100);
  larger.scenario.at("job_count") = 5;
  EXPECT_THROW(count(larger), InputError);
}

TEST(Dashboard, ReportSetsTheExitCodeAndKeepsTextAsText) {
  const test::ScratchFolder before;
  const test::ScratchFolder after;
  const std::string name = "</script><img src=x>";
  RunFolder(before.path()).save(madeUpRun(name, "a", 1, 100));
  RunFolder(after.path()).save(madeUpRun(name, "b", 1, 80));
  const std::string page = after.path() + "/page.html";
  const auto report = [&](const char* limit) {
    return runProgram({test::musterBinary(), "bench", "report", after.path(), "--html", page, "--baseline",
                       before.path(), "--max-regression", limit});
  };
  EXPECT_EQ(report("0.25").exitCode, 2);
  EXPECT_EQ(report("25%").exitCode, 0);
  const RunResult strict = report("10%");
  EXPECT_EQ(strict.exitCode, 1);
  EXPECT_TRUE(strict.errors.contains("pods scheduled a second went from 100 to 80")) << strict.errors;
  const std::string html = readFile(page);
  EXPECT_TRUE(html.contains("went from 100 to 80"));
  EXPECT_FALSE(html.contains("<img src=x>"));
}

}  // namespace
}  // namespace muster::bench
