#pragma once

#include <string>

#include "cli/command.h"
#include "launch/cloud/record.h"
#include "launch/cloud/session.h"
#include "launch/devices/catalogue.h"

// Flags that the launcher's commands share.
namespace muster::cli {

struct TargetFlags : launch::Target {
  // --project, --zone, --cluster, --kubeconfig, --context and --dry-run.
  void addTo(Command& command);
  // --force, also spelt --quiet.
  void addForce(Command& command, const std::string& names = "--force,--quiet");
  // With the defaults of `muster config`.
  launch::Target resolved() const;
  // The same for a command whose dry run must reach the cluster too.
  launch::Target resolvedForReading() const;
};

// --tpu-type and --device-type.
struct DeviceFlags {
  std::string tpuType;
  std::string deviceType;

  void addTo(Command& command);
  // Throws InputError unless exactly one is given, and names a device.
  launch::Device device() const;
};

// --on-demand, --reservation, --spot and --flex.
struct CapacityFlags {
  bool onDemand = false;
  std::string reservation;
  bool spot = false;
  bool flex = false;

  void addTo(Command& command);
  // Unknown if none is given. Throws InputError for more than one.
  launch::Capacity capacity() const;
};

}  // namespace muster::cli
