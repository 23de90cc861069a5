#include "sim/gpu_ledger.h"

#include <algorithm>

namespace muster::sim {
namespace {

// Keeps sums and device lists small when a node advertises time slices by the million.
constexpr int64_t kMostGpusCounted = 1 << 20;
constexpr size_t kMostDevicesListed = 256;

int64_t wholeGpus(const model::Resources& resources) {
  return std::min(model::amountOf(resources, model::kGpu) + model::amountOf(resources, model::kAmdGpu),
                  kMostGpusCounted);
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

void GpuLedger::change(NodeUse& use, int64_t capacity, int64_t allocated) {
  capacity_ += capacity - use.capacity;
  allocated_ += std::min(allocated, capacity) - std::min(use.allocated, use.capacity);
  use.capacity = capacity;
  use.allocated = allocated;
}

void GpuLedger::setNode(const model::Node& node) {
  NodeUse& use = nodes_[node.name];
  use.node = node;
  change(use, wholeGpus(node.allocatable) * model::kWholeDevice, use.allocated);
}

void GpuLedger::removeNode(const Symbol& name) {
  NodeUse& use = nodes_[name];
  change(use, 0, 0);
  use.node = {};
}

GpuLedger::Grant GpuLedger::take(const dialect::Pod& pod) {
  NodeUse& use = nodes_[pod.node];
  const model::Needs& needs = *pod.spec->needs;
  const int64_t whole = wholeGpus(needs.requests);
  Grant grant{whole * model::kWholeDevice + needs.gpuShare.devices * thousandthsOfEach(needs.gpuShare, use.node)};
  if (use.devices.size() + whole <= kMostDevicesListed) {
    for (int64_t count = 0; count < whole; ++count) grant.devices.push_back(claimDevice(use.devices, -1));
  }
  for (const int shared : pod.gpus) grant.devices.push_back(claimDevice(use.devices, shared));
  ++use.pods;
  change(use, use.capacity, use.allocated + grant.thousandths);
  return grant;
}

void GpuLedger::giveBack(const Symbol& node, const Grant& grant) {
  NodeUse& use = nodes_[node];
  for (const int index : grant.devices) {
    const auto device = std::ranges::find(use.devices, index, &Device::index);
    if (--device->users == 0) use.devices.erase(device);
  }
  --use.pods;
  change(use, use.capacity, use.allocated - grant.thousandths);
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
