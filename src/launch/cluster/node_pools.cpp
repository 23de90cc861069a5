#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "launch/cluster/gke.h"

namespace muster::launch {
namespace {

using manifest::Value;

constexpr std::string_view kPlatformScope = "https://www.googleapis.com/auth/cloud-platform";

Arguments capacityArguments(const ClusterSpec& spec) {
  if (spec.capacity == Capacity::Spot) return {"--spot"};
  if (spec.capacity == Capacity::Reservation) {
    return {"--reservation-affinity=specific", "--reservation=" + spec.reservation};
  }
  if (!spec.flex()) return {};
  Arguments arguments{"--flex-start",           "--enable-autoscaling",
                      "--location-policy=ANY",  "--reservation-affinity=none",
                      "--no-enable-autorepair", fmt::format("--max-nodes={}", spec.flexMaxNodes())};
  if (spec.queuedProvisioning()) arguments.emplace_back("--enable-queued-provisioning");
  return arguments;
}

bool hasShape(const Value& placement, const Device& tpu) {
  const std::string_view topology = placement["tpuTopology"].text();
  const std::string_view policy = placement["policyName"].text();
  if (!topology.empty()) return topology == tpu.topology;
  return tpu.workloadPolicy ? policy.ends_with(workloadPolicyName(tpu)) : tpu.vmsPerSlice == 1 && policy.empty();
}

// Why the pool is not what the spec asks for, or empty.
std::string mismatchOf(const Value& pool, const ClusterSpec& spec) {
  const Value& config = pool["config"];
  if (pool["status"].text() == "ERROR") return "GKE failed to make it";
  if (config["machineType"].text() != spec.device.machineType) {
    return fmt::format("it has {} machines", config["machineType"].text());
  }
  if (spec.device.isTpu() && !hasShape(pool["placementPolicy"], spec.device)) return "its slice has another shape";
  const Value& affinity = config["reservationAffinity"];
  const bool reserved = affinity["consumeReservationType"].text() == "SPECIFIC_RESERVATION";
  const bool sameReservation = std::ranges::any_of(affinity["values"].items(), [&](const Value& name) {
    return ("/" + std::string(name.text())).ends_with("/" + spec.reservation);
  });
  if (config["spot"].boolean() != (spec.capacity == Capacity::Spot) || config["flexStart"].boolean() != spec.flex() ||
      (spec.capacity == Capacity::Reservation ? !reserved || !sameReservation : reserved)) {
    return "it has another kind of capacity";
  }
  if (pool["queuedProvisioning"]["enabled"].boolean() != spec.queuedProvisioning()) {
    return "queued provisioning differs";
  }
  return "";
}

class PoolPlanner {
 public:
  PoolPlanner(Session& session, const ClusterSpec& spec, const std::string& version, Plan& plan)
      : session_(session), spec_(spec), device_(spec.device), version_(version), plan_(plan) {}

  void plan(const Value& described, const std::vector<Value>& nodes) {
    std::vector<Step> deletions;
    std::set<std::string> kept;
    for (const Value& pool : described["nodePools"].items()) {
      const std::string name(pool["name"].text());
      const std::string reason = reasonToDelete(pool);
      if (reason.empty()) {
        kept.insert(name);
        planResize(pool, nodes);
        continue;
      }
      Arguments command = poolCommand("delete", name);
      command.emplace_back("--quiet");
      deletions.push_back({.title = "Delete node pool " + name,
                           .command = command,
                           .destroys = fmt::format("node pool {}: {}", name, reason)});
    }
    std::vector<Step> creations;
    for (int index = 0; index < spec_.pools(); ++index) {
      const std::string name = nodePoolName(spec_.name, index);
      if (!kept.contains(name)) creations.push_back({.title = "Create node pool " + name, .command = devicePool(name)});
    }
    if (!creations.empty() && device_.network == GpuNetwork::Tcpx) planNetworks();
    if (!creations.empty() && device_.workloadPolicy) planWorkloadPolicy(session_, device_, plan_);
    if (spec_.pathways && !kept.contains(std::string(kPathwaysPool))) {
      creations.push_back({.title = fmt::format("Create node pool {}", kPathwaysPool), .command = pathwaysPool()});
    }
    const auto together = [&](std::string_view verb, std::vector<Step>& steps) {
      std::string title = fmt::format("{} {}", verb, counted(std::ssize(steps), "node pool"));
      plan_.addTogether(std::move(title), std::move(steps));
    };
    together("Delete", deletions);
    together("Create", creations);
  }

 private:
  // -1 for a pool that is not one of `cluster create`'s.
  int indexOf(std::string_view name) const {
    const auto index =
        static_cast<int>(std::strtol(std::string(name.substr(name.rfind('-') + 1)).c_str(), nullptr, 10));
    return index >= 0 && name == nodePoolName(spec_.name, index) ? index : -1;
  }

  std::string reasonToDelete(const Value& pool) {
    const std::string_view name = pool["name"].text();
    if (name == kPathwaysPool && spec_.pathways && pool["status"].text() == "ERROR") return "GKE failed to make it";
    if (indexOf(name) < 0) return "";
    for (const Value& zone : pool["locations"].items()) {
      if (zone.text() == session_.zone()) continue;
      refuse("node pool {} is in {}, not {}. Give --zone {}, or another cluster's name", name, zone.text(),
             session_.zone(), zone.text());
    }
    if (indexOf(name) >= spec_.pools()) return fmt::format("the cluster is to have {}", counted(spec_.pools(), "pool"));
    return mismatchOf(pool, spec_);
  }

  void planResize(const Value& pool, const std::vector<Value>& nodes) {
    const std::string name(pool["name"].text());
    if (indexOf(name) < 0 || device_.isTpu() || spec_.flex() || pool["autoscaling"]["enabled"].boolean()) return;
    const int64_t present = std::ranges::count_if(
        nodes, [&](const Value& node) { return node["metadata"]["labels"][kNodePoolLabel].text() == name; });
    const int wanted = spec_.nodesPerPool();
    if (present == wanted || (present == 0 && pool["initialNodeCount"].integer() == wanted)) return;
    const int64_t surplus = (present > 0 ? present : pool["initialNodeCount"].integer()) - wanted;
    plan_.add({.title = fmt::format("Resize node pool {} to {}", name, counted(wanted, "node")),
               .command = session_.clusterCommand(
                   "resize", {"--node-pool=" + name, fmt::format("--num-nodes={}", wanted), "--quiet"}),
               .destroys = surplus > 0 ? fmt::format("{} of pool {}", counted(surplus, "node"), name) : ""});
  }

  Arguments poolCommand(const char* verb, std::string_view name) {
    return {"gcloud",
            "beta",
            "container",
            "node-pools",
            verb,
            std::string(name),
            "--cluster=" + spec_.name,
            "--project=" + session_.project(),
            "--location=" + session_.location()};
  }

  Arguments newPool(std::string_view name, const std::string& machine, int nodes) {
    Arguments command = poolCommand("create", name);
    appendTo(command,
             {"--node-locations=" + session_.zone(), "--machine-type=" + machine, fmt::format("--num-nodes={}", nodes),
              fmt::format("--scopes={}{}", device_.isGpu() ? "" : "storage-full,gke-default,", kPlatformScope)});
    if (device_.isTpu()) command.push_back("--node-version=" + version_);
    if (spec_.features.needsIdentity()) command.emplace_back("--workload-metadata=GKE_METADATA");
    return command;
  }

  Arguments pathwaysPool() {
    Arguments command = newPool(kPathwaysPool, spec_.pathwaysMachine, 1);
    appendTo(command, {"--enable-autoscaling", "--min-nodes=1", "--max-nodes=20"});
    return command;
  }

  Arguments devicePool(const std::string& name) {
    Arguments command = newPool(name, device_.machineType, spec_.flex() ? 0 : spec_.nodesPerPool());
    appendTo(command, {"--host-maintenance-interval=" + spec_.maintenanceInterval, "--enable-gvnic"});
    appendTo(command, capacityArguments(spec_));
    if (device_.workloadPolicy) command.push_back("--placement-policy=" + workloadPolicyName(device_));
    if (device_.isTpu() && device_.vmsPerSlice > 1) {
      if (!device_.workloadPolicy)
        appendTo(command, {"--placement-type=COMPACT", "--tpu-topology=" + device_.topology});
      command.emplace_back("--max-pods-per-node=15");
    }
    if (device_.isGpu()) {
      command.push_back(fmt::format("--accelerator=type={},count={},gpu-driver-version=latest", device_.accelerator,
                                    device_.chipsPerVm));
    }
    if (device_.network == GpuNetwork::Rdma) {
      appendTo(command,
               {"--accelerator-network-profile=auto", "--node-labels=cloud.google.com/gke-networking-dra-driver=true"});
    }
    for (int i = 1; device_.network == GpuNetwork::Tcpx && i <= kTcpxNetworks; ++i) {
      command.push_back(fmt::format("--additional-node-network=network={},subnetwork={}", tcpxNetworkName(session_, i),
                                    tcpxSubnetName(session_, i)));
    }
    appendTo(command, spec_.poolArguments);
    if (device_.isTpu()) appendTo(command, spec_.tpuPoolArguments);
    return command;
  }

  // Those of the four that `gcloud compute GROUP` does not list yet.
  void planMissing(std::string_view what, const Arguments& group, const std::function<Arguments(int)>& nameAndFlags) {
    const std::vector<std::string> present = listComputeNames(session_, group);
    std::vector<Step> steps;
    for (int i = 1; i <= kTcpxNetworks; ++i) {
      const Arguments rest = nameAndFlags(i);
      if (std::ranges::count(present, rest.front()) > 0) continue;
      Arguments command{"gcloud", "compute"};
      appendTo(command, group);
      command.emplace_back("create");
      appendTo(command, rest);
      command.push_back("--project=" + session_.project());
      steps.push_back({.title = fmt::format("Create {} {}", what, rest.front()), .command = command});
    }
    plan_.addTogether(fmt::format("Create the GPUs' {}s", what), std::move(steps));
  }

  void planNetworks() {
    planMissing("network", {"networks"}, [&](int i) -> Arguments {
      return {tcpxNetworkName(session_, i), "--subnet-mode=custom", "--mtu=8244"};
    });
    planMissing("subnet", {"networks", "subnets"}, [&](int i) -> Arguments {
      return {tcpxSubnetName(session_, i), "--network=" + tcpxNetworkName(session_, i), "--region=" + session_.region(),
              fmt::format("--range=192.168.{}.0/24", i)};
    });
    planMissing("firewall rule", {"firewall-rules"}, [&](int i) -> Arguments {
      return {fmt::format("{}-internal-{}", spec_.name, i), "--network=" + tcpxNetworkName(session_, i),
              "--action=ALLOW", "--rules=tcp:0-65535,udp:0-65535,icmp", "--source-ranges=192.168.0.0/16"};
    });
  }

  Session& session_;
  const ClusterSpec& spec_;
  const Device& device_;
  const std::string& version_;
  Plan& plan_;
};

}  // namespace

void planNodePools(Session& session, const ClusterSpec& spec, const Value& described, const std::vector<Value>& nodes,
                   const std::string& version, Plan& plan) {
  PoolPlanner(session, spec, version, plan).plan(described, nodes);
}

}  // namespace muster::launch
