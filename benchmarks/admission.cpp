// What admission costs: muster's, then Kueue's, each on a fresh cluster with the same backlog of suspended Jobs.
#include <unistd.h>

#include <set>

#include "base/error.h"
#include "base/signals.h"
#include "kube/watch.h"
#include "local/cluster.h"
#include "manifest/reader.h"
#include "manifest/yaml.h"

namespace muster {
namespace {

using manifest::Value;

constexpr size_t kTeams = 10;
constexpr Duration kAdmissionPatience = 10 * kMinute;

struct Setup {
  std::string muster;
  std::string kueueScript;
  size_t jobs = 0;
  std::vector<Value> kueueDefinitions;
};

struct AdmissionCost {
  double perSecond = 0;
  double cpuMillisecondsEach = 0;
  double peakMib = 0;
};

// There is quota and room for every Job, so nothing waits for another to end.
void createBacklog(kube::Client& client, size_t jobs) {
  const auto create = [&](const std::string& fields) {
    client.create(manifest::parseYaml(fmt::format("{{apiVersion: kueue.x-k8s.io/v1beta2, {}}}", fields)));
  };
  create("kind: ResourceFlavor, metadata: {name: gpu}");
  for (size_t team = 0; team < kTeams; ++team) {
    create(fmt::format(
        "kind: ClusterQueue, metadata: {{name: team-{0}}}, spec: {{cohortName: all, namespaceSelector: {{}}, "
        "resourceGroups: [{{"
        "coveredResources: [cpu, nvidia.com/gpu], flavors: [{{name: gpu, resources: [{{name: cpu, nominalQuota: {1}}},"
        " {{name: nvidia.com/gpu, nominalQuota: {1}}}]}}]}}]}}",
        team, jobs / kTeams + 1));
    create(fmt::format("kind: LocalQueue, metadata: {{name: team-{0}}}, spec: {{clusterQueue: team-{0}}}", team));
  }
  client.sendAll(jobs, [](size_t index) {
    return kube::Request::post(
        kube::resources::jobs().path("default"),
        manifest::parseYaml(
            fmt::format("{{metadata: {{name: job-{}, labels: {{kueue.x-k8s.io/queue-name: team-{}}}}}, spec: "
                        "{{suspend: true, template: {{spec: {{"
                        "schedulerName: muster, restartPolicy: Never, containers: [{{name: main, image: none,"
                        " resources: {{limits: {{cpu: 1, nvidia.com/gpu: 1}}}}}}]}}}}}}}}",
                        index, index % kTeams)));
  });
}

// No Job controller runs: pods would be the same work for both, and muster alone would go on to bind them.
AdmissionCost measureAdmission(const Setup& setup, bool isKueue) {
  std::string folder = "/tmp/muster-admission-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) fail("cannot make a folder in /tmp");
  local::Cluster cluster(folder, Process::Lifetime::EndsWithParent, setup.muster);
  cluster.start({.scheduler = local::Scheduler::None,
                 .fleet = {.nodeCount = static_cast<int>(setup.jobs / 8 + 1),
                           .gpus = 8,
                           .controller = fleet::ControllerKind::None},
                 .controllerManager = false,
                 .definitions = isKueue ? setup.kueueDefinitions : std::vector<Value>()});
  kube::EventLoop loop;
  kube::Client client(loop, kube::loadConfig(cluster.kubeconfig()), {.parallelism = 16});
  createBacklog(client, setup.jobs);

  std::set<std::string> admitted;
  const auto onChanged = [&](const Value& job) {
    if (!job["spec"]["suspend"].boolean()) admitted.emplace(job["metadata"]["name"].text());
  };
  const kube::Watch jobs(client, {.resource = kube::resources::jobs()}, {.onChanged = onChanged});
  // From the first Workload, so that making them all before admitting any is no way to look fast.
  Time start = kNever;
  auto workloads = std::make_unique<kube::Watch>(
      client, kube::WatchOptions{.resource = {"kueue.x-k8s.io/v1beta2", "Workload", "workloads"}},
      kube::WatchHandlers{.onChanged = [&](const Value& /*workload*/) { start = std::min(start, steadyClock()); }});
  loop.runUntil([&] { return jobs.synced() && workloads->synced(); });

  const Process process =
      isKueue ? cluster.startProcess("scheduler", {"env", "KUBECONFIG=" + cluster.kubeconfig(), setup.kueueScript,
                                                   folder + "/config/kueue", std::to_string(local::freePorts(1)[0])})
              : cluster.startScheduler(local::Scheduler::Muster);
  loop.runUntil([&] { return start < kNever; }, kMinute);
  workloads.reset();
  if (start == kNever || !loop.runUntil([&] { return admitted.size() == setup.jobs; }, kAdmissionPatience)) {
    fail("only {} Jobs were admitted:\n{}", admitted.size(), cluster.logTail("scheduler"));
  }
  const auto count = static_cast<double>(setup.jobs);
  const double seconds = toSeconds(steadyClock() - start);
  const ProcessUsage usage = process.usage().value();
  return {count / seconds, 1000 * usage.cpuSeconds / count, static_cast<double>(usage.peakMemoryBytes) / (1 << 20)};
}

int compareAdmission(const Setup& setup) {
  fmt::print("{} queued Jobs in {} ClusterQueues\n{:12}{:>18}{:>14}{:>12}\n", setup.jobs, kTeams, "WHO",
             "ADMISSIONS A S", "CPU MS EACH", "PEAK MIB");
  const auto run = [&](bool isKueue) {
    const AdmissionCost cost = measureAdmission(setup, isKueue);
    fmt::print("{:12}{:18.1f}{:14.2f}{:12.1f}\n", isKueue ? "kueue" : "muster", cost.perSecond,
               cost.cpuMillisecondsEach, cost.peakMib);
    fflush(stdout);
    return cost;
  };
  const AdmissionCost ours = run(false);
  if (findProgram("kueue").empty()) {
    fmt::print("SKIPPED the comparison: kueue is not on PATH\n");
    return 0;
  }
  const AdmissionCost theirs = run(true);
  const double rate = ours.perSecond / theirs.perSecond;
  const double cpu = ours.cpuMillisecondsEach / theirs.cpuMillisecondsEach;
  const double memory = ours.peakMib / theirs.peakMib;
  fmt::print(
      "muster has {:.2f} times Kueue's rate (the goal is 3), {:.3f} of its CPU (a fifth) and {:.3f} of its memory (a "
      "third)\n",
      rate, cpu, memory);
  return rate >= 3 && cpu <= 1.0 / 5 && memory <= 1.0 / 3 ? 0 : 1;
}

}  // namespace
}  // namespace muster

int main(int count, char** arguments) {
  try {
    if (count != 5) muster::fail("usage: admission_benchmark MUSTER RUN_KUEUE JOBS KUEUE_CRDS");
    muster::catchStopSignals();
    muster::Setup setup{arguments[1], arguments[2], std::max(std::stoul(arguments[3]), 1UL)};
    if (*arguments[4] != '\0') {
      muster::manifest::readObjects(arguments[4], [&](muster::manifest::Value definition, const std::string& /*file*/) {
        setup.kueueDefinitions.push_back(std::move(definition));
      });
    }
    return muster::compareAdmission(setup);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
