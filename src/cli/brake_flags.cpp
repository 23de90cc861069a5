#include "cli/brake_flags.h"

#include "base/error.h"
#include "control/brakes.h"
#include "dialect/core/fields.h"

namespace muster::cli {

void BrakeFlags::addTo(Command command) {
  maxEvictedFlag_ = command
                        .option("--max-evicted", maxEvicted_,
                                "Accelerators that evictions may take in 10 minutes: a number, unlimited, or auto for "
                                "a quarter and at least 64. serve uses auto, and files unlimited")
                        .valueName("COUNT");
  requireQueueFlag_ = command.toggle("--require-queue", requireQueue_, "Hold accelerator work that names no queue");
}

void BrakeFlags::applyTo(control::Options& options) const {
  if (requireQueueFlag_->given()) options.requireQueue = requireQueue_;
  if (!maxEvictedFlag_->given()) return;
  if (maxEvicted_ == "auto") {
    options.maxEvicted = control::kAutomaticEvictionLimit;
  } else if (maxEvicted_ == "unlimited") {
    options.maxEvicted = control::kNoEvictionLimit;
  } else if (const int count = dialect::parseInteger(maxEvicted_).value_or(-1); count >= 0) {
    options.maxEvicted = count;
  } else {
    refuse("--max-evicted must be a number of accelerators, auto or unlimited, not \"{:.60}\"", maxEvicted_);
  }
}

}  // namespace muster::cli
