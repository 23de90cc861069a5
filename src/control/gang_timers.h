#pragma once

#include <functional>

#include "control/records.h"
#include "control/timed_engine.h"

namespace muster::control {

// When each gang was last evicted, for its preemption delay, and since when it has been stale. The engine forgets both
// with the gang, and at a restart.
class GangTimers {
 public:
  explicit GangTimers(TimedEngine& engine) : engine_(engine) {}

  // For a group that has just got its gang.
  void remind(const Group& group);
  void noteEviction(const Group& group, Time now);
  // Replaces all the groups that are stale.
  void noteStale(const std::vector<std::pair<const Group*, Time>>& stale, Time now);

  // The revision grows whenever what is saved changes.
  void saveTo(manifest::Value& state) const;
  uint64_t revision() const { return revision_; }
  // Throws InputError. The timers reach the engine through applyRestored(), once the groups have their members.
  void restore(const manifest::Value& state);
  void applyRestored(const std::function<const Group*(const GroupKey&)>& find);

 private:
  struct Eviction {
    Time at = 0;
    // The end of the delay.
    Time mattersUntil = 0;
  };

  TimedEngine& engine_;
  HashMap<GroupKey, Eviction> evicted_;
  std::vector<std::pair<GroupKey, Time>> stale_;
  Time nextExpiry_ = kNever;
  bool restored_ = false;
  uint64_t revision_ = 0;
};

}  // namespace muster::control
