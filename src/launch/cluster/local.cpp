#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/strings.h"
#include "base/text.h"
#include "launch/cloud/names.h"
#include "launch/cluster/cluster.h"
#include "launch/cluster/software.h"
#include "local/fleet_host.h"
#include "local/startup.h"

namespace muster::launch {
namespace {

using manifest::Value;

constexpr std::string_view kMachineLabel = "node.kubernetes.io/instance-type";

fleet::NodePool fakePool(std::string_view name, const std::string& machine, int nodes, int cpus) {
  return {.name = std::string(name),
          .nodeCount = nodes,
          .cpu = std::to_string(cpus),
          .memory = fmt::format("{}Gi", 4 * cpus),
          .labels = {fmt::format("{}={}", kNodePoolLabel, name), fmt::format("{}={}", kMachineLabel, machine)}};
}

fleet::NodePool fakeDevicePool(const ClusterSpec& spec, int index) {
  const Device& device = spec.device;
  const bool cpu = device.kind == DeviceKind::Cpu;
  fleet::NodePool pool =
      fakePool(nodePoolName(spec.name, index), device.machineType, spec.nodesPerPool(), cpu ? device.chipsPerVm : 192);
  for (const Value& labels : {device.nodeLabels(), capacityLabels(spec.capacity, spec.reservation)}) {
    for (const auto& [key, value] : labels.members()) pool.labels.push_back(fmt::format("{}={}", key, value.text()));
  }
  if (!cpu) {
    pool.resources = {fmt::format("{}={}", device.resourceName(), device.chipsPerVm)};
    pool.taints = {fmt::format("{}=present:NoSchedule", device.resourceName())};
  }
  if (hasGpuTopology(device, spec.capacity)) {
    for (const char* level : {"block", "subblock", "host"}) {
      pool.labels.push_back(fmt::format("cloud.google.com/gce-topology-{0}={0}-0", level));
    }
  }
  if (spec.flex() || spec.autoprovisioning) {
    pool.nodeCount = 0;
    pool.maxNodes = device.isTpu() ? device.vmsPerSlice : spec.flexMaxNodes();
    pool.whole = device.isTpu();
    pool.queued = spec.queuedProvisioning();
  }
  return pool;
}

local::ClusterOptions localOptionsOf(const ClusterSpec& spec, const LocalOptions& given) {
  // As on GKE, a pod that asks for an accelerator tolerates the taint of its nodes.
  local::ClusterOptions options{.apiServerArguments = {"--enable-admission-plugins=ExtendedResourceToleration"}};
  options.fleet.exec = given.exec;
  options.fleet.settings.jobRunFor = given.jobRunFor;
  std::vector<fleet::NodePool>& pools = options.fleet.pools;
  pools.push_back(fakePool("default-pool", spec.systemMachine, spec.systemNodes, 16));
  const int64_t slices = spec.chipQuota() / (int64_t{spec.device.vmsPerSlice} * spec.device.chipsPerVm);
  for (int index = 0; index < (spec.device.isTpu() ? slices : spec.pools()); ++index) {
    pools.push_back(fakeDevicePool(spec, index));
  }
  if (spec.pathways) {
    pools.push_back(fakePool(kPathwaysPool, spec.pathwaysMachine, 1, 64));
    pools.back().maxNodes = 20;
  }
  return options;
}

// The nodes that would go or change, or empty.
std::string fakeNodesAtStake(kube::Client& client, const std::vector<fleet::NodePool>& pools) {
  std::map<std::string, int> seen;
  int64_t lost = 0;
  client.forEach(kube::resources::nodes().path(), [&](const Value& node) {
    const Value& labels = node["metadata"]["labels"];
    const std::string name(labels[kNodePoolLabel].text());
    if (name.empty()) return;
    const auto pool = std::ranges::find(pools, name, &fleet::NodePool::name);
    const bool stays = pool != pools.end() && ++seen[name] <= std::max(pool->nodeCount, pool->maxNodes) &&
                       std::ranges::all_of(pool->labels, [&](std::string_view label) {
                         const size_t equals = label.find('=');
                         return labels[label.substr(0, equals)].text() == label.substr(equals + 1);
                       });
    lost += stays ? 0 : 1;
  });
  return lost == 0 ? "" : counted(lost, "fake node");
}

}  // namespace

std::string createLocalCluster(Session& session, const ClusterSpec& spec, const LocalOptions& given) {
  if (spec.kueue) refuse("a local cluster runs no containers, and so no Kueue: leave out --queue-controller");
  if (!spec.rayVersion.empty()) refuse("a local cluster runs no containers, and so no Ray: use `cluster create`");
  const local::ClusterOptions options = localOptionsOf(spec, given);
  local::Cluster cluster(localClusterFolder(spec.name), Process::Lifetime::Detached);
  session.dryRun() ? fleet::checkSpec(options.fleet) : local::checkOptions(cluster, options);
  Session inside(
      {.cluster = spec.name, .kubeconfig = cluster.kubeconfig(), .dryRun = session.dryRun(), .force = session.force()});

  std::string pools = joined(options.fleet.pools, ", ", [](const fleet::NodePool& pool) {
    return fmt::format("{} ({}{})", pool.name, pool.nodeCount,
                       pool.gainable() > 0 ? fmt::format(" to {}", pool.maxNodes) : "");
  });
  if (options.fleet.pools.size() > 4) pools = counted(std::ssize(options.fleet.pools), "pool");
  Plan plan(inside);
  const std::vector<std::string> processes = cluster.processNames();
  const auto runs = [&](const std::string& name) { return cluster.process(name).has_value(); };
  if (!runs("etcd") || !runs("kube-apiserver") || !runs("scheduler")) {
    plan.add({.title = "Start a control plane and muster, with fake nodes: " + pools,
              .action =
                  [&] {
                    cluster.stop();
                    cluster.start(options);
                  },
              .destroys = std::ranges::any_of(processes, runs) ? "what is left of local cluster " + spec.name : ""});
  } else {
    plan.add({.title = "Make the fake nodes match: " + pools,
              .action =
                  [&] {
                    local::FleetHost host(cluster);
                    fleet::createFleet(inside.client(), options.fleet, &host);
                  },
              .destroys = session.dryRun() ? "" : fakeNodesAtStake(inside.client(), options.fleet.pools)});
  }
  plan.add(queuesStep(spec));
  plan.carryOut();
  return cluster.kubeconfig();
}

void deleteLocalCluster(Session& session) {
  local::Cluster cluster(localClusterFolder(session.cluster()));
  if (!cluster.exists())
    fail("there is no local cluster {}. `muster cluster list --local` shows them", session.cluster());
  Plan plan(session);
  plan.add({.title = "Stop local cluster " + session.cluster() + " and remove its files",
            .action = [&] { cluster.stop(); },
            .equivalent = {"muster", "down", "--dir=" + cluster.folder()},
            .destroys = "local cluster " + session.cluster() + (session.isLocal() ? workloadsAtStake(session) : "")});
  plan.carryOut();
}

}  // namespace muster::launch
