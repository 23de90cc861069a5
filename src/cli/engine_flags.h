#pragma once

#include "cli/brake_flags.h"

namespace muster::cli {

// The flags that change what the engine decides. It must live until the command has run.
class EngineFlags {
 public:
  void addTo(Command command);
  // Changes the settings and Kueue's Configuration as the user asked, and prints what that file says in vain.
  // Throws InputError.
  void applyTo(control::Options& options) const;
  // Says whether the user gave any of them.
  bool given() const;
  bool statesActions() const { return actionsFlag_->given(); }

 private:
  model::Settings settings(const model::Settings& base) const;

  BrakeFlags brakes_;
  std::string nodeSelector_;
  std::string namespaceSelector_;
  std::optional<Flag> nodeSelectorFlag_, namespaceSelectorFlag_;
  std::string admitOn_ = "placement";
  std::string configFile_;
  std::vector<std::string> actions_{"allocate", "reserve", "preempt", "reclaim"};
  std::string policy_ = "fragmentation";
  Duration reserveAfter_ = model::Settings().reserveAfter;
  Duration patience_ = model::Settings().patience;
  Duration usageHalfLife_ = 0;
  std::optional<Flag> actionsFlag_, policyFlag_, reserveAfterFlag_, patienceFlag_, usageHalfLifeFlag_, admitOnFlag_;
};

// "muster", then the others, each once.
std::vector<std::string> withOwnName(const std::vector<std::string>& schedulerNames);

}  // namespace muster::cli
