#pragma once

#include <functional>
#include <memory>

#include "control/reconciler.h"
#include "control/records.h"

namespace muster::control {

// Makes a cluster autoscaler see what waiting work needs, and nothing that a queue forbids. It also observes nodes.
class Growth : public Reconciler {
 public:
  // Says whether a pod that no node fits may ask for one.
  virtual NodeRequest requestOf(const TrackedPod& record, Time now) = 0;
};

// `onChange` is called when that may have changed.
std::unique_ptr<Growth> makeGrowth(Context& context, std::function<void(Time)> onChange);

}  // namespace muster::control
