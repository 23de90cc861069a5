// These run the program as a user does.
#include "base/files.h"
#include "base/process.h"
#include "manifest/json.h"
#include "stage.h"
#include "support/paths.h"

namespace muster::test {
namespace {

using manifest::Value;
using Words = std::vector<std::string>;

RunResult runOn(const std::string& input, Words arguments) {
  arguments.insert(arguments.begin(), musterBinary());
  arguments.insert(arguments.end(), {"-f", "-"});
  return runProgram(arguments, {.input = input, .timeout = 2 * kMinute});
}

Value askAbout(const std::string& input, Words arguments) {
  arguments.insert(arguments.end(), {"-o", "json"});
  const RunResult result = runOn(input, arguments);
  EXPECT_EQ(result.exitCode, 0) << result.errors;
  return manifest::parseJson(result.output);
}

// -1 if there is none.
double firstBind(const Value& run, const std::string& job) {
  for (const Value& event : run["events"].items()) {
    if (event["type"].text() == "bind" && event["pod"].text().starts_with(job)) return event["t"].number();
  }
  return -1;
}

// "wide" has quota and fits on no node.
std::string scatteredRoom() {
  const std::string threeCpus = "initContainers: [{name: load, resources: {requests: {cpu: 3}}}]";
  return flavorAndClassesText() + clusterQueueText("team", 4) +
         QueuedJobText{.name = "wide", .podSpec = threeCpus}.text() +
         QueuedJobText{.name = "slim", .pods = 2, .annotations = "muster.dev/arrive-at: 1m"}.text();
}

std::string exampleText() {
  return readFile(sourcePath("examples/admission/queues.yaml")) + "---\n" +
         readFile(sourcePath("examples/admission/jobs.yaml"));
}

constexpr auto kExampleNodes = "--nodes=4:cpu=64,memory=512Gi,nvidia.com/gpu=8";

TEST(Simulate, AJobThatFitsNowhereHoldsNoQuota) {
  const Value run = askAbout(scatteredRoom(), {"simulate", "--nodes=2:cpu=2"});
  EXPECT_EQ(firstBind(run, "slim"), 60);
  for (const Value& pod : run["pods"].items()) {
    if (pod["phase"].text() == "Pending") {
      EXPECT_HAS(std::string(pod["message"].text()), "cpu");
    }
  }
  EXPECT_EQ(run["summary"]["pending"].integer(), 1);
}

TEST(Simulate, OnQuotaAloneItHoldsQuotaUntilItTimesOut) {
  const Value run = askAbout(scatteredRoom(), {"simulate", "--nodes=2:cpu=2", "--admit-on=quota"});
  EXPECT_EQ(firstBind(run, "slim"), 1800);
}

TEST(Simulate, AJobWaitsWithoutQuotaForANodeThatReachesItsVolume) {
  const std::string storage = R"(---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, status: {phase: Bound},
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], claimRef: {namespace: default, name: data},
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [far]}]}]}}}}
---
{apiVersion: v1, kind: Node, metadata: {name: far, labels: {zone: far}, annotations: {muster.dev/arrive-at: 5m}},
  status: {allocatable: {cpu: 8, pods: 10}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: Bound},
  metadata: {name: data, annotations: {pv.kubernetes.io/bind-completed: 'yes'}},
  spec: {volumeName: disk, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}
)";
  const QueuedJobText reader{.name = "reader",
                             .podSpec = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"};
  const QueuedJobText other{.name = "other", .podAnnotations = "muster.dev/run-for: 1m"};
  const Value run =
      askAbout(flavorAndClassesText() + clusterQueueText("team", 1) + storage + reader.text() + other.text(),
               {"simulate", "--nodes=1:cpu=8"});
  EXPECT_EQ(firstBind(run, "other"), 0);
  EXPECT_EQ(firstBind(run, "reader"), 300);
}

TEST(Simulate, EndsThoughAJobKeepsTimingOut) {
  const Value run =
      askAbout(flavorAndClassesText() + clusterQueueText("team", 9) + QueuedJobText{.name = "a", .pods = 5}.text(),
               {"simulate", "--nodes=1:cpu=2", "--admit-on=quota"});
  EXPECT_EQ(run["summary"]["bound"].integer(), 0);
}

TEST(Simulate, ReadsTheConfigurationAndSaysWhatItIgnores) {
  const ScratchFolder folder;
  const std::string file = folder.path() + "/config.yaml";
  const Words arguments{"simulate", "--nodes=2:cpu=2", "--admit-on=quota", "--config", file, "-o", "json"};
  writeFile(file, configurationText("waitForPodsReady: {timeout: 5m}\nmultiKueue: {gcInterval: 1m}"));
  const RunResult result = runOn(scatteredRoom(), arguments);
  EXPECT_EQ(firstBind(manifest::parseJson(result.output), "slim"), 300);
  EXPECT_HAS(result.errors, "config.yaml:4: multiKueue");

  writeFile(file, configurationText("waitForPodsReady: {timeout: soon}"));
  const RunResult refused = runOn(scatteredRoom(), arguments);
  EXPECT_EQ(refused.exitCode, 2);
  EXPECT_HAS(refused.errors, "config.yaml:3:");
}

TEST(Simulate, TheExampleTakesALoanBack) {
  const Value run = askAbout(exampleText(), {"simulate", kExampleNodes});
  EXPECT_EQ(firstBind(run, "pretrain"), 0);
  EXPECT_EQ(firstBind(run, "finetune"), 630);
  EXPECT_EQ(run["summary"]["evictions"].integer(), 3);
}

TEST(Explain, AQueuedJobHasAReasonAPlaceAndAForecast) {
  const std::string late = QueuedJobText{.name = "late", .queue = "nowhere"}.text();
  const Value answer = askAbout(exampleText() + late, {"explain", "job/pretrain", kExampleNodes, "--until=15m"});
  EXPECT_EQ(answer["state"].text(), "Waiting");
  EXPECT_EQ(answer["queue"].text(), "research");
  EXPECT_EQ(answer["waitingPods"].integer(), 3);
  EXPECT_HAS(std::string(answer["message"].text()), "nvidia.com/gpu");
  // finetune was admitted at 10m30s, may run for an hour, and gets 30 s to stop.
  EXPECT_EQ(answer["expectedStartSeconds"].number(), 630 + 3600 + 30 - 900);

  const std::string workload = "wl/" + std::string(answer["workload"].text());
  EXPECT_EQ(askAbout(exampleText() + late, {"explain", workload, kExampleNodes, "--until=15m"})["message"].text(),
            answer["message"].text());
  EXPECT_HAS(runOn(exampleText() + late, {"explain", "job/late", kExampleNodes}).output,
             "LocalQueue nowhere doesn't exist");
  const Value behind =
      askAbout(flavorAndClassesText() + clusterQueueText("team", 1) + QueuedJobText{.name = "a"}.text() +
                   QueuedJobText{.name = "b"}.text() + QueuedJobText{.name = "c"}.text(),
               {"explain", "job/c", "--nodes=1:cpu=8"});
  EXPECT_EQ(manifest::toJson(behind["ahead"]), R"(["default/b"])");
}

TEST(Explain, QueuesShowsTheCohortAndItsBacklog) {
  const Value answer = askAbout(exampleText(), {"queues", kExampleNodes, "--until=15m"});
  std::string rows;
  for (const Value& queue : answer["queues"].items()) {
    const Value& gpus = queue["resources"]["nvidia.com/gpu"];
    if (gpus.isNull()) continue;
    rows += fmt::format("{}/{} {} {} {}; ", queue["parent"].text(), queue["name"].text(), gpus["quota"].number(),
                        gpus["used"].number(), gpus["pending"].number());
  }
  EXPECT_EQ(rows, "/lab 32 16 24; lab/product 16 16 0; lab/research 16 0 24; ");
}

}  // namespace
}  // namespace muster::test
