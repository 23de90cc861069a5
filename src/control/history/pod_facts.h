#pragma once

#include "control/history/attempt.h"
#include "control/records.h"

// What an attempt's record says of one pod.
namespace muster::control::history {

// In thousandths.
struct Accelerators {
  int64_t gpus = 0;
  int64_t tpus = 0;

  bool operator==(const Accelerators&) const = default;
};

// `node` may be null. It is needed for a share that is stated as memory.
Accelerators acceleratorsOf(const model::Needs& needs, const model::Node* node);

// What a replay needs to make a pod like it. It holds no image, command or environment.
manifest::Value describeShape(const dialect::PodSpec& spec, int64_t claimedGpus, Duration timeLimit);

Attempt::Failure describeFailure(const TrackedPod& record);

// Creation times are in whole seconds, so when muster saw a new object is the better guess.
Time arrivalOf(Time created, Time seen);

}  // namespace muster::control::history
