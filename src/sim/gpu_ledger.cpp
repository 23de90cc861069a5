#include "sim/gpu_ledger.h"

#include <algorithm>

#include "dialect/dra/devices.h"
#include "dialect/dra/drivers.h"

namespace muster::sim {
namespace {

// Keeps sums and device lists small when a node advertises time slices by the million.
constexpr int64_t kMostGpusCounted = 1 << 20;
constexpr size_t kMostDevicesListed = 256;

int64_t wholeGpus(const model::Resources& resources) {
  return std::min(model::amountOf(resources, model::kGpu) + model::amountOf(resources, model::kAmdGpu),
                  kMostGpusCounted);
}

int64_t tpuChips(const model::Resources& resources) {
  return std::min(model::amountOf(resources, model::kTpu), kMostGpusCounted);
}

int64_t thousandthsOfEach(const model::GpuShare& share, const model::Node& node) {
  if (share.memoryMib == 0 || node.gpuMemoryMib == 0) return share.thousandths;
  // In whole hundredths, rounded up, as the engine charges it.
  return (std::min(share.memoryMib, node.gpuMemoryMib) * 100 + node.gpuMemoryMib - 1) / node.gpuMemoryMib * 10;
}

int claimDevice(std::vector<GpuLedger::Device>& devices, int sharedAs) {
  using Device = GpuLedger::Device;
  if (const auto shared = std::ranges::find(devices, sharedAs, &Device::sharedAs);
      sharedAs >= 0 && shared != devices.end()) {
    ++shared->users;
    return shared->index;
  }
  const auto taken = [&](int index) { return std::ranges::find(devices, index, &Device::index) != devices.end(); };
  int index = sharedAs >= 0 && !taken(sharedAs) ? sharedAs : 0;
  while (taken(index)) ++index;
  devices.push_back({index, sharedAs});
  return index;
}

}  // namespace

void GpuLedger::recount(NodeUse& use, int64_t moreGpus, int64_t moreTpus) {
  const auto change = [](Count& total, Count& own, int64_t devices, int64_t more) {
    const Count before = std::exchange(own, {devices * model::kWholeDevice, own.allocated + more});
    total.capacity += own.capacity - before.capacity;
    total.allocated += std::min(own.allocated, own.capacity) - std::min(before.allocated, before.capacity);
  };
  // A node that offers GPUs in two ways offers the same ones.
  const int64_t claimable = use.node.name.empty() ? 0 : use.claimable;
  change(gpus_, use.gpus, std::max(wholeGpus(use.node.allocatable), claimable), moreGpus);
  change(tpus_, use.tpus, tpuChips(use.node.allocatable), moreTpus);
}

void GpuLedger::setNode(const model::Node& node) {
  NodeUse& use = nodes_[node.name];
  use.node = node;
  recount(use);
}

void GpuLedger::removeNode(const Symbol& name) {
  NodeUse& use = nodes_[name];
  use.node = {};
  recount(use);
}

void GpuLedger::setSlice(const std::string& name, const manifest::Value& slice) {
  const manifest::Value& spec = slice["spec"];
  const bool hasGpus = dialect::dra::resourceOf(spec["driver"].text()).view() == model::kClaimedGpu;
  // A GPU that can be partitioned is listed as one set of counters, and as many devices that draw on it.
  const auto isWhole = [](const manifest::Value& device) { return device["consumesCounters"].items().empty(); };
  const int64_t gpus =
      std::ranges::count_if(spec["devices"].items(), isWhole) + std::ssize(spec["sharedCounters"].items());
  const std::pair<Symbol, int64_t> now(spec["nodeName"].text(), hasGpus ? gpus : 0);
  const auto before = std::exchange(slices_[name], now);
  for (const auto& [node, more] : {std::pair(before.first, -before.second), now}) {
    if (more == 0 || node.empty()) continue;
    NodeUse& use = nodes_[node];
    use.claimable += more;
    recount(use);
  }
}

GpuLedger::Grant GpuLedger::take(const Symbol& node, const model::Needs& needs, const std::vector<int>& shared) {
  NodeUse& use = nodes_[node];
  const int64_t whole = wholeGpus(needs.requests);
  const int64_t shares =
      std::min<int64_t>(needs.gpuShare.devices, kMostGpusCounted) * thousandthsOfEach(needs.gpuShare, use.node);
  Grant grant{static_cast<int32_t>(whole * model::kWholeDevice + shares),
              static_cast<int32_t>(tpuChips(needs.requests) * model::kWholeDevice)};
  if (use.devices.size() + whole <= kMostDevicesListed) {
    for (int64_t count = 0; count < whole; ++count) grant.devices.push_back(claimDevice(use.devices, -1));
  }
  for (const int device : shared) grant.devices.push_back(claimDevice(use.devices, device));
  ++use.pods;
  recount(use, grant.thousandths, grant.tpus);
  return grant;
}

void GpuLedger::addClaimed(const Symbol& node, int64_t gpus, Grant& grant) {
  grant.thousandths += static_cast<int32_t>(gpus * model::kWholeDevice);
  recount(nodes_[node], gpus * model::kWholeDevice);
}

void GpuLedger::giveBack(const Symbol& node, const Grant& grant) {
  NodeUse& use = nodes_[node];
  for (const int index : grant.devices) {
    const auto device = std::ranges::find(use.devices, index, &Device::index);
    if (--device->users == 0) use.devices.erase(device);
  }
  --use.pods;
  recount(use, -grant.thousandths, -grant.tpus);
}

std::vector<const GpuLedger::NodeUse*> GpuLedger::nodes() const {
  std::vector<const NodeUse*> present;
  for (const auto& [name, use] : nodes_) {
    if (!use.node.name.empty()) present.push_back(&use);
  }
  // Shorter names first, so that node-2 comes before node-10.
  std::ranges::sort(present, {},
                    [](const NodeUse* use) { return std::pair(use->node.name.view().size(), use->node.name.view()); });
  return present;
}

}  // namespace muster::sim
