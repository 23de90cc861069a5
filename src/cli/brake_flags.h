#pragma once

#include "cli/command.h"
#include "control/controller.h"

namespace muster::cli {

// --max-evicted and --require-queue. It must live until the command has run.
class BrakeFlags {
 public:
  void addTo(Command command);
  // Changes only what the user gave. Throws InputError.
  void applyTo(control::Options& options) const;
  bool given() const { return maxEvictedFlag_->given() || requireQueueFlag_->given(); }

 private:
  std::string maxEvicted_;
  bool requireQueue_ = false;
  std::optional<Flag> maxEvictedFlag_, requireQueueFlag_;
};

}  // namespace muster::cli
