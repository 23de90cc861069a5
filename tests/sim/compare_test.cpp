// What a run loses to eviction, what two runs differ in, and the nodes that --nodes adds.
#include "base/files.h"
#include "sim/run.h"

namespace muster::test {
namespace {

using manifest::Value;

// "train" runs for an hour on the one node, and is evicted. Its second attempt starts at 1h30m30s.
std::string oneEviction() {
  return gpuNode("n1", 8, "model: h100") + workload("Job", "train", "", {.gpus = 8, .runFor = "3h"}) +
         urgentPod(8, "1h", "30m");
}

const Value& jobNamed(const Value& jobs, std::string_view name) {
  const auto found = std::ranges::find(jobs.items(), name, [](const Value& job) { return job["name"].text(); });
  if (found == jobs.items().end()) throw std::runtime_error("no job " + std::string(name));
  return *found;
}

TEST(UsefulTime, AnEvictedAttemptIsLostWithItsGracePeriod) {
  const Simulated run(oneEviction(), {"--until", "2h"});
  const Value& summary = run.json["summary"];
  EXPECT_DOUBLE_EQ(summary["gpuUtilization"].number(), 1);
  EXPECT_NEAR(summary["gpuHoursLost"].number(), 8 * 3630.0 / 3600, 1e-9);
  EXPECT_NEAR(summary["gpuUseful"].number(), 1 - 3630.0 / 7200, 1e-9);

  const Value& train = jobNamed(run.json["jobs"], "train");
  EXPECT_EQ(train["evictions"].integer(), 1);
  EXPECT_EQ(train["waitSeconds"].integer(), 0);
  EXPECT_EQ(train["state"].text(), "Running");
  EXPECT_EQ(jobNamed(run.json["jobs"], "urgent")["waitSeconds"].integer(), 30);
  EXPECT_HAS(runMuster({"simulate", "-f", "-", "--until", "2h"}, oneEviction()).output,
             "Useful GPU time: 49.6%, with 8.1 GPU hours lost.");
}

TEST(UsefulTime, AGangWaitsOnceAndAJobThatNeverStartsWaitsToTheEnd) {
  const auto queued = [](const std::string& queue, int gpus, const std::string& arriveAt) {
    return Shape{.gpus = gpus, .runFor = "1h", .arriveAt = arriveAt, .labels = "kai.scheduler/queue: " + queue};
  };
  const Simulated run(
      gpuNode("n1", 8) + kaiQueue("red", 8, -1) + kaiQueue("blue", 0, -1, 0) +
          workload("Job", "first", "", queued("red", 8, "")) +
          workload("Job", "gang", "completionMode: Indexed, completions: 8, parallelism: 8", queued("red", 1, "10m")) +
          workload("Job", "never", "", queued("blue", 16, "30m")),
      {"--until", "2h"});
  const Value& summary = run.json["summary"];
  EXPECT_EQ(summary["jobs"].integer(), 3);
  EXPECT_EQ(summary["jobWaitSeconds"]["p50"].integer(), 3000);
  const Value& blue = jobNamed(summary["queues"], "blue");
  EXPECT_EQ(blue["waiting"].integer(), 1);
  EXPECT_EQ(blue["jobWaitSeconds"]["p90"].integer(), 5400);
  EXPECT_EQ(jobNamed(summary["queues"], "red")["jobs"].integer(), 2);
  EXPECT_DOUBLE_EQ(jobNamed(summary["queues"], "red")["gpuHours"].number(), 16);
}

Value compared(const std::string& input, const Arguments& flags) {
  Arguments arguments{"simulate", "-f", "-", "-o", "json", "--until", "2h"};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  const RunResult result = runMuster(arguments, input);
  EXPECT_EQ(result.exitCode, 0) << result.errors;
  return manifest::parseJson(result.output);
}

TEST(Compare, FlagsAfterItApplyToTheSecondRunAlone) {
  const Value result = compared(oneEviction(), {"--compare", "--nodes", "1:cpu=64,nvidia.com/gpu=8"});
  const auto runs = result["runs"].items();
  EXPECT_EQ(runs[0]["summary"]["evictions"].integer(), 1);
  EXPECT_EQ(runs[1]["summary"]["evictions"].integer(), 0);
  EXPECT_EQ(runs[1]["flags"].text(), "--nodes 1:cpu=64,nvidia.com/gpu=8");
  EXPECT_EQ(jobNamed(result["changedJobs"], "urgent")["before"]["startedAt"].integer(), 3630);
  EXPECT_EQ(jobNamed(result["changedJobs"], "urgent")["after"]["startedAt"].integer(), 3600);

  const std::string table =
      runMuster({"simulate", "-f", "-", "--until", "2h", "--compare", "--nodes", "1:cpu=64,nvidia.com/gpu=8"},
                oneEviction())
          .output;
  EXPECT_HAS(table, "starts at 0s, is evicted and loses 8.1 GPU hours");
  EXPECT_HAS(table, "-8.1\n");
}

TEST(Compare, GivenTwiceItTakesTheFlagsOfEachRunAndAListIsReplaced) {
  const Value result = compared(oneEviction(), {"--actions", "allocate,preempt", "--compare", "--actions=allocate",
                                                "--compare", "--policy", "pack"});
  EXPECT_EQ(result["runs"].items()[0]["summary"]["evictions"].integer(), 0);
  EXPECT_EQ(result["runs"].items()[1]["summary"]["evictions"].integer(), 1);
  EXPECT_HAS(refusalOf(oneEviction(), {"--compare"}), "before the flags of one run");
}

TEST(Compare, AFileAfterItIsMergedIntoTheObjectOfTheSameName) {
  const ScratchFolder folder;
  const std::string change = folder.path() + "/quota.yaml";
  writeFile(
      change,
      "{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: lab}, spec: {resources: {gpu: {limit: 8}}}}");
  const Value result = compared(
      gpuNode("n1", 8) + kaiQueue("lab", 4, 4) + barePod("wide", {.gpus = 8, .labels = "kai.scheduler/queue: lab"}),
      {"--compare", "-f", change});
  const Value& wide = jobNamed(result["changedJobs"], "wide");
  EXPECT_EQ(wide["before"]["state"].text(), "Waiting");
  EXPECT_EQ(wide["after"]["state"].text(), "Running");
}

TEST(Compare, ThePageSetsTheRunsSideBySideAndKeepsFlagsAsText) {
  const ScratchFolder folder;
  const std::string page = folder.path() + "/page.html";
  const std::string change = folder.path() + "/<b>.yaml";
  writeFile(change, gpuNode("n2", 8));
  compared(oneEviction(), {"--report", page, "--compare", "-f", change});
  const std::string html = readFile(page);
  EXPECT_HAS(html, "<td>GPU hours lost</td><td class=\"number\">8.1</td><td class=\"number\">0.0</td>");
  EXPECT_HAS(html, "&lt;b&gt;.yaml");
}

TEST(WhatIf, TellsWhatTheChangeCausesFromWhatWouldHappenAnyway) {
  const ScratchFolder folder;
  const std::string snapshot = folder.path() + "/snapshot.yaml";
  const std::string header =
      "---\n{apiVersion: snapshot.muster.dev/v1, kind: Snapshot, taken: '2030-01-01T00:00:00Z'}\n";
  writeFile(snapshot, header + gpuNode("n1", 8) + gpuNode("n2", 4) +
                          barePod("running", {.gpus = 8, .podSpec = "nodeName: n1, schedulerName: muster"}) +
                          barePod("starts-anyway", {.gpus = 4}));
  const Value changed = Simulated(urgentPod(8, "", ""), {"-f", snapshot}).json["changedJobs"];
  ASSERT_EQ(changed.items().size(), 2);
  EXPECT_EQ(changed.items()[0]["name"].text(), "running");
  EXPECT_EQ(changed.items()[0]["after"]["evictions"].integer(), 1);
  EXPECT_TRUE(jobNamed(changed, "urgent")["before"].isNull());

  const std::string table = runMuster({"simulate", "-f", snapshot, "--nodes", "1:cpu=8"}).output;
  EXPECT_HAS(table, "default/starts-anyway");
  EXPECT_HAS(table, "The change itself makes no job start, wait or stop.");
}

TEST(AddedNodes, TakeLabelsAndTaints) {
  const std::string picky = "nodeSelector: {model: b200}";
  const std::string input = barePod("intolerant", {.podSpec = picky}) +
                            barePod("tolerant", {.podSpec = picky + ", tolerations: [{key: team, value: ml}]"});
  const Simulated run(input, {"--nodes", "1:cpu=8, nvidia.com/gpu=8, label:model=b200, taint:team=ml:NoSchedule"});
  EXPECT_EQ(run.field("phase", "tolerant"), std::vector<std::string>{"Running"});
  EXPECT_EQ(run.field("phase", "intolerant"), std::vector<std::string>{"Pending"});

  EXPECT_HAS(refusalOf(input, {"--nodes", "1:model=b200"}), "write label:model=b200");
  EXPECT_HAS(refusalOf(input, {"--nodes", "1:example.com/rack=r1"}), "for a label, write label:example.com/rack=r1");
  EXPECT_HAS(refusalOf(input, {"--nodes", "1:taint:team=ml"}), "must end in :NoSchedule");
  EXPECT_HAS(refusalOf(input, {"--nodes", "1:label:a b=c"}), "is not a valid key");
}

TEST(AddedNodes, ThatRunNothingGetAWarningThatSaysHowTheyDiffer) {
  const Shape picky{.gpus = 8, .podSpec = "nodeSelector: {model: h100}"};
  const std::string input = gpuNode("n1", 8, "model: h100") + barePod("a", picky) + barePod("b", picky);
  const auto warningsWith = [&](const std::string& nodes) {
    return runMuster({"simulate", "-f", "-", "--nodes", nodes}, input).errors;
  };
  EXPECT_EQ(
      warningsWith("16:cpu=64,nvidia.com/gpu=8"),
      "warning: no work ran on the 16 nodes of --nodes 16:cpu=64,nvidia.com/gpu=8: they lack the label model=h100, "
      "which label:KEY=VALUE adds\n");
  EXPECT_HAS(warningsWith("2:cpu=64,label:model=h100,taint:new:NoSchedule"),
             "they have no nvidia.com/gpu; they have the taint new");
  EXPECT_EQ(warningsWith("16:cpu=64,nvidia.com/gpu=8,label:model=h100"), "");
}

}  // namespace
}  // namespace muster::test
