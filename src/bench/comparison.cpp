#include "bench/comparison.h"

#include <filesystem>

#include "base/files.h"
#include "base/log.h"
#include "base/signals.h"
#include "bench/ceiling.h"
#include "bench/cluster_steps.h"
#include "bench/entrant.h"
#include "bench/execute.h"
#include "bench/figures.h"
#include "bench/run_folder.h"
#include "local/cluster.h"

namespace muster::bench {
namespace {

using manifest::Value;

local::ClusterOptions clusterFor(const Workload& workload, const Entrant& entrant) {
  const Scenario& scenario = workload.scenario();
  local::ClusterOptions options{.scheduler = local::Scheduler::None, .installCrds = scenario.podGroup != "none"};
  options.definitions = entrant.definitions();
  options.fleet.nodeCount = scenario.nodeCount;
  options.fleet.cpu = scenario.nodeCpu;
  options.fleet.memory = scenario.nodeMemory;
  options.fleet.pods = scenario.nodePods;
  // Telescope's slices list 8 GPUs, whatever its nodes have.
  options.fleet.gpus = scenario.draEnabled && scenario.nodeGpu == 0 ? 8 : scenario.nodeGpu;
  options.fleet.resourceSlices = scenario.draEnabled;
  // Nothing need run bare pods that only have to be bound, which leaves the API server to the scheduler.
  if (!workload.usesJobs() && workload.goal() == Goal::Scheduled && !scenario.draEnabled) {
    options.fleet.controller = fleet::ControllerKind::None;
    options.controllerManager = false;
  }
  return options;
}

// A scheduler is ready once it has bound a pod.
void warmUp(kube::Client& client, const local::Cluster& cluster, const Scenario& scenario) {
  const Workload single({.workloadType = "pod", .jobCount = 1, .podGroup = scenario.podGroup, .queue = scenario.queue});
  // The pod comes after its PodGroup.
  std::string path;
  for (const Value& object : single.objectsOf(0, "warm-up", "default")) path = client.pathOf(client.create(object));
  const Time deadline = steadyClock() + 2 * kMinute;
  while (client.get(path)["spec"]["nodeName"].text().empty()) {
    if (steadyClock() > deadline || !cluster.process("scheduler")) {
      fail("the scheduler did not bind a first pod:\n{}", cluster.logTail("scheduler"));
    }
    client.loop().runFor(100);
  }
  client.remove(path, Value::object({{"gracePeriodSeconds", 0}}));
}

Result runOnFreshCluster(const Workload& workload, Entrant& entrant, const RunFolder& folder) {
  ExecuteOptions options{.run = newRunId(), .expectEvents = entrant.name() != kCeiling};
  local::Cluster cluster(std::filesystem::temp_directory_path() / ("muster-bench-" + options.run));
  cluster.start(clusterFor(workload, entrant));
  for (const char* name : {"etcd", "kube-apiserver"}) {
    if (const auto process = cluster.process(name)) options.controlPlane.push_back(*process);
  }
  const kube::Config config = kube::loadConfig(cluster.kubeconfig());
  {
    kube::EventLoop loop;
    kube::Client client(loop, config);
    validateCluster(client, workload, false, 5 * kMinute);
    createQueues(client, workload.scenario());
    if (workload.scenario().backlog) {
      options.startScheduler = [&] { return entrant.start(cluster); };
    } else {
      options.scheduler = entrant.start(cluster);
      warmUp(client, cluster, workload.scenario());
    }
  }
  folder.configure(workload.scenario());
  folder.beginRun(options.run);
  Result result = execute(config, workload, options);
  if (result.partial.empty() && !stopRequested()) result.decisionSeconds = entrant.decisionSeconds(cluster);
  for (const std::string& name : cluster.processNames()) {
    if (name != "scheduler" && !name.starts_with(entrant.name() + "-")) continue;
    writeFile(fmt::format("{}/{}.log", folder.path(), name), cluster.logTail(name, 1000));
  }
  return result;
}

}  // namespace

std::vector<Result> compareSchedulers(const Scenario& scenario, const ComparisonOptions& options,
                                      const std::string& folder) {
  std::vector<Entrant> entrants(options.schedulers.begin(), options.schedulers.end());
  claimResultsFolder(folder);
  const std::string batch = newRunId();
  const size_t count = options.schedulers.size();
  std::vector<Result> results;
  for (size_t turn = 0; turn < count * options.repeats && !stopRequested(); ++turn) {
    // Each round starts with another scheduler, so that a machine's drift favours none.
    const size_t round = turn / count;
    Entrant& entrant = entrants[(turn + round) % count];
    const std::string& scheduler = entrant.name();
    const Workload workload(entrant.adapt(scenario));
    log::info("round {} of {}: {} on a fresh cluster of {} nodes", round + 1, options.repeats, scheduler,
              scenario.nodeCount);
    const RunFolder runFolder(fmt::format("{}/{}-{}", folder, scheduler, round + 1));
    try {
      results.push_back(runOnFreshCluster(workload, entrant, runFolder));
    } catch (const Interrupted&) {
      break;
    }
    Result& result = results.back();
    result.batch = batch;
    result.round = static_cast<int>(round + 1);
    result.scheduler = scheduler;
    runFolder.save(result);
    RecordOptions records = options.records;
    records.testType += "-" + scheduler;
    writeFile(runFolder.path() + "/records.jsonl",
              collectRecords(runFolder.path(), workload.scenario(), records, wallClock()));
    log::info("{}: {}, {} pods a second", scheduler, result.status(),
              formatFigure(result.podsPerSecond.value_or(0), ""));
  }
  return results;
}

}  // namespace muster::bench
