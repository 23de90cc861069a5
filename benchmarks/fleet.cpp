// What a fleet's controller costs: muster's, then KWOK, each on a fresh cluster with the same nodes and pods.
#include <unistd.h>

#include <set>

#include "base/signals.h"
#include "kube/watch.h"
#include "local/cluster.h"
#include "manifest/yaml.h"

namespace muster {
namespace {

using manifest::Value;

constexpr Duration kIdle = 30 * kSecond;
constexpr Duration kPatience = 10 * kMinute;

// Every other pod belongs to a Job, and so finishes. The rest run until they are deleted.
Value podNumber(size_t index, int nodes) {
  Value pod = manifest::parseYaml(
      fmt::format("{{metadata: {{name: pod-{}}}, spec: {{nodeName: kwok-node-{}, restartPolicy: Never,"
                  " containers: [{{name: main, image: none, resources: {{requests: {{cpu: 1, memory: 1Gi}}}}}}]}}}}",
                  index, index / 2 % nodes));
  if (index % 2 == 0) return pod;
  const Value job = Value::object({{"apiVersion", "batch/v1"}, {"kind", "Job"}, {"name", "job"}, {"uid", "job"}});
  pod.at("metadata").at("ownerReferences").push(job);
  return pod;
}

ProcessUsage measure(const std::string& muster, fleet::ControllerKind kind, int nodes, size_t pods) {
  std::string folder = "/tmp/muster-fleet-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) fail("cannot make a folder in /tmp");
  local::Cluster cluster(folder, Process::Lifetime::EndsWithParent, muster);
  cluster.start({.scheduler = local::Scheduler::None,
                 .fleet = {.nodeCount = nodes, .gpus = 8, .controller = kind, .settings = {.leaseSeconds = 40}},
                 .controllerManager = false,
                 .installCrds = false});
  kube::EventLoop loop;
  kube::Client client(loop, kube::loadConfig(cluster.kubeconfig()), {.parallelism = 16});
  std::set<std::string> settled;
  const auto onChanged = [&](const Value& pod) {
    const bool finishes = !pod["metadata"]["ownerReferences"].isNull();
    if (pod["status"]["phase"] == (finishes ? "Succeeded" : "Running")) settled.emplace(pod["metadata"]["name"].text());
  };
  const auto onDeleted = [&](const Value& pod) { settled.erase(std::string(pod["metadata"]["name"].text())); };
  const kube::Watch watch(client, {.resource = kube::resources::pods()},
                          {.onChanged = onChanged, .onDeleted = onDeleted});
  const auto sendForEachPod = [&](const std::function<kube::Request(size_t)>& make) {
    client.sendAll(pods, [&](size_t index) {
      kube::Request request = make(index);
      request.discardReply = true;
      return request;
    });
  };

  const kube::Resource resource = kube::resources::pods();
  sendForEachPod([&](size_t index) { return kube::Request::post(resource.path("default"), podNumber(index, nodes)); });
  if (!loop.runUntil([&] { return settled.size() == pods; }, kPatience)) fail("only {} pods started", settled.size());
  loop.runFor(kIdle);
  sendForEachPod(
      [&](size_t index) { return kube::Request::remove(resource.path("default", fmt::format("pod-{}", index))); });
  if (!loop.runUntil([&] { return settled.empty(); }, kPatience)) fail("{} pods did not go", settled.size());

  const auto controller = cluster.process("fleet-kwok-0");
  if (!controller) fail("the controller stopped:\n{}", cluster.logTail("fleet-kwok-0"));
  return controller->usage().value();
}

int compareControllers(const std::string& muster, int nodes, size_t pods) {
  fmt::print("{} nodes; {} pods start, half finish, {} pass, and all are deleted\n", nodes, pods,
             formatDuration(kIdle));
  fmt::print("{:12}{:>14}{:>14}{:>16}\n", "CONTROLLER", "CPU SECONDS", "PEAK MIB", "WALL SECONDS");
  const auto run = [&](fleet::ControllerKind kind) {
    const Time start = steadyClock();
    const ProcessUsage usage = measure(muster, kind, nodes, pods);
    fmt::print("{:12}{:14.2f}{:14.1f}{:16.0f}\n", fleet::nameOf(kind), usage.cpuSeconds,
               static_cast<double>(usage.peakMemoryBytes) / (1 << 20), toSeconds(steadyClock() - start));
    fflush(stdout);
    return usage;
  };
  const ProcessUsage ours = run(fleet::ControllerKind::Muster);
  if (findProgram("kwok").empty()) {
    fmt::print("SKIPPED the comparison: kwok is not on PATH\n");
    return 0;
  }
  const ProcessUsage theirs = run(fleet::ControllerKind::Kwok);
  const double cpu = ours.cpuSeconds / theirs.cpuSeconds;
  const double memory = static_cast<double>(ours.peakMemoryBytes) / static_cast<double>(theirs.peakMemoryBytes);
  fmt::print("muster takes {:.3f} of KWOK's CPU (the goal is a third) and {:.3f} of its memory (a fifth)\n", cpu,
             memory);
  return cpu <= 1.0 / 3 && memory <= 1.0 / 5 ? 0 : 1;
}

}  // namespace
}  // namespace muster

int main(int count, char** arguments) {
  try {
    if (count != 4) muster::fail("usage: fleet_benchmark MUSTER NODES PODS");
    muster::catchStopSignals();
    return muster::compareControllers(arguments[1], std::max(std::stoi(arguments[2]), 1), std::stoul(arguments[3]));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
