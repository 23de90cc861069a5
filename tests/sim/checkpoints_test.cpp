#include "base/files.h"
#include "sim/faults.h"

namespace muster::test {
namespace {

const std::string kSaves = "muster.dev/checkpoint-every: 30m, muster.dev/start-up: 5m";

TEST(Checkpoints, ARestartedJobRunsOnlyWhatIsLeft) {
  const Training job{.annotations = kSaves, .pod = {.gpus = 8, .runFor = "2h"}};
  EXPECT_EQ(Simulated(nodesOf(4, 2) + job.yaml()).times("finish", "train"), Times(2, 125 * 60));
  // It has saved an hour when its node dies, and starts again 5.5 minutes later.
  const Simulated run(nodesOf(4, 2) + job.yaml() + silentAt("n0", "80m"));
  EXPECT_EQ(run.times("finish", "train"), Times(2, 85.5 * 60 + 65 * 60));
  // Each pod started twice and redid 15 minutes. One waited for 5 minutes, and the other for its grace period too.
  EXPECT_NEAR(run.json["summary"]["gpuHoursLost"].number(), 8 * (30 + 30.5) / 60, 0.01);
}

TEST(Checkpoints, EveryMemberGoesBackForAFaultOfOne) {
  const Training inPlace{.annotations = kSaves,
                         .policy = "restartStrategy: InPlaceRestart",
                         .job = kInPlaceJob,
                         .pod = {.gpus = 8, .runFor = "2h"}};
  const std::string input = nodesOf(4, 2) + inPlace.yaml() + silentAt("n0", "80m");
  EXPECT_EQ(Simulated(input).times("finish", "train"), Times(2, (85 + 65) * 60));
  EXPECT_EQ(Simulated(input + nodeAt("n0", "81m")).times("finish", "train"), Times(2, (81 + 65) * 60));
}

TEST(Checkpoints, ExplainSaysWhatEachFaultCost) {
  const std::string input = nodesOf(4, 2) + Training{.annotations = kSaves}.yaml() + silentAt("n0", "80m");
  const manifest::Value faults = askMuster({"explain", "jobset/train", "--until", "2h"}, input)["faults"];
  ASSERT_EQ(faults.items().size(), 1);
  EXPECT_EQ(faults.items()[0]["node"], "n0");
  EXPECT_EQ(faults.items()[0]["downSeconds"], 330);
  EXPECT_EQ(faults.items()[0]["redoneSeconds"], 20 * 60);
  EXPECT_HAS(runMuster({"explain", "jobset/train", "--until", "2h", "-f", "-"}, input).output,
             "on node n0 was lost with that node");
}

TEST(Checkpoints, TheVictimIsTheJobThatWouldLoseLeast) {
  const auto victimWith = [](const std::string& annotation) {
    const Simulated run(nodesOf(2, 2) + workload("Job", "old", "", {.gpus = 8, .annotations = annotation}) +
                        workload("Job", "young", "", {.gpus = 8, .arriveAt = "9h"}) + urgentPod(8, "10h2m", "1h"));
    return run.times("evict", "old").empty() ? "young" : "old";
  };
  EXPECT_STREQ(victimWith(""), "young");
  EXPECT_STREQ(victimWith("muster.dev/checkpoint-every: 30m"), "old");
  EXPECT_STREQ(victimWith("muster.dev/checkpoint-every: 6h"), "young");
  EXPECT_STREQ(victimWith("muster.dev/checkpointed-at: '1970-01-01T10:00:00Z'"), "old");
  EXPECT_STREQ(victimWith("muster.dev/checkpointed-at: '1970-01-01T08:00:00Z'"), "young");
}

TEST(Checkpoints, AValueThatMakesNoSenseIsReported) {
  for (const std::string annotation :
       {"checkpoint-every: soon", "replace-after: '30'", "spares: two", "checkpointed-at: noon"}) {
    const RunResult result =
        runMuster({"simulate", "-f", "-"}, nodesOf(2, 2) + Training{.annotations = "muster.dev/" + annotation}.yaml());
    EXPECT_HAS(result.errors, "annotation muster.dev/" + annotation.substr(0, annotation.find(':')) + " has no effect");
  }
}

std::string traceOf(std::initializer_list<std::tuple<const char*, double, const char*>> events) {
  const auto entry = [](const auto& event) {
    return fmt::format(R"({{"node_id": "{}", "event_time": {}, "event_type": "fault_{}"}})", std::get<0>(event),
                       std::get<1>(event), std::get<2>(event));
  };
  return "[" + joined(events, ",\n", entry) + "]";
}

TEST(FaultTrace, ItsNodesAreSilentUntilTheirLastFaultEnds) {
  const ScratchFolder folder;
  const std::string trace = folder.write("trace.json", traceOf({{"z", 1, "start"},
                                                                {"z", 1.5, "start"},
                                                                {"z", 2, "end"},
                                                                {"a", 2.5, "start"},
                                                                {"z", 3, "end"},
                                                                {"a", 4, "end"}}));
  const Arguments arguments{"-f", trace, "--nodes", "2:nvidia.com/gpu=8", "--nodes", "3:cpu=1"};
  const Simulated run(Training{}.yaml(), arguments);
  EXPECT_EQ(run.times("evict", "train"), Times(2, 86400 + 300));
  EXPECT_EQ(run.times("bind", "train"), (Times{0, 0, 4 * 86400, 4 * 86400}));
  EXPECT_HAS(refusalOf(Training{}.yaml(), {"-f", trace, "--nodes", "1:cpu=1"}), "there is no node-1");
  EXPECT_HAS(refusalOf(traceOf({{"a", 1, "start"}, {"a", 2, "over"}})), "event 2 needs an event_type");
}

}  // namespace
}  // namespace muster::test
