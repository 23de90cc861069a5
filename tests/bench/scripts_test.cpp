#include <gtest/gtest.h>

#include <filesystem>

#include "base/files.h"
#include "base/process.h"
#include "bench/entrant.h"
#include "bench/result.h"
#include "manifest/json.h"
#include "support/paths.h"

namespace muster::bench {
namespace {

Result runAtRate(const std::string& scenario, const std::string& scheduler, int round, double rate) {
  return {.round = round,
          .scheduler = scheduler,
          .scenario = describe({.name = scenario}),
          .podsScheduled = 1000,
          .podsPerSecond = rate,
          .podsWithEvent = 1000};
}

std::string verdictsOn(const std::vector<Result>& results) {
  std::string input;
  for (const Result& result : results) input += manifest::toJson(encodeResult(result));
  const RunResult run = runProgram({"jq", "--slurp", "--from-file", test::sourcePath("benchmarks/live.jq")}, {input});
  EXPECT_EQ(run.errors, "");
  const manifest::Value figures = manifest::parseJson(run.output);
  std::string lines;
  for (const manifest::Value& figure : figures.items()) lines += std::string(figure["line"].text()) + "\n";
  return lines;
}

TEST(LiveFigures, GangsAreJudgedAgainstTheFasterPeerOfEachRound) {
  std::vector<Result> results = {
      runAtRate("gangs-of-8", "muster", 1, 600),  runAtRate("gangs-of-8", "kai", 1, 100),
      runAtRate("gangs-of-8", "volcano", 1, 200), runAtRate("gangs-of-8", "ceiling", 1, 900),
      runAtRate("gangs-of-8", "muster", 2, 600),  runAtRate("gangs-of-8", "kai", 2, 300),
      runAtRate("gangs-of-8", "volcano", 2, 100), runAtRate("gangs-of-512", "muster", 1, 500)};
  EXPECT_EQ(verdictsOn(results),
            "MISSED  gangs-of-8, pods a second: muster 600, kai 200 (100 to 300), volcano 150 (100 to 200); "
            "ratio 2.5 (2 to 3), target at least 3\n"
            "SKIPPED gangs-of-512, pods a second: muster 500; ratio unknown, target at least 3\n"
            "met     Scheduled events: 3000 for the 3000 pods that muster bound, target all\n");
  results[5].podsPerSecond = 150;
  EXPECT_TRUE(verdictsOn(results).starts_with("met "));
  results[0].partial = "timed out";
  EXPECT_TRUE(verdictsOn(results).starts_with("MISSED "));
}

TEST(LiveFigures, WhatWasNotMeasuredIsMissed) {
  std::vector<Result> results = {runAtRate("backlog", "muster", 1, 600),
                                 runAtRate("backlog", "kube-scheduler", 1, 100)};
  results[1].decisionSeconds = 5;
  EXPECT_TRUE(verdictsOn(results).contains("MISSED  backlog, decision time per pod, µs: kube-scheduler 5000;"));
  results[0].decisionSeconds = 0.02;
  EXPECT_TRUE(verdictsOn(results).contains(
      "met     backlog, decision time per pod, µs: muster 20, kube-scheduler 5000; ratio 0.004,"));
}

TEST(AllBenchmarks, GoOnAfterAFailureAndListWhatWasSkipped) {
  const test::ScratchFolder scratch;
  const std::string folder = scratch.path() + "/benchmarks";
  std::filesystem::create_directory(folder);
  writeFile(folder + "/all.sh", readFile(test::sourcePath("benchmarks/all.sh")), 0700);
  writeFile(folder + "/first.sh", "#!/bin/sh\nexit 3\n", 0700);
  writeFile(folder + "/second.sh", "#!/bin/sh\necho SKIPPED: no peer >&2\n", 0700);
  const RunResult run = runProgram({folder + "/all.sh"});
  EXPECT_EQ(run.exitCode, 1);
  EXPECT_TRUE(run.output.contains("first        FAILED (exit 3)")) << run.output;
  EXPECT_TRUE(run.output.ends_with(" s\n    SKIPPED: no peer\n")) << run.output;
  EXPECT_EQ(runProgram({folder + "/all.sh", "--except", "first"}).exitCode, 0);
  EXPECT_EQ(runProgram({folder + "/all.sh", "--except", "third"}).exitCode, 2);
}

TEST(Entrants, AnAbsentPeerIsNamedBeforeAnyClusterStarts) {
  const test::ScratchFolder scratch;
  const RunResult run = runProgram({test::musterBinary(), "bench", "run", "--compare=muster,kai", "-d", scratch.path()},
                                   {.environment = {"PATH=" + scratch.path()}});
  EXPECT_EQ(run.exitCode, 1);
  EXPECT_TRUE(run.errors.contains("cannot compare kai: kai-scheduler is not on PATH")) << run.errors;
}

TEST(Entrants, AMetricIsFoundByItsWholeName) {
  constexpr std::string_view kText =
      "# HELP time_sum All of it.\nlong_time_sum 7\ntime_sum_of_more 8\ntime_sum 1.5e-3\n";
  EXPECT_EQ(metricIn(kText, "time_sum"), 0.0015);
  EXPECT_EQ(metricIn(kText, "time"), std::nullopt);
}

}  // namespace
}  // namespace muster::bench
