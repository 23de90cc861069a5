#include "cli/cluster_target.h"

#include "base/error.h"
#include "base/strings.h"
#include "launch/config/user_config.h"

namespace muster::cli {

void TargetFlags::addTo(Command& command) {
  command.option("--cluster", cluster, "A local cluster, a context of the kubeconfig, or a GKE cluster")
      .valueName("NAME");
  command.option("--project", project, "Instead of gcloud's default project").valueName("ID");
  command.option("--zone", zone, "Instead of gcloud's default zone").valueName("ZONE");
  command.option("--kubeconfig", kubeconfig, "Reach the cluster through this file, without gcloud").valueName("FILE");
  command.option("--context", context, "Reach the cluster through this context, without gcloud").valueName("NAME");
  command.toggle("--dry-run,!--no-dry-run", dryRun, "Print the commands and manifests, and change nothing");
}

void TargetFlags::addForce(Command& command, const std::string& names) {
  command.toggle(names, force, "Do not ask before deleting or replacing anything");
}

launch::Target TargetFlags::resolved() const {
  launch::Target target = static_cast<const launch::Target&>(*this);
  const auto fill = [](std::string& flag, std::string_view key) {
    if (flag.empty()) flag = launch::configValue(key).value_or("");
  };
  fill(target.project, launch::kProjectKey);
  fill(target.zone, launch::kZoneKey);
  if (kubeconfig.empty() && context.empty()) fill(target.cluster, launch::kClusterNameKey);
  return target;
}

launch::Target TargetFlags::resolvedForReading() const {
  launch::Target target = resolved();
  target.dryRun = false;
  return target;
}

void DeviceFlags::addTo(Command& command) {
  command.option("--tpu-type", tpuType, "A TPU type, such as v5litepod-16").valueName("TYPE");
  command.option("--device-type", deviceType, "Any type that `muster devices` lists").valueName("TYPE");
}

launch::Device DeviceFlags::device() const {
  if (tpuType.empty() == deviceType.empty()) {
    refuse("give exactly one of --tpu-type and --device-type. `muster devices` lists the types");
  }
  return launch::deviceNamed(tpuType + deviceType);
}

void CapacityFlags::addTo(Command& command) {
  command.toggle("--on-demand", onDemand, "Ordinary capacity; or give --reservation, --spot or --flex");
  command.option("--reservation", reservation, "Reserved capacity; or give --on-demand, --spot or --flex")
      .valueName("NAME");
  command.toggle("--spot", spot, "Spot capacity; or give --on-demand, --reservation or --flex");
  command.toggle("--flex", flex, "Flex-start capacity; or give --on-demand, --reservation or --spot");
}

launch::Capacity CapacityFlags::capacity() const {
  using launch::Capacity;
  Capacity chosen = Capacity::Unknown;
  std::vector<std::string_view> given;
  const auto consider = [&](bool set, std::string_view flag, Capacity kind) {
    if (!set) return;
    given.push_back(flag);
    chosen = kind;
  };
  consider(onDemand, "--on-demand", Capacity::OnDemand);
  consider(!reservation.empty(), "--reservation", Capacity::Reservation);
  consider(spot, "--spot", Capacity::Spot);
  consider(flex, "--flex", Capacity::Flex);
  if (given.size() > 1) {
    refuse("{} exclude each other: give exactly one of --on-demand, --reservation, --spot and --flex",
           joined(given, " and "));
  }
  return chosen;
}

}  // namespace muster::cli
