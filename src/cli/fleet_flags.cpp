#include "cli/fleet_flags.h"

#include "base/error.h"
#include "fleet/pools.h"

namespace muster::cli {
namespace {

using fleet::Settings;
using fleet::Spec;

template <typename Owner, typename AnySpec>
auto& partOf(AnySpec& spec) {
  if constexpr (std::is_same_v<Owner, Settings>) {
    return spec.settings;
  } else {
    return spec;
  }
}

}  // namespace

template <typename Field, typename Owner>
Flag FleetFlags::add(Command& command, const std::string& names, Field Owner::* field, const std::string& help) {
  Field& target = partOf<Owner>(values_).*field;
  const Flag flag = [&] {
    if constexpr (std::is_same_v<Field, bool>) {
      return command.toggle(names, target, help);
    } else if constexpr (std::is_same_v<Field, Duration>) {
      return command.duration(names, target, help);
    } else {
      return command.option(names, target, help);
    }
  }();
  flags_.emplace_back(names.substr(0, names.find(',')), flag);
  overrides_.emplace_back([flag, field, &target](Spec& spec) {
    if (flag.given()) partOf<Owner>(spec).*field = target;
  });
  return flag;
}

void FleetFlags::addName(Command& command) {
  add(command, "--name", &Spec::name, "The fleet; its nodes are NAME-node-0 and so on").valueName("NAME");
}

void FleetFlags::addCount(Command& command) {
  count_ = add(command, "--node-count", &Spec::nodeCount, "How many nodes").valueName("N");
}

void FleetFlags::addShape(Command& command) {
  add(command, "--node-cpu", &Spec::cpu, "CPUs of each node").valueName("QUANTITY");
  add(command, "--node-memory", &Spec::memory, "Memory of each node").valueName("QUANTITY");
  add(command, "--node-gpu", &Spec::gpus, "GPUs of each node").valueName("N");
  add(command, "--node-pods", &Spec::pods, "Pods that each node can hold").valueName("N");
  add(command, "--node-resource", &Spec::resources, "Another resource of each node").valueName("NAME=QUANTITY");
  add(command, "--template,--node-manifest-path", &Spec::templateFile, "A Node manifest with placeholders")
      .valueName("FILE");
  add(command, "--node-list", &Spec::nodeListFile, "Take the nodes' sizes from an openb node list").valueName("FILE");
  add(command, "--label", &Spec::labels, "A label for each node").valueName("KEY=VALUE");
  add(command, "--pool", &Spec::pool, "The value of the label muster.dev/node-pool").valueName("NAME");
  add(command, "--nodes-per-rack", &Spec::nodesPerRack, "For the label muster.dev/rack").valueName("N");
  add(command, "--racks-per-block", &Spec::racksPerBlock, "For the label muster.dev/block").valueName("N");
  add(command, "--zones", &Spec::zones, "Blocks are dealt out over this many zones").valueName("N");
  add(command, "--taint", &Spec::taint, "Taint the nodes with kwok.x-k8s.io/node=fake:NoSchedule");
  add(command, "--enable-dra", &Spec::resourceSlices, "Also publish the GPUs as resource slices");
  add(command, "--gb200", &Spec::gb200, "Make GB200 racks: 18 nodes of 4 GPUs, with NVLink cliques and channels");
  const Flag pools =
      command.option("--node-pools", poolsFile_, "Also make the node pools that this file lists").valueName("FILE");
  flags_.emplace_back("--node-pools", pools);
  overrides_.emplace_back([this, pools](Spec& spec) {
    if (pools.given()) spec.pools = fleet::readPools(poolsFile_);
  });
  add(command, "--exec", &Spec::exec, "Serve the pods' logs, and let kubectl exec run commands on this machine");
}

void FleetFlags::addGroups(Command& command) {
  add(command, "--group", &Spec::grouped, "Divide the nodes among several controllers");
  const Flag size = add(command, "--nodes-per-controller", &Spec::nodesPerController, "With --group").valueName("N");
  const Flag kind =
      command.option("--controller", controller_, "What plays the kubelets").oneOf({"muster", "kwok", "none"});
  flags_.emplace_back("--controller", kind);
  overrides_.emplace_back([this, size, kind](Spec& spec) {
    if (kind.given()) spec.controller = fleet::controllerKindNamed(controller_);
    if (size.given() && !spec.grouped) refuse("--nodes-per-controller needs --group");
  });
  add(command, "--timeout", &Spec::readyTimeout, "How long to wait for controllers and leases");
}

void FleetFlags::addSettings(Command& command) {
  add(command, "--parallelism", &Settings::parallelism, "Requests in flight for each controller").valueName("N");
  add(command, "--cidr", &Settings::podCidr, "Pod addresses, divided among the groups").valueName("CIDR");
  add(command, "--node-lease-duration-seconds", &Settings::leaseSeconds,
      "0 is 40, or on a local cluster 40 for each 1,000 nodes")
      .valueName("N");
  add(command, "--job-run-for", &Settings::jobRunFor, "How long a Job's pod runs without muster.dev/run-for");
  add(command, "--node-ip", &Settings::nodeIp, "One address for all nodes, in place of loopback ones").valueName("IP");
  add(command, "--qps,--kube-connection-qps", &Settings::qps, "Requests a second for each controller; 0 is no limit")
      .valueName("N");
  add(command, "--burst,--kube-connection-burst", &Settings::burst, "Requests that may pass --qps at once")
      .valueName("N");
  add(command, "--provision-after", &Settings::provisionAfter, "How long a pool takes to gain nodes");
  add(command, "--scale-down-after", &Settings::scaleDownAfter, "How long gained nodes stay once idle");
  add(command, "--refuse-requests", &Settings::refusals, "Fail the first N ProvisioningRequests").valueName("N");
}

void FleetFlags::addPlacement(Command& command) {
  add(command, "--image", &Spec::image, "The controllers' image").valueName("IMAGE");
  add(command, "--node-selector", &Spec::nodeSelector, "The real nodes for the controllers").valueName("KEY=VALUE");
  add(command, "--toleration", &Spec::tolerations, "A taint that the controllers tolerate")
      .valueName("KEY[=VALUE][:EFFECT]");
  add(command, "--allow-real-cluster", &Spec::allowRealCluster, "Go ahead although the cluster has real nodes");
}

std::vector<std::string> FleetFlags::given() const {
  std::vector<std::string> names;
  for (const auto& [name, flag] : flags_) {
    if (flag.given()) names.push_back(name);
  }
  return names;
}

Spec FleetFlags::spec() const {
  Spec defaults = values_;
  if (defaults.gb200) fleet::takeGb200Sizes(defaults);
  return over(std::move(defaults));
}

Spec FleetFlags::over(Spec base) const {
  for (const auto& override : overrides_) override(base);
  return base;
}

}  // namespace muster::cli
