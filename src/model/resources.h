#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/symbol.h"

namespace muster::model {

inline constexpr std::string_view kCpu = "cpu";
inline constexpr std::string_view kMemory = "memory";
inline constexpr std::string_view kPods = "pods";
inline constexpr std::string_view kGpu = "nvidia.com/gpu";
inline constexpr std::string_view kAmdGpu = "amd.com/gpu";
inline constexpr std::string_view kTpu = "google.com/tpu";
// Pods get these GPUs through claims. Queues count them with the others.
inline constexpr std::string_view kClaimedGpu = "resource.k8s.io/gpu";
// Shares of a device are counted in thousandths.
inline constexpr int kWholeDevice = 1000;

struct Amount {
  Symbol resource;
  // This is in thousandths for cpu, and in whole units for everything else.
  int64_t value = 0;

  bool operator==(const Amount&) const = default;
};

// Each resource is listed at most once.
using Resources = std::vector<Amount>;

int64_t amountOf(const Resources& resources, std::string_view resource);
// Returns the entry to write to, which is added as 0 if it is absent.
int64_t& amountFor(Resources& resources, const Symbol& resource);
// Accelerators are GPUs, TPUs and other vendors' like devices. Slices of a GPU count as one each.
bool isAccelerator(std::string_view resource);
int64_t acceleratorsIn(const Resources& resources);
// A queue may limit its pods, or a capacity of a class of devices, but neither is anything to share fairly.
bool isOnlyLimited(std::string_view resource);
// Writes an amount for people, such as "1.5" CPUs or "16Gi" of memory.
std::string formatAmount(std::string_view resource, double value);

}  // namespace muster::model
