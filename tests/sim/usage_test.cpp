#include "base/files.h"
#include "sim/loader.h"
#include "sim/run.h"
#include "sim/simulation.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

using dialect::Attempt;
using manifest::Value;

// An hour on two GPUs, one of them borrowed.
Attempt hourLong(const std::string& name, const std::string& queue, Duration from = 0) {
  return {.namespaceName = "lab",
          .kind = "Job",
          .name = name,
          .queueId = "kai/" + queue,
          .submitted = from,
          .started = from,
          .ended = from + kHour,
          .outcome = Attempt::Ending::Succeeded,
          .gpus = {2, 7200, 3600},
          .pods = {{1, from, from, from + kHour, Value::object()}}};
}

std::string textLine(const Attempt& attempt) { return "2026-01-01T00:00:00.000Z info " + logMessage(attempt) + "\n"; }

std::string jsonLine(const std::string& message) {
  return manifest::toJson(Value::object({{"time", "2026-01-01T00:00:00Z"}, {"level", "info"}, {"message", message}})) +
         "\n";
}

RunResult usageOf(const std::string& log, const std::string& by = "queue") {
  return runMuster({"usage", "-f", "-", "--by", by, "-o", "csv"}, log);
}

TEST(Usage, CountsEachAttemptOnceFromLogsInEitherFormat) {
  Attempt again = hourLong("a", "red", kMinute);
  again.recovered = true;
  const ScratchFolder folder;
  const std::string standby = folder.path() + "/standby.log";
  writeFile(standby, "\xEF\xBB\xBF[pod/muster-1/muster] 2026-01-01T00:00:00.5Z " +
                         jsonLine(logMessage(hourLong("b", "blue"))) + jsonLine(logMessage(again)) +
                         jsonLine("quoting " + logMessage(hourLong("x", "red"))));
  const std::string leader = "Found 2 pods, using pod/muster-0\r\n" + textLine(hourLong("a", "red")) +
                             "2026-01-01T00:00:00.000Z warning Pod lab/y: " + logMessage(hourLong("y", "red")) + "\n" +
                             textLine(hourLong("a", "red", kHour)) + textLine(hourLong("a", "red"));
  const RunResult result = runMuster({"usage", "-f", standby, "-", "-o", "csv"}, leader);
  EXPECT_EQ(result.errors, "");
  EXPECT_EQ(result.output,
            "queue,attempts,gpuHours,borrowedGpuHours,tpuHours,borrowedTpuHours\n"
            "blue,1,2.000000,1.000000,0.000000,0.000000\n"
            "red,2,4.000000,2.000000,0.000000,0.000000\n");
  const Value json = askMuster({"usage", "--by", "namespace"}, leader);
  EXPECT_EQ(json["rows"].items()[0]["namespace"].text(), "lab");
  EXPECT_EQ(json["total"]["gpuHours"].number(), 4);
}

TEST(Usage, CutsALogToAPeriodAndTotalsItByUserOrModel) {
  Attempt mixed = hourLong("a", "red");
  mixed.user = "al";
  mixed.models = {{"A100", 1800}, {"H100", 5400}};
  const std::string log = textLine(mixed) + textLine(hourLong("b", "red", kHour));
  EXPECT_HAS(usageOf(log, "user").output, "\n<none>,1,2.000000,1.000000,0.000000,0.000000\nal,1,2.000000,");
  EXPECT_HAS(usageOf(log, "model").output, "\nA100,1,0.500000,0.250000,0.000000,0.000000\nH100,0,1.500000,");
  const Value middle =
      askMuster({"usage", "--since", "1970-01-01T00:45:00Z", "--until", "1970-01-01T01:30:00Z"}, log)["total"];
  EXPECT_EQ(middle["gpuHours"].number(), 1.5);
  EXPECT_EQ(middle["attempts"].integer(), 1);
  EXPECT_EQ(runMuster({"usage", "-f", "-", "--since", "1d", "--until", "2d"}, log).exitCode, 2);
}

TEST(Usage, SaysWhatItCannotRead) {
  const std::string line = textLine(hourLong("a", "red"));
  const RunResult cut = usageOf(line + line.substr(0, 100));
  EXPECT_HAS(cut.errors, "warning: standard input:2: an attempt is left out");
  EXPECT_HAS(cut.output, "red,1,");
  std::string newer = line;
  newer.replace(newer.find("\"version\":1"), 11, "\"version\":2");
  const RunResult refused = usageOf("\n\n" + newer);
  EXPECT_EQ(refused.exitCode, 2);
  EXPECT_HAS(refused.errors, "standard input:3: cannot read the record of an attempt: it has version 2");
  EXPECT_HAS(usageOf(gpuNode("n1", 1)).errors, "is no log of muster serve");
}

TEST(Usage, NamesStayTextInTheCsv) {
  const std::string log =
      textLine(hourLong("1e5", "=cmd(\"x\",1)")) + textLine(hourLong("007", "-1")) + textLine(hourLong("c", "1e5"));
  for (const char* row : {"\n\"'=cmd(\"\"x\"\",1)\",1,", "\n'-1,1,", "\n\"1e5\",1,"})
    EXPECT_HAS(usageOf(log).output, row);
  for (const char* row : {"\nlab/1e5,1,", "\nlab/007,1,"}) EXPECT_HAS(usageOf(log, "job").output, row);
}

// What serve would log for these manifests.
class Recorded {
 public:
  explicit Recorded(const std::string& manifests) {
    writeFile(folder_.path() + "/input.yaml", manifests);
    std::string log;
    sim::Simulation(sim::Loader({.paths = {folder_.path() + "/input.yaml"}}).finish(),
                    {.onAttempt = [&](const Attempt& attempt) { log += textLine(attempt); }})
        .run(kNever);
    writeFile(path(), log);
  }

  std::string path() const { return folder_.path() + "/serve.txt"; }
  Simulated replayOn(const std::string& cluster) const { return Simulated(cluster, {"-f", path()}); }
  Value total() const { return askMuster({"usage", "-f", path()}, "")["total"]; }

 private:
  ScratchFolder folder_;
};

const std::string kTwoRanks = "parallelism: 2, completions: 2, completionMode: Indexed";

TEST(Replay, RepeatsAReclaimAndShowsWhatOtherNodesOrQuotasWouldDo) {
  const std::string nodes = gpuNode("n1", 4) + gpuNode("n2", 4);
  const std::string queues = kaiQueue("red", 2, -1) + kaiQueue("blue", 6, -1);
  const std::string jobs =
      workload("Job", "wide", kTwoRanks, {.gpus = 4, .runFor = "1h", .labels = "kai.scheduler/queue: red"}) +
      workload("Job", "owner", kTwoRanks,
               {.gpus = 2, .runFor = "20m", .arriveAt = "10m", .labels = "kai.scheduler/queue: blue"}) +
      barePod("small", {.runFor = "5m", .arriveAt = "11m", .labels = "kai.scheduler/queue: blue"});
  const Simulated original(nodes + queues + jobs);
  ASSERT_EQ(original.times("evict", "wide").size(), 2);
  const Recorded recorded(nodes + queues + jobs);
  EXPECT_EQ(recorded.total()["gpuHours"].number(), 10.816667);
  EXPECT_EQ(recorded.total()["borrowedGpuHours"].number(), 7.05);

  const Simulated same = recorded.replayOn(nodes + queues);
  for (const char* job : {"wide", "owner", "small"})
    EXPECT_EQ(same.times("bind", job), original.times("bind", job)) << job;
  EXPECT_EQ(same.times("evict", "wide"), original.times("evict", "wide"));
  EXPECT_EQ(recorded.replayOn(nodes + gpuNode("n3", 8) + queues).times("bind", "owner"), (Times{600, 600}));
  EXPECT_EQ(recorded.replayOn(nodes + kaiQueue("red", 2, 2) + kaiQueue("blue", 6, -1)).count("Pending", "wide"), 4);
  EXPECT_HAS(runMuster({"simulate", "-f", recorded.path(), "-f", "-"}, nodes).errors, "lacks the queue blue, red");
}

TEST(Replay, QueuedJobsWaitForTheirClusterQueue) {
  const auto cluster = [](int cpus) {
    return gpuNode("n1", 1) + flavorAndClassesText() + clusterQueueText("team", cpus);
  };
  const auto job = [](const std::string& name, const std::string& arrival) {
    return QueuedJobText{.name = name,
                         .pods = 2,
                         .annotations = "muster.dev/arrive-at: " + arrival,
                         .podAnnotations = "muster.dev/run-for: 1m"}
        .text();
  };
  const Recorded recorded(cluster(2) + job("first", "1s") + job("second", "11s"));
  EXPECT_HAS(readFile(recorded.path()), R"("name":"second","queue":"team","dialect":"kueue","flavor":"any")");
  EXPECT_EQ(recorded.replayOn(cluster(2)).times("bind", "second"), (Times{60, 60}));
  EXPECT_EQ(recorded.replayOn(cluster(4)).times("bind", "second"), (Times{10, 10}));
}

TEST(Replay, TpusAndClaimedGpusCountInTheSummaryAndInUsage) {
  const std::string cluster = R"(---
{apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {cpu: 8, google.com/tpu: 8}}}
---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu.nvidia.com}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: n1}
spec: {driver: gpu.nvidia.com, nodeName: n1, pool: {name: n1, resourceSliceCount: 1}, devices: [{name: a}, {name: b}, {name: c}, {name: d}]}
)";
  const std::string pods = R"(---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: three}
spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com, count: 3}}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: tpu, annotations: {muster.dev/run-for: 2h}}
spec: {containers: [{name: c, resources: {limits: {google.com/tpu: 4}}}]}
)" + barePod("claimant",
             {.gpus = 0, .runFor = "1h", .podSpec = "resourceClaims: [{name: g, resourceClaimName: three}]"});
  const Value midway = Simulated(cluster + pods, {"--until", "30m"}).json["summary"];
  EXPECT_EQ(midway["gpuAllocation"].number(), 0.75);
  EXPECT_EQ(midway["tpuAllocation"].number(), 0.5);
  const Recorded recorded(cluster + pods);
  EXPECT_EQ(recorded.total()["gpuHours"].number(), 3);
  EXPECT_EQ(recorded.total()["tpuHours"].number(), 8);
  const Value replayed = recorded.replayOn(cluster).json["summary"];
  EXPECT_EQ(replayed["gpuUtilization"].number(), 0.375);
  EXPECT_EQ(replayed["tpuUtilization"].number(), 0.5);
}

}  // namespace
}  // namespace muster::test
