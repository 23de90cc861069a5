#include <gtest/gtest.h>

#include <map>

#include "base/files.h"
#include "base/strings.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "serve/stored_state.h"
#include "support/failures.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::Value;

// Every set tells the same story, which tests/released/README.md gives. These figures differ.
struct StoredSet {
  std::string name;
  // Empty where it is absent.
  std::string folder;
  double gpuSeconds = 0;
  double borrowedGpuSeconds = 0;
  std::string ranFor;
};

void PrintTo(const StoredSet& set, std::ostream* out) { *out << set.name; }  // NOLINT(readability-identifier-naming)

class Released : public testing::TestWithParam<StoredSet> {
 protected:
  void SetUp() override {
    if (GetParam().folder.empty()) GTEST_SKIP() << "needs ../shared/released";
  }

  static std::string file(const std::string& name) { return GetParam().folder + "/" + name; }

  static RunResult muster(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), musterBinary());
    RunResult result = runProgram(arguments);
    EXPECT_EQ(result.exitCode, 0) << result.errors;
    return result;
  }
};

TEST_P(Released, AttemptRecordsAreTotalledAndReplayed) {
  const RunResult totalled = muster({"usage", "-f", file("serve.log"), "-o", "json"});
  EXPECT_EQ(totalled.errors, "");
  const Value usage = manifest::parseJson(totalled.output);
  EXPECT_EQ(usage["total"]["attempts"].integer(), 11);
  ASSERT_EQ(usage["rows"].items().size(), 2);
  const Value& research = usage["rows"].items()[1];
  EXPECT_EQ(research["queue"].text(), "research");
  EXPECT_NEAR(research["gpuHours"].number() * 3600, GetParam().gpuSeconds, 0.01);
  EXPECT_NEAR(research["borrowedGpuHours"].number() * 3600, GetParam().borrowedGpuSeconds, 0.01);

  const Value summary = manifest::parseJson(muster({"simulate", "-f", file("serve.log"), "--nodes",
                                                    "4:cpu=64,memory=512Gi,nvidia.com/gpu=8", "-o", "summary"})
                                                .output);
  EXPECT_EQ(summary["bound"].integer(), 3 + 10);
  EXPECT_NEAR(summary["gpuUtilization"].number() * 32 * summary["makespanSeconds"].number(), GetParam().gpuSeconds, 1);
}

TEST_P(Released, ASnapshotKeepsItsPodsQueuesHistoryAndPause) {
  const RunResult simulated = muster({"simulate", "-f", file("snapshot.yaml"), "--until", "0s", "-o", "json"});
  EXPECT_TRUE(mentions(simulated.errors, "muster is paused"));
  EXPECT_FALSE(mentions(simulated.errors, "warning"));
  const Value simulation = manifest::parseJson(simulated.output);
  EXPECT_EQ(simulation["summary"]["nodes"].integer(), 4);
  std::map<std::string, int> pods;
  for (const Value& pod : simulation["pods"].items()) {
    ++pods[fmt::format("{} {}", pod["queue"].text(), pod["phase"].text())];
  }
  EXPECT_EQ(pods, (std::map<std::string, int>{{"product Running", 2}, {"research Pending", 3}}));

  const std::string explanation = muster({"explain", "jobset/pretrain", "-f", file("snapshot.yaml")}).output;
  EXPECT_TRUE(mentions(explanation, "insufficient unused quota for nvidia.com/gpu in flavor gpu, 8 more needed"));
  EXPECT_TRUE(mentions(explanation, GetParam().ranFor + "    Evicted   Preempted to accommodate workload"));

  const Value queues = manifest::parseJson(muster({"queues", "-f", file("snapshot.yaml"), "-o", "json"}).output);
  std::map<std::string, std::string> figures;
  for (const Value& queue : queues["queues"].items()) {
    const Value& gpus = queue["resources"]["nvidia.com/gpu"];
    figures[std::string(queue["name"].text())] =
        fmt::format("{} of {}, {} waiting", gpus["used"].number(), gpus["quota"].number(), gpus["pending"].number());
  }
  EXPECT_EQ(figures["lab"], "16 of 32, 24 waiting");
  EXPECT_EQ(figures["product"], "16 of 16, 0 waiting");
  EXPECT_EQ(figures["research"], "0 of 16, 24 waiting");
}

// Later releases may add members.
void expectToHold(const Value& read, const Value& stored, const std::string& path) {
  if (stored.isObject()) {
    for (const auto& [key, value] : stored.members()) expectToHold(read[key], value, fmt::format("{}.{}", path, key));
  } else if (stored.isArray()) {
    ASSERT_EQ(read.items().size(), stored.items().size()) << path;
    for (size_t at = 0; at < stored.items().size(); ++at) expectToHold(read.items()[at], stored.items()[at], path);
  } else {
    EXPECT_EQ(manifest::toJson(read), manifest::toJson(stored)) << path;
  }
}

TEST_P(Released, ABenchResultIsReadWholeAndServesAsABaseline) {
  const ScratchFolder scratch;
  const std::string page = scratch.path() + "/page.html";
  const RunResult report = muster({"bench", "report", file("bench"), "--html", page, "-o", "json"});
  const Value stored = manifest::parseJson(readFile(file("bench/result.json")));
  ASSERT_EQ(stored["podsScheduled"].integer(), 10);
  const Value read = manifest::parseJson(report.output);
  expectToHold(read.items()[0], stored, "result");
  EXPECT_TRUE(mentions(readFile(page), "jobs-small"));

  Value slower = stored;
  slower.at("run") = "later";
  slower.at("podsPerSecond") = 1.0;
  scratch.write("later/result.json", manifest::toJson(slower));
  const RunResult compared = runProgram(
      {musterBinary(), "bench", "report", scratch.path() + "/later", "--html", page, "--baseline", file("bench")});
  EXPECT_EQ(compared.exitCode, 1);
  EXPECT_TRUE(mentions(compared.errors, "Regression"));
}

TEST_P(Released, ServeObeysTheStoredPause) {
  LiveCluster cluster(
      {.scheduler = local::Scheduler::None, .fleet = {.nodeCount = 1, .gpus = 8}, .controllerManager = false});
  const Value stored = manifest::parseYaml(readFile(file("configmaps.yaml")));
  for (Value map : stored["items"].items()) {
    for (const char* field : {"uid", "resourceVersion"}) map.at("metadata").erase(field);
    cluster.client().create(map);
  }
  const auto addPod = [&](const char* name, const char* more) {
    cluster.apply(fmt::format(R"({{apiVersion: v1, kind: Pod, metadata: {{name: {}}}, spec: {{{},
      containers: [{{name: c, image: i, resources: {{limits: {{nvidia.com/gpu: 8}}}}}}]}}}})",
                              name, more));
  };
  const auto isBound = [&](const char* name) { return !cluster.pod(name)["spec"]["nodeName"].isNull(); };
  cluster.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}");

  const std::optional<control::Options> options = serve::settingsIn(serve::readStoredState(cluster.client()));
  ASSERT_TRUE(options.has_value());
  EXPECT_EQ(options->settings.usageHalfLife, kHour);
  EXPECT_EQ(joined(options->schedulerNames, " "), "muster default-scheduler kai-scheduler volcano");
  EXPECT_TRUE(mentions(cluster.muster({"simulate", "--from-cluster", "--until", "1s"}).errors, "muster is paused"));

  addPod("low", "schedulerName: muster");
  cluster.processes().startScheduler(local::Scheduler::Muster);
  ASSERT_TRUE(cluster.eventually([&] { return isBound("low"); }));
  addPod("urgent", "schedulerName: muster, priorityClassName: high");
  EXPECT_TRUE(cluster.eventually(
      [&] { return manifest::toJson(cluster.pod("urgent")["status"]).contains("evictions are paused"); }));
  EXPECT_TRUE(isBound("low"));
  EXPECT_TRUE(cluster.pod("low")["metadata"]["deletionTimestamp"].isNull());

  // Nothing but the pause stood in the way.
  EXPECT_EQ(cluster.muster({"resume", "--wait", "30s"}).exitCode, 0);
  EXPECT_TRUE(cluster.eventually([&] { return isBound("urgent"); }));
}

INSTANTIATE_TEST_SUITE_P(Stored, Released,
                         testing::Values(StoredSet{"v0_1_0", sourcePath("tests/released/0.1.0"), 198.016, 65.824, "8s"},
                                         StoredSet{"shared", sharedPath("released"), 145.8, 48.456, "6s"}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace muster::test
