#include "base/files.h"
#include "sim/run.h"

namespace muster::test {
namespace {

using manifest::Value;

const std::string kGangOfTwo = "parallelism: 2, completions: 2, completionMode: Indexed";

TEST(Explain, TheExpectedStartUsesDeclaredLimitsOnly) {
  const auto asked = [](const std::string& limit) {
    return askMuster({"explain", "job/next"}, gpuNode("n1", 2) + workload("Job", "first", limit, {.runFor = "2m"}) +
                                                  workload("Job", "next", kGangOfTwo, {.arriveAt = "1m"}));
  };
  const Value limited = asked("activeDeadlineSeconds: 3600");
  EXPECT_EQ(limited["state"].text(), "Waiting");
  EXPECT_EQ(limited["podsNeeded"].integer(), 2);
  EXPECT_EQ(limited["podsThatFit"].integer(), 1);
  EXPECT_EQ(limited["expectedStartSeconds"].number(), 3540);
  EXPECT_TRUE(asked("")["expectedStartSeconds"].isNull());
}

TEST(Explain, TheForecastCountsThoseAheadAndNoLaterArrival) {
  const Shape tenMinutes{.podSpec = "activeDeadlineSeconds: 600"};
  Shape second = tenMinutes;
  second.arriveAt = "1s";
  const Value answer = askMuster({"explain", "pod", "c", "--until", "1m"},
                                 gpuNode("n1", 1) + barePod("a", tenMinutes) + barePod("b", second) +
                                     barePod("c", {.arriveAt = "2s"}) + urgentPod(1, "5m", ""));
  EXPECT_EQ(manifest::toJson(answer["ahead"]), R"(["default/b"])");
  EXPECT_EQ(answer["waitedSeconds"].number(), 58);
  EXPECT_EQ(answer["expectedStartSeconds"].number(), 1140);
}

TEST(Explain, AQuotaComesWithTheChangeThatLiftsIt) {
  const auto input = [](int limit) {
    return gpuNode("n1", 8) + kaiQueue("team-a", 2, limit) +
           workload("Job", "j", kGangOfTwo, {.gpus = 3, .labels = "kai.scheduler/queue: team-a"});
  };
  const RunResult result = runMuster({"explain", "jobs/j", "-f", "-"}, input(4));
  EXPECT_HAS(result.output, "Job default/j is waiting");
  EXPECT_HAS(result.output, "quota");
  EXPECT_HAS(result.output, "limit to 6");
  EXPECT_EQ(askMuster({"explain", "job/j"}, input(6))["state"].text(), "Running");
}

TEST(Explain, CoversWhatDoesNotWait) {
  const std::string input = gpuNode("n1", 8) + workload("Job", "paused", "suspend: true") +
                            workload("Job", "done", "", {.runFor = "1s"}) +
                            "---\n{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: g, "
                            "namespace: x}, spec: {minMember: 2}}\n";
  EXPECT_EQ(askMuster({"explain", "job/paused"}, input)["state"].text(), "Suspended");
  EXPECT_EQ(askMuster({"explain", "job/done", "--until", "1m"}, input)["state"].text(), "Finished");
  EXPECT_EQ(askMuster({"explain", "pg/g"}, input)["state"].text(), "NoPods");
  EXPECT_EQ(runMuster({"explain", "job/absent", "-f", "-"}, input).exitCode, 1);
  EXPECT_EQ(runMuster({"explain", "service/x", "-f", "-"}, input).exitCode, 2);
}

TEST(Queues, ShowFairSharesUseAndBacklog) {
  std::string input = gpuNode("n1", 20) + kaiQueue("a", 4, -1, 1) + kaiQueue("b", 4, -1, 2) + kaiQueue("c", 2, -1, 1);
  for (const auto& [queue, pods] : {std::pair{"a", 5}, {"b", 20}, {"c", 20}}) {
    input += workload("Job", queue, fmt::format("parallelism: {}", pods),
                      {.labels = fmt::format("kai.scheduler/queue: {}", queue)});
  }
  const Value answer = askMuster({"queues", "--until", "90s"}, input);
  std::string seen;
  for (const Value& queue : answer["queues"].items()) {
    const Value& gpus = queue["resources"]["nvidia.com/gpu"];
    if (queue["name"].text() == "default") continue;
    seen += fmt::format("{} {} {} {} {}; ", queue["name"].text(), gpus["fairShare"].number(), gpus["used"].number(),
                        gpus["pending"].number(), queue["longestWaitSeconds"].number());
  }
  EXPECT_EQ(seen, "a 5 5 0 0; b 10 10 10 90; c 5 5 15 90; ");
  EXPECT_HAS(runMuster({"queues", "-f", "-"}, input + kaiQueue("child", 1, 7, 1, "parentQueue: a")).output,
             "\n  child ");
}

TEST(Report, HoldsTheRunAndKeepsNamesAsText) {
  const ScratchFolder folder;
  const std::string file = folder.path() + "/report.html";
  const std::string input =
      gpuNode("n1", 2, "example.com/rack: '</script><i>'") + barePod("low", {.gpus = 2}) + urgentPod(1, "10s", "1m");
  ASSERT_EQ(runMuster({"simulate", "-f", "-", "--report", file}, input).exitCode, 0);
  const std::string page = readFile(file);
  EXPECT_FALSE(page.contains("</script><i>"));
  EXPECT_TRUE(page.contains("default/low"));
  const size_t start = page.find("const data = ") + 13;
  const Value data = manifest::parseJson(page.substr(start, page.find(";\n", start) - start));
  EXPECT_EQ(manifest::toJson(data["allocated"]), "[[0,2],[10,2],[40,1],[100,0]]");
  EXPECT_EQ(manifest::toJson(data["racks"]), R"([{"name":"</script><i>","nodes":[["n1",0,1.4,2,"GPUs"]]}])");
}

}  // namespace
}  // namespace muster::test
