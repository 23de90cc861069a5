#pragma once

#include "cli/command.h"
#include "model/decisions.h"

namespace muster::cli {

// --actions, --policy, --reserve-after and --usage-half-life. It must live until the command has run.
class EngineFlags {
 public:
  void addTo(Command command);
  // `base`, changed by the flags that the user gave. Throws InputError.
  model::Settings settings(const model::Settings& base = {}) const;

 private:
  std::vector<std::string> actions_{"allocate", "reserve", "preempt", "reclaim"};
  std::string policy_ = "fragmentation";
  Duration reserveAfter_ = model::Settings().reserveAfter;
  Duration usageHalfLife_ = 0;
  std::optional<Flag> actionsFlag_, policyFlag_, reserveAfterFlag_, usageHalfLifeFlag_;
};

}  // namespace muster::cli
