#include "launch/devices/catalogue.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <map>
#include <numeric>

#include "base/error.h"
#include "base/nearest.h"
#include "base/strings.h"
#include "base/text.h"

namespace muster::launch {
namespace {

using Grid = std::vector<int>;

struct TpuFamily {
  std::string_view prefix;
  int coresPerChip;
  std::string_view accelerator;
  std::string_view machineSeries;
  std::string_view pathwaysName;
  // The shapes that no rule gives.
  std::vector<Grid> smallGrids;
  // Grids of 4x4x4 cubes go up to this many.
  int maxCubes = 0;
  bool sidesInAnyOrder = false;
  // A short name means the most compact grid of its size up to this many chips and for the sizes listed; otherwise
  // the first.
  int compactUpTo = 0;
  std::vector<int> alsoCompact;
  bool workloadPolicy = false;
};

std::vector<TpuFamily> tpuFamilies() {
  const std::vector<Grid> flat{{2, 4}, {4, 4}, {4, 8}, {8, 8}, {8, 16}, {16, 16}};
  const std::vector<Grid> belowCube{{2, 2, 1}, {2, 2, 2}, {2, 2, 4}, {2, 4, 4}};
  const auto chained = [](std::vector<Grid> first, const std::vector<Grid>& rest) {
    first.insert(first.end(), rest.begin(), rest.end());
    return first;
  };
  const std::vector<Grid> fromOneChip = chained({Grid{1, 1, 1}}, belowCube);
  return {
      {"v4", 2, "tpu-v4-podslice", "ct4p-hightpu", "tpuv4", belowCube, 64, true, 256, {512, 768, 1024, 2048}},
      {"v5litepod", 1, "tpu-v5-lite-podslice", "ct5lp-hightpu", "tpuv5e", flat},
      {"v5p", 2, "tpu-v5p-slice", "ct5p-hightpu", "tpuv5", belowCube, 140, false, 6144, {6912, 8960}},
      {"v6e", 1, "tpu-v6e-slice", "ct6e-standard", "tpuv6e", chained({Grid{1, 1}, Grid{2, 2}}, flat)},
      {"tpu7", 2, "tpu7", "tpu7-standard", "tpu7", fromOneChip, 4, false, 256, {}, true},
      {"tpu7x", 2, "tpu7x", "tpu7x-standard", "tpu7x", fromOneChip, 144, false, 6144, {6912, 8192, 8960, 9216}, true},
  };
}

std::vector<Grid> gridsOf(const TpuFamily& family) {
  constexpr int kLongestSide = 64;
  std::vector<Grid> grids = family.smallGrids;
  const auto fits = [&](int side, int cubes) { return side <= kLongestSide && cubes <= family.maxCubes; };
  for (int a = 1; fits(a, a); ++a) {
    for (int b = family.sidesInAnyOrder ? 1 : a; fits(b, a * b); ++b) {
      for (int c = family.sidesInAnyOrder ? 1 : b; fits(c, a * b * c); ++c) grids.push_back({4 * a, 4 * b, 4 * c});
    }
  }
  return grids;
}

int chipsIn(const Grid& grid) { return std::reduce(grid.begin(), grid.end(), 1, std::multiplies()); }

std::pair<int, int> sprawlOf(const Grid& grid) {
  return {std::ranges::max(grid), std::reduce(grid.begin(), grid.end())};
}

Device tpuOf(const TpuFamily& family, const Grid& grid) {
  const int chips = chipsIn(grid);
  const int chipsPerVm = chips == 1 ? 1 : 4;
  const std::string topology = joined(grid, "x", [](int side) { return std::to_string(side); });
  return {.name = fmt::format("{}-{}", family.prefix, topology),
          .canonicalName = fmt::format("{}-{}", family.prefix, chips * family.coresPerChip),
          .topology = topology,
          .vmsPerSlice = chips / chipsPerVm,
          .chipsPerVm = chipsPerVm,
          .accelerator = std::string(family.accelerator),
          .machineType = fmt::format("{}-{}t", family.machineSeries, chipsPerVm),
          .workloadPolicy = family.workloadPolicy && chips > chipsPerVm,
          .pathwaysName = std::string(family.pathwaysName)};
}

void addTpus(const TpuFamily& family, std::vector<Device>& devices) {
  std::map<int, std::vector<Grid>> byChips;
  for (Grid& grid : gridsOf(family)) byChips[chipsIn(grid)].push_back(std::move(grid));
  for (const auto& [chips, grids] : byChips) {
    const bool compact = chips <= family.compactUpTo || std::ranges::count(family.alsoCompact, chips) > 0;
    Device preferred = tpuOf(family, compact ? *std::ranges::min_element(grids, {}, sprawlOf) : grids.front());
    preferred.name = preferred.canonicalName;
    devices.push_back(std::move(preferred));
    for (const Grid& grid : grids) devices.push_back(tpuOf(family, grid));
  }
}

void addGpus(std::vector<Device>& devices) {
  const auto add = [&](std::string_view model, int chips, const char* accelerator, std::string machine,
                       GpuNetwork network = GpuNetwork::None) -> Device& {
    const std::string name = fmt::format("{}-{}", model, chips);
    devices.push_back({name, name, DeviceKind::Gpu, "", 1, chips, accelerator, std::move(machine), network});
    return devices.back();
  };
  for (const int n : {1, 2, 4, 8}) add("l4", n, "nvidia-l4", fmt::format("g2-standard-{}", 12 * n));
  for (const int n : {1, 2, 4, 8}) add("a100-40gb", n, "nvidia-tesla-a100", fmt::format("a2-highgpu-{}g", n));
  add("h100-80gb", 8, "nvidia-h100-80gb", "a3-highgpu-8g", GpuNetwork::Tcpx);
  add("h100-mega-80gb", 8, "nvidia-h100-mega-80gb", "a3-megagpu-8g", GpuNetwork::Tcpxo).blueprint = true;
  add("h200-141gb", 8, "nvidia-h200-141gb", "a3-ultragpu-8g", GpuNetwork::Rdma).blueprint = true;
  add("b200", 8, "nvidia-b200", "a4-highgpu-8g", GpuNetwork::Rdma).blueprint = true;
  for (const std::string_view variant : {"", "-nolssd"}) {
    Device& rack = add("gb200", 4, "nvidia-gb200", fmt::format("a4x-highgpu-4g{}", variant), GpuNetwork::Rdma);
    rack.name += variant;
    rack.topology = "1x72";
    rack.workloadPolicy = rack.arm = true;
  }
}

void addCpus(std::vector<Device>& devices) {
  struct Series {
    std::string_view name;
    int cpus;
    int mostVms;
  };
  static constexpr std::array<Series, 4> kSeries{
      {{"m1-megamem", 96, 1}, {"n2-standard", 4, 256}, {"n2-standard", 32, 2048}, {"n2-standard", 64, 1}}};
  for (const Series& series : kSeries) {
    const std::string machine = fmt::format("{}-{}", series.name, series.cpus);
    for (int vms = 1; vms <= series.mostVms; vms *= 2) {
      const std::string name = fmt::format("{}-{}", machine, vms);
      devices.push_back({name, name, DeviceKind::Cpu, "", vms, series.cpus, "", machine});
    }
  }
}

// Only the TPU family that `name` could belong to, or all for an empty name.
std::vector<Device> devicesLike(std::string_view name) {
  std::vector<Device> devices;
  for (const TpuFamily& family : tpuFamilies()) {
    if (name.empty() || name.substr(0, name.find('-')) == family.prefix) addTpus(family, devices);
  }
  addGpus(devices);
  addCpus(devices);
  return devices;
}

// For v5p-100 the nearest are v5p-128 and v5p-64, not those that are spelt alike.
std::vector<std::string> nearestSizes(std::string_view typed, const std::vector<Device>& devices) {
  const std::string_view stem = typed.substr(0, typed.rfind('-') + 1);
  const auto sizeIn = [&](std::string_view name) {
    const bool sized = name.starts_with(stem) && name.find_first_not_of("0123456789", stem.size()) == name.npos;
    return sized ? std::strtod(std::string(name.substr(stem.size())).c_str(), nullptr) : 0;
  };
  const double wanted = sizeIn(typed);
  std::multimap<double, std::string> byGap;
  for (const Device& device : devices) {
    if (wanted > 0 && sizeIn(device.name) > 0) byGap.emplace(std::abs(sizeIn(device.name) - wanted), device.name);
  }
  std::vector<std::string> names;
  for (const auto& [gap, name] : byGap) {
    if (names.size() < 3) names.push_back(name);
  }
  return names;
}

}  // namespace

std::string_view Device::kindName() const { return isTpu() ? "TPU" : isGpu() ? "GPU" : "CPU"; }

std::string_view Device::resourceName() const {
  return isTpu() ? "google.com/tpu" : isGpu() ? "nvidia.com/gpu" : "cpu";
}

manifest::Value Device::nodeLabels() const {
  manifest::Value labels = manifest::Value::object();
  if (isGpu()) labels.at(kGpuAcceleratorLabel) = accelerator;
  if (isTpu()) {
    labels.at(kTpuAcceleratorLabel) = accelerator;
    labels.at(kTpuTopologyLabel) = topology;
  }
  return labels;
}

std::vector<Device> allDevices() { return devicesLike(""); }

std::optional<Device> findDevice(std::string_view name) {
  for (Device& device : devicesLike(name)) {
    if (device.name == name) return std::move(device);
  }
  return std::nullopt;
}

Device deviceNamed(std::string_view name) {
  if (std::optional<Device> device = findDevice(name)) return std::move(*device);
  const std::vector<Device> devices = allDevices();
  std::string typed = lowerCase(name);
  // Google's own name for the family.
  if (typed.starts_with("v5e-")) typed.replace(0, 3, "v5litepod");
  std::vector<std::string> nearest = nearestSizes(typed, devices);
  if (nearest.empty()) {
    const std::string model = typed.substr(0, typed.find('-')) + "-";
    const bool knownModel = std::ranges::any_of(devices, [&](const Device& d) { return d.name.starts_with(model); });
    std::vector<std::string> names;
    for (const Device& device : devices) {
      if (!knownModel || device.name.starts_with(model)) names.push_back(device.name);
    }
    nearest = nearestNames(typed, names, 3);
  }
  refuse("there is no device type \"{}\". Nearest: {}. `muster devices` lists them all", name, joined(nearest, ", "));
}

}  // namespace muster::launch
