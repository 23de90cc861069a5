#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>

#include "control/records.h"
#include "control/timed_engine.h"

namespace muster::control {

// This keeps what no object in the cluster says about a gang, so that it survives a restart: its evictions, since when
// it has been stale, its members that succeeded, its spares and the nodes that it has lost. The evictions and the
// back-off outlive the gang too.
class GangTimers {
 public:
  // The members that have succeeded, apart from those that a Job's status counts.
  struct Successes {
    // The newest member was created then. If none is that old any more, the group has begun another run.
    Time newestMember = 0;
    std::map<std::string, int> byLeaf;

    bool operator==(const Successes&) const = default;
  };

  // A gang that was stuck waits before it starts again.
  struct BackOff {
    // A group that was created at another time is another job.
    Time created = 0;
    Time until = 0;
    int count = 0;
    std::string why;
  };

  explicit GangTimers(TimedEngine& engine) : engine_(engine) {}

  // Call this for a group that has just got its gang.
  void remind(const Group& group);
  void noteEviction(const Group& group, const model::Eviction& eviction, Time now);
  void noteEdge(const model::Eviction& eviction, Time now);
  // This replaces all the groups that are stale.
  void noteStale(const std::vector<std::pair<const Group*, Time>>& stale);
  // This replaces all the groups that have spares or have lost nodes.
  void noteHealing(std::vector<std::pair<GroupKey, model::GangHistory>> healing);
  // Each back-off is twice as long as the one before.
  void backOff(const Group& group, std::string why, Time now);
  // The result is null if the group has not backed off lately.
  const BackOff* backOffOf(const Group& group) const;
  // Call this for each group whose members have changed.
  void noteSuccesses(Group& group);
  void forgetOld(Time now);

  // The revision grows whenever what is saved changes.
  void saveTo(manifest::Value& state) const;
  uint64_t revision() const { return revision_; }
  // This throws InputError. The timers reach the engine through applyRestored(), once the groups have their members.
  void restore(const manifest::Value& state);
  // Until then, this gives the leaves of the group's stored successes that no member stands for, once for each.
  std::vector<std::string> missingSuccesses(const Group& group) const;
  const std::vector<std::pair<GroupKey, Successes>>& restoredSuccesses() const { return restoredSuccesses_; }
  void applyRestored(const std::function<const Group*(const GroupKey&)>& find);

 private:
  struct PastEvictions {
    Time last = 0;
    Time delayEnds = 0;
    int count = 0;

    Time expiry() const;
  };

  struct EvictionEdge {
    std::string victim;
    std::string claimant;
    Time at = 0;
  };

  void saveHealingTo(manifest::Value& state) const;
  void restoreHealing(const manifest::Value& state);
  Successes successesOf(const Group& group) const;
  // The first are those whose delay ends last.
  std::vector<std::pair<GroupKey, PastEvictions>> sortedEvictions() const;

  TimedEngine& engine_;
  HashMap<GroupKey, PastEvictions> evicted_;
  // The oldest comes first.
  std::deque<EvictionEdge> edges_;
  std::vector<std::pair<GroupKey, Time>> stale_;
  std::vector<std::pair<GroupKey, model::GangHistory>> healing_;
  // The latest comes last.
  std::vector<std::pair<GroupKey, BackOff>> backOffs_;
  // These are by the serial of the group.
  std::map<uint64_t, std::pair<GroupKey, Successes>> successes_;
  std::vector<std::pair<GroupKey, Successes>> restoredSuccesses_;
  Time nextExpiry_ = kNever;
  bool restored_ = false;
  uint64_t revision_ = 0;
};

}  // namespace muster::control
