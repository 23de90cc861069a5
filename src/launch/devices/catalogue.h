#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "manifest/value.h"

namespace muster::launch {

inline constexpr std::string_view kNodePoolLabel = "cloud.google.com/gke-nodepool";
inline constexpr std::string_view kTpuAcceleratorLabel = "cloud.google.com/gke-tpu-accelerator";
inline constexpr std::string_view kTpuTopologyLabel = "cloud.google.com/gke-tpu-topology";
inline constexpr std::string_view kGpuAcceleratorLabel = "cloud.google.com/gke-accelerator";

enum class DeviceKind { Tpu, Gpu, Cpu };
// How GPUs of different machines talk to each other.
enum class GpuNetwork { None, Tcpx, Tcpxo, Rdma };

struct Device {
  // As the user types it.
  std::string name;
  // In flavors and ConfigMaps. Shapes with equally many chips share it.
  std::string canonicalName;
  DeviceKind kind = DeviceKind::Tpu;
  // The chip grid of a slice. Empty for CPUs and most GPUs.
  std::string topology;
  int vmsPerSlice = 1;
  // vCPUs, for a CPU type.
  int chipsPerVm = 0;
  // Empty for CPUs.
  std::string accelerator;
  std::string machineType;
  GpuNetwork network = GpuNetwork::None;
  // Its clusters come from a Cluster Toolkit blueprint.
  bool blueprint = false;
  // Its pools need a workload policy in place of compact placement.
  bool workloadPolicy = false;
  // Its images are linux/arm64.
  bool arm = false;
  // What Pathways calls the TPU's generation: tpuv5e.
  std::string pathwaysName;

  bool isTpu() const { return kind == DeviceKind::Tpu; }
  bool isGpu() const { return kind == DeviceKind::Gpu; }
  // TPU, GPU or CPU.
  std::string_view kindName() const;
  // google.com/tpu, nvidia.com/gpu or cpu.
  std::string_view resourceName() const;
  // The labels that tell its nodes: the accelerator, and a TPU's topology. An empty object for CPUs.
  manifest::Value nodeLabels() const;
};

std::vector<Device> allDevices();
std::optional<Device> findDevice(std::string_view name);
// Throws InputError, with the nearest names.
Device deviceNamed(std::string_view name);

}  // namespace muster::launch
