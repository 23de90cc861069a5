#pragma once

#include <map>
#include <memory>
#include <optional>

#include "base/hash_map.h"
#include "control/writes.h"
#include "dialect/queue.h"

// What the controller's parts share about each pod and each group.
namespace muster::control {

struct Budget;
struct Group;
struct OwnerEntry;

enum class Presence : uint8_t { Absent, Waiting, Placed, Leaving, Finished };

struct TrackedPod : std::enable_shared_from_this<TrackedPod> {
  // The order of arrival, which is the order of all work on pods.
  uint64_t serial = 0;
  // As last seen, plus the bind or eviction that the watch has yet to confirm.
  dialect::Pod pod;
  bool bindAssumed = false;
  bool evictionAssumed = false;

  bool ours = false;
  bool removed = false;
  // It succeeded or failed by itself, rather than exiting when told to stop.
  bool completed = false;
  bool failed = false;
  // It is deleted, and still counts for its gang.
  bool remembered = false;
  bool touched = false;
  bool needsGrouping = true;
  bool ownersKnown = true;
  bool mustNameGroup = false;
  // Its time on a node is in an attempt's record.
  bool accounted = false;
  // As its group has counted it.
  Presence presence = Presence::Absent;

  model::PodId id = model::kNone;
  Group* group = nullptr;
  Symbol namedWorkload;
  size_t memberIndex = 0;
  // Its controller first.
  std::vector<OwnerEntry*> owners;
  // Why it is kept from the engine, apart from its spec's obstacle.
  Symbol hold;
  bool setAside = false;
  Symbol nominatedNode;

  // As these have counted it.
  std::vector<Budget*> budgets;
  bool countedHealthy = false;

  int bindFailures = 0;
  Symbol bindFailure;
  Time bindAgainAt = 0;
  Time evictAgainAt = 0;
  // When muster first saw it.
  Time seen = 0;
  // The last message sent as an event, and as a condition.
  Symbol announced;
  Symbol marked;

  Presence currentPresence() const;
  ObjectRef ref() const;
};

using PodHandle = std::shared_ptr<TrackedPod>;

// An object whose status muster writes.
struct StatusHolder {
  ObjectRef ref;
  manifest::Value seen;
  std::optional<manifest::Value> sent;
};

struct GroupKey {
  // Core for an automatic group, which also has its owner's kind and uid.
  dialect::Dialect dialect = dialect::Dialect::Core;
  Symbol namespaceName;
  std::string name;
  Symbol ownerKind;
  Symbol ownerUid;

  bool operator==(const GroupKey&) const = default;
  friend size_t hash_value(const GroupKey& key) {
    return std::hash<std::string>{}(key.name) ^ hash_value(key.namespaceName) ^ hash_value(key.ownerUid) << 1;
  }
};

// The leaves of a group that has several.
struct Leaves {
  // The spec's, then those that its patterns have grown.
  std::vector<dialect::SubgroupSpec> subgroups;
  TextMap<int> byName;
};

// The loss of the member that a gang's latest trouble began with.
struct Setback {
  // When it was noticed, and when the pod ended.
  Time at = 0;
  Time ended = 0;
  Symbol node;
  // The members that had a node until then.
  int placed = 0;
  // That node went down under it.
  bool nodeFailed = false;
};

struct Group : std::enable_shared_from_this<Group> {
  uint64_t serial = 0;
  GroupKey key;
  // The last good one; never null.
  std::shared_ptr<const dialect::GroupSpec> spec;
  Time created = 0;
  // Its PodGroup, while there is one, and what is wrong with that.
  std::unique_ptr<StatusHolder> object;
  Symbol malformed;
  // The member whose labels and owners define an automatic group.
  const TrackedPod* definer = nullptr;

  std::vector<PodHandle> members;
  int waiting = 0;
  int placed = 0;
  int remembered = 0;
  // The highest of its members' priorities, and whether all of them may preempt.
  std::optional<int> podPriority;
  bool podsMayPreempt = true;

  // What the names in the spec came to.
  model::GangId id = model::kNone;
  // For a Kueue group, whose gang is the engine's own.
  model::GangId workload = model::kNone;
  std::unique_ptr<Leaves> leaves;
  std::shared_ptr<const dialect::NodeRestriction> nodes;
  Symbol queue;
  int minimumPods = 0;
  bool preemptible = true;
  // Why none of its pods can start.
  Symbol obstacle;
  model::Blocker blocker = model::Blocker::None;

  std::unique_ptr<Setback> setback;
  // Until then it outlives its members, since its owner may replace them.
  Time keptUntil = 0;

  bool touched = false;
  bool stale = true;
  bool reshaped = true;
  Time reportAt = kNever;
  Duration reportPause = 0;
  uint64_t reportedEpoch = 0;

  bool automatic() const { return key.dialect == dialect::Dialect::Core; }
  const std::vector<dialect::SubgroupSpec>& subgroups() const {
    return leaves ? leaves->subgroups : spec->shape.subgroups;
  }
};

using GroupHandle = std::shared_ptr<Group>;

// The pods to look at in the next step, or at a later time.
class Agenda {
 public:
  void touch(TrackedPod& record);
  void regroup(TrackedPod& record);
  void touchAt(Time time, TrackedPod& record) { timers_.emplace(time, record.weak_from_this()); }
  void fireTimers(Time now);

  // In order of arrival.
  const std::vector<PodHandle>& sorted();
  std::vector<PodHandle> take();
  bool empty() const { return touched_.empty(); }
  Time nextTimer() const { return timers_.empty() ? kNever : timers_.begin()->first; }

 private:
  std::vector<PodHandle> touched_;
  std::multimap<Time, std::weak_ptr<TrackedPod>> timers_;
};

}  // namespace muster::control
