#pragma once

#include "dialect/core/pod.h"
#include "model/node.h"

// These say what a pod takes up.
namespace muster::dialect {

// Both count thousandths of a device.
struct Accelerators {
  int64_t gpus = 0;
  int64_t tpus = 0;

  bool operator==(const Accelerators&) const = default;
};

// The node may be null. It is needed for a share that is stated as memory.
Accelerators acceleratorsOf(const model::Needs& needs, const model::Node* node);

// A replay needs this to make a pod like it. It holds no image, command or environment.
manifest::Value describeShape(const PodSpec& spec, int64_t claimedGpus, Duration timeLimit);

}  // namespace muster::dialect
