#include <gtest/gtest.h>

#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "bench/run_folder.h"
#include "bench/workload.h"
#include "support/live_cluster.h"

namespace muster::bench {
namespace {

using Words = std::vector<std::string>;

// Line 11 takes a mistake that only the API server can find.
constexpr std::string_view kLiveTemplate = R"(apiVersion: batch/v1
kind: Job
metadata: {{name: "{{{{.Name}}}}"}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: work
          image: pause
          {}
)";

size_t countOfRuns(test::LiveCluster& cluster, const kube::Resource& resource) {
  return cluster.client().list(kube::withQuery(resource.path(), "labelSelector", kRunLabel)).size();
}

// Its jobs never finish.
Process startStuckRun(test::LiveCluster& cluster, const std::string& phase, const std::string& folder) {
  const size_t before = countOfRuns(cluster, kube::resources::pods());
  const Words scenario = {"--node-count=4", "--job-count=3", "--namespaces=1", "--scheduler-name=nobody"};
  Words command = {test::musterBinary(), "bench", phase, "--dir", folder, "--kubeconfig", cluster.kubeconfig()};
  Words configure = {"bench", "configure", "--dir", folder};
  Words& withScenario = phase == "run" ? command : configure;
  withScenario.insert(withScenario.end(), scenario.begin(), scenario.end());
  if (phase != "run") cluster.muster(configure);
  Process process = Process::start(command, folder + ".log", Process::Lifetime::EndsWithParent);
  EXPECT_TRUE(cluster.eventually([&] { return countOfRuns(cluster, kube::resources::pods()) == before + 3; }));
  return process;
}

TEST(LiveBench, PhasesMeasureGangsAndCleanUpOnlyTheirOwn) {
  test::LiveCluster cluster({.fleet = {.nodeCount = 4, .gpus = 8}});
  const test::ScratchFolder scratch;
  const std::string folder = scratch.path() + "/run";
  const auto phase = [&](const std::string& name, Words flags = {}) {
    flags.insert(flags.begin(), {"bench", name, "--dir", folder});
    return cluster.muster(flags);
  };

  for (const char* mistake : {"imagePullPolicy: Sometimes", "comand: [sh]"}) {
    const std::string file = scratch.write("job.yaml", fmt::format(kLiveTemplate, mistake));
    const RunResult refused = phase("run", {"--job-template-path", file});
    EXPECT_EQ(refused.exitCode, 2);
    EXPECT_TRUE(refused.errors.contains("job.yaml:11: ")) << refused.errors;
  }
  EXPECT_TRUE(phase("run", {"--node-count=5", "--node-timeout=0s"}).errors.contains("4 nodes are ready"));
  EXPECT_EQ(phase("run", {"--node-count=4", "--dry-run"}).exitCode, 0);
  EXPECT_EQ(countOfRuns(cluster, kube::resources::namespaces()), 0U);

  // Two gangs fit at once, and each runs for a second.
  ASSERT_EQ(phase("configure", {"-f", "gangs", "--node-count=4", "--job-count=4", "--gang-size=2", "--run-for=1s",
                                "--job-throughput=0", "--namespaces=2", "--operation-timeout=1m"})
                .exitCode,
            0);
  EXPECT_EQ(phase("validate").exitCode, 0);
  const std::string scheduler = std::to_string(cluster.processes().process("scheduler")->pid());
  const RunResult executed = phase("execute", {"--scheduler-pid", scheduler});
  ASSERT_EQ(executed.exitCode, 0) << executed.output << executed.errors;
  const Result result = loadResults({folder}).at(0);
  EXPECT_EQ(result.jobs, (JobCounts{.planned = 4, .done = 4}));
  EXPECT_EQ(result.podsWithEvent, 8);
  EXPECT_GT(result.peakMemoryMib, 1);
  EXPECT_EQ(result.latency("create_to_whole")->finished, 4);
  EXPECT_EQ(result.latency("start_to_complete")->finished, 4);
  EXPECT_TRUE(phase("collect").output.contains(R"("status":"success","group":"GangLatency")"));

  cluster.apply(fmt::format(R"(
{{apiVersion: v1, kind: Namespace, metadata: {{name: bench-other-1, labels: {{{0}: other}}}}}}
---
{{apiVersion: v1, kind: Namespace, metadata: {{name: copied-labels, labels: {{{0}: "{1}"}}}}}}
)",
                            kRunLabel, result.run));
  EXPECT_EQ(phase("cleanup", {"--dry-run"}).exitCode, 0);
  EXPECT_EQ(countOfRuns(cluster, kube::resources::jobs()), 4U);
  EXPECT_EQ(phase("cleanup").exitCode, 0);
  EXPECT_EQ(countOfRuns(cluster, kube::resources::jobs()) + countOfRuns(cluster, kube::resources::pods()), 0U);
  for (const char* kept : {"bench-other-1", "copied-labels"}) {
    EXPECT_EQ(cluster.client().get(kube::resources::namespaces().path({}, kept))["status"]["phase"].text(), "Active");
  }
  EXPECT_EQ(countOfRuns(cluster, kube::resources::namespaces()), 2U);
  EXPECT_EQ(cluster.client().list(kube::resources::nodes().path()).size(), 4U);

  cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: real}}");
  EXPECT_TRUE(phase("validate").errors.contains("--allow-real-cluster"));
  EXPECT_EQ(phase("validate", {"--allow-real-cluster"}).exitCode, 0);
}

TEST(LiveBench, AnInterruptATimeoutAndALostServerLeavePartialResults) {
  test::LiveCluster cluster({.scheduler = local::Scheduler::None, .fleet = {.nodeCount = 4}, .installCrds = false});
  const test::ScratchFolder scratch;
  const auto expectPartial = [&](const std::string& name, std::string_view reason) {
    const std::string folder = scratch.path() + name;
    const Result result = loadResults({folder}).at(0);
    EXPECT_TRUE(result.partial.contains(reason)) << result.partial;
    EXPECT_EQ(result.jobs, (JobCounts{.planned = 3, .unfinished = 3}));
    EXPECT_EQ(result.latency("create_to_schedule")->unfinished, 3);
    EXPECT_TRUE(readFile(folder + "/junit.xml").contains("partial results"));
  };

  const Process interrupted = startStuckRun(cluster, "run", scratch.path() + "/interrupted");
  interrupted.signal(SIGINT);
  EXPECT_EQ(interrupted.wait(kMinute), 1);
  expectPartial("/interrupted", "interrupted");
  EXPECT_EQ(countOfRuns(cluster, kube::resources::namespaces()), 0U);

  const std::string late = scratch.path() + "/late";
  cluster.muster({"bench", "configure", "-d", late, "--node-count=4", "--workload-type=pod", "--job-count=3",
                  "--operation-timeout=2s"});
  EXPECT_EQ(cluster.muster({"bench", "execute", "-d", late}).exitCode, 1);
  expectPartial("/late", "timed out after 2s");

  const Process orphaned = startStuckRun(cluster, "execute", scratch.path() + "/lost");
  cluster.processes().stopProcess("kube-apiserver", 0);
  EXPECT_EQ(orphaned.wait(kMinute), 1);
  expectPartial("/lost", "the API server was lost");
}

TEST(LiveBench, ComparesSchedulersAndTheCeilingOnABacklog) {
  const test::ScratchFolder scratch;
  const RunResult run =
      runProgram({test::musterBinary(), "bench", "run", "-f", "backlog", "--node-count=10", "--job-count=100",
                  "--pod-group=volcano", "--queue=team", "--compare=muster,kube-scheduler", "--repeats=1",
                  "--operation-timeout=5m", "--dir", scratch.path()});
  ASSERT_EQ(run.exitCode, 0) << run.output << run.errors;
  EXPECT_TRUE(run.output.contains("muster / kube-scheduler")) << run.output;
  Words schedulers;
  for (const Result& result : loadResults({scratch.path()})) {
    schedulers.push_back(result.scheduler);
    EXPECT_EQ(result.podsScheduled, 100);
    EXPECT_EQ(result.podsWithEvent, result.scheduler == "ceiling" ? std::nullopt : std::optional(100.0));
    EXPECT_GT(result.peakMemoryMib, 1);
    EXPECT_EQ(result.decisionSeconds.has_value(), result.scheduler != "ceiling") << run.errors;
    EXPECT_TRUE(result.controlPlaneCpuSeconds.has_value());
  }
  EXPECT_EQ(schedulers, (Words{"muster", "kube-scheduler", "ceiling"}));
  EXPECT_TRUE(readFile(scratch.path() + "/dashboard.html").contains("100 pods"));
}

}  // namespace
}  // namespace muster::bench
