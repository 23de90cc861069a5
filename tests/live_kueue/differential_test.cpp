// Kueue and `muster serve --admit-on=quota` must both take the decisions of decisions.yaml. To write that file anew
// from Kueue's: MUSTER_RECORD=1 ./dev test -R Differential.Kueue
// MUSTER_SCENARIOS names another folder with those two files.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "dialect/core/fields.h"
#include "kube/watch.h"
#include "live_kueue/scenario.h"
#include "manifest/yaml.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::Value;

// Order goes by timestamps that count whole seconds.
constexpr Duration kStepGap = 1100;
// With no decisions to wait for. Kueue looks at its waiting workloads again only once a second.
constexpr Duration kRecordingQuiet = 6 * kSecond;

std::string scenarioFile(std::string_view name) {
  const char* other = std::getenv("MUSTER_SCENARIOS");
  return fmt::format("{}/{}", other != nullptr ? other : sourcePath("tests/live_kueue"), name);
}

// Plays every scenario of a suite side by side in one cluster.
class Comparison {
 public:
  Comparison(std::string suite, std::vector<Value> definitions)
      : suite_(std::move(suite)),
        cluster_(apiServerOnly({.definitions = std::move(definitions)})),
        watch_(cluster_.client(), {.resource = {"kueue.x-k8s.io/v1beta2", "Workload", "workloads"}},
               {.onChanged = [this](const Value& workload) { note(workload); }}) {
    const Value all = manifest::parseYaml(readFile(scenarioFile("scenarios.yaml")));
    for (const auto& [name, description] : all[suite_].members()) scenarios_.emplace_back(name, description);
    for (const Value& object : sharedQueueObjects()) cluster_.client().create(object);
    for (const QueueScenario& scenario : scenarios_) {
      for (const Value& object : scenario.objects()) cluster_.client().create(object);
    }
  }

  void startKueue() {
    cluster_.processes().startProcess(
        "kueue", {"env", "KUBECONFIG=" + cluster_.kubeconfig(), sourcePath("scripts/run-kueue"), scratch_.path(),
                  std::to_string(local::freePorts(1)[0]), settings()});
  }
  void startMuster() {
    const std::string config =
        scratch_.write("config.yaml", "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n" + settings());
    cluster_.processes().startScheduler(local::Scheduler::Muster, {"--admit-on=quota", "--config", config});
  }

  void play(bool record) {
    ASSERT_TRUE(cluster_.eventually([&] { return ready(); }, 2 * kMinute));
    Value recorded = manifest::parseYaml(readFile(scenarioFile("decisions.yaml")));
    Value& expected = recorded.at(suite_);
    if (record) expected = {};
    for (size_t step = 0; !scenarios_.empty(); ++step) {
      cluster_.client().sendAll(
          scenarios_.size(), [&](size_t i) { return scenarios_[i].request(step, workloads_[scenarios_[i].name()]); });
      lastChange_ = steadyClock();
      record ? recordStep(expected) : checkStep(expected, step);
      std::erase_if(scenarios_, [&](const QueueScenario& scenario) { return scenario.stepCount() == step + 1; });
    }
    if (record) writeFile(scenarioFile("decisions.yaml"), manifest::toYaml(recorded));
  }

 private:
  std::string settings() const {
    return suite_ == "fair" ? "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}"
                            : "";
  }

  void note(const Value& workload) {
    const Value& metadata = workload["metadata"];
    const std::string job(metadata["ownerReferences"].items()[0]["name"].text());
    workloads_[std::string(metadata["namespace"].text())][job] = workload;
    lastChange_ = steadyClock();
  }

  // Every queue is active, and the webhook suspends a Job.
  bool ready() {
    const auto isActive = [](const Value& queue) {
      return dialect::findCondition(queue["status"]["conditions"], "Active")["status"] == "True";
    };
    if (!std::ranges::all_of(cluster_.client().list("/apis/kueue.x-k8s.io/v1beta2/localqueues"), isActive)) {
      cluster_.loop().runFor(300);
      return false;
    }
    kube::Request trial = scenarios_[0].request(0, {});
    trial.path += "?dryRun=All";
    const kube::Response response = cluster_.client().call(trial);
    return response.ok() && response.value()["spec"]["suspend"].boolean();
  }

  std::string decisionsOf(const QueueScenario& scenario) { return scenario.decisions(workloads_[scenario.name()]); }
  bool quietFor(Duration duration) const { return steadyClock() - lastChange_ >= duration; }

  void recordStep(Value& expected) {
    ASSERT_TRUE(cluster_.eventually([&] { return quietFor(kRecordingQuiet); }, 2 * kMinute));
    for (const QueueScenario& scenario : scenarios_) expected.at(scenario.name()).push(decisionsOf(scenario));
  }

  // A scenario ends at its first difference.
  void checkStep(const Value& expected, size_t step) {
    const auto wanted = [&](const QueueScenario& scenario) {
      const auto steps = expected[scenario.name()].items();
      return step < steps.size() ? steps[step].text() : "nothing is recorded";
    };
    const auto agrees = [&](const QueueScenario& scenario) { return decisionsOf(scenario) == wanted(scenario); };
    const auto isOver = [&] { return quietFor(std::ranges::all_of(scenarios_, agrees) ? kStepGap : 15 * kSecond); };
    EXPECT_TRUE(cluster_.eventually(isOver, kMinute)) << "the Workloads never came to rest";
    std::erase_if(scenarios_, [&](const QueueScenario& scenario) {
      EXPECT_EQ(decisionsOf(scenario), wanted(scenario))
          << scenario.name() << ", step " << step + 1 << ": " << scenario.stepText(step);
      return !agrees(scenario);
    });
  }

  std::string suite_;
  ScratchFolder scratch_;
  LiveCluster cluster_;
  std::vector<QueueScenario> scenarios_;
  // By namespace, then Job.
  std::map<std::string, std::map<std::string, Value>> workloads_;
  Time lastChange_ = 0;
  kube::Watch watch_;
};

class Differential : public testing::TestWithParam<const char*> {};

TEST_P(Differential, KueueTakesTheRecordedDecisions) {
  if (findProgram("kueue").empty()) GTEST_SKIP() << "kueue is not on PATH";
  Comparison comparison(GetParam(), upstreamDefinitions());
  comparison.startKueue();
  comparison.play(std::getenv("MUSTER_RECORD") != nullptr);
}

TEST_P(Differential, MusterTakesTheSame) {
  Comparison comparison(GetParam(), {});
  comparison.startMuster();
  comparison.play(false);
}

INSTANTIATE_TEST_SUITE_P(Live, Differential, testing::Values("classic", "fair"),
                         [](const auto& suite) { return std::string(suite.param); });

}  // namespace
}  // namespace muster::test
