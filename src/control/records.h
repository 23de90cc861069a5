#pragma once

#include <map>
#include <memory>
#include <optional>

#include "base/hash_map.h"
#include "control/writes.h"
#include "dialect/jobs/job.h"
#include "dialect/translate/gang.h"
#include "dialect/translate/leaves.h"
#include "model/recovery.h"

// The controller's parts share these records of each pod and each group.
namespace muster::control {

struct Budget;
struct Group;
struct OwnerEntry;

using dialect::GroupKey;

// A pod's whereabouts follow from its record. The pod may begin in any state, and reach Absent from any.
//
//   Waiting ── bind ──> Placed ── eviction or deletion ──> Leaving
//      ^                 │  │                                 │
//      └── bind failed ──┘  └────────> Finished <─────────────┘
//
// The bind and the eviction count from the decision, and are taken back if their writes fail.
enum class Whereabouts : uint8_t { Absent, Waiting, Placed, Leaving, Finished };

// A pod that is Remembered is deleted, and still counts for its gang because it succeeded. One that was deleted before
// muster started begins there.
//
//   Exists ──> Deleted ──> Remembered
//                 └──────────┴──> the record is discarded
enum class Existence : uint8_t { Exists, Deleted, Remembered };

// This says how a pod ended by itself. One that exits because it was told to stop stays at None.
//
//   Succeeded <──> None <──> Failed      The API server lets a finished pod be set running again.
enum class Exit : uint8_t { None, Succeeded, Failed };

// Each change to a pod or its owners decides this anew. Only a Settled pod is offered to the engine as pending.
//
//   OwnerUnread ──> Settled <──> NameAwaited      The last has opted out of automatic grouping, and names no group.
enum class Belonging : uint8_t { Settled, OwnerUnread, NameAwaited };

// A pod that no node fits asks an autoscaler for one itself, or has a placeholder do that, or must not have one.
enum class NodeRequest : uint8_t { Own, ByPlaceholder, OverLimit };

struct TrackedPod : std::enable_shared_from_this<TrackedPod> {
  // This is the order of arrival, which is the order of all work on pods.
  uint64_t serial = 0;
  // This is the pod as last seen, plus the bind or the eviction that the watch has yet to confirm.
  dialect::Pod pod;
  bool bindAssumed = false;
  bool evictionAssumed = false;

  // muster schedules the pod.
  bool ours = false;
  Existence existence = Existence::Exists;
  Exit exit = Exit::None;
  Belonging belonging = Belonging::Settled;
  // The pod's group has counted it so.
  Whereabouts whereabouts = Whereabouts::Absent;
  // The pod is on the agenda, and may need its group worked out again.
  bool touched = false;
  bool needsGrouping = true;
  // The pod's time on a node is in an attempt's record.
  bool accounted = false;

  model::PodId id = model::kNone;
  Group* group = nullptr;
  Symbol namedWorkload;
  size_t memberIndex = 0;
  // Only its group and this leaf are known of a pod that was remembered from stored state.
  std::optional<Symbol> storedLeaf;
  // The pod's controller comes first.
  std::vector<OwnerEntry*> owners;
  // This says why the pod is kept from the engine, apart from its spec's obstacle.
  Symbol hold;
  // The pod names a leaf that its group lacks.
  bool setAside = false;
  Symbol nominatedNode;

  // These budgets have counted the pod.
  std::vector<Budget*> budgets;
  bool countedHealthy = false;

  int bindFailures = 0;
  Symbol bindFailure;
  Time bindAgainAt = 0;
  Time evictAgainAt = 0;
  // muster has given the pod up, or is moving it off its node, for this reason.
  Symbol lostBecause;
  // muster is ending it without its kubelet.
  bool abandoned = false;
  // muster first saw the pod then.
  Time seen = 0;
  // These are the last messages that were sent as an event, and as a condition.
  Symbol announced;
  Symbol marked;

  bool removed() const { return existence != Existence::Exists; }
  bool remembered() const { return existence == Existence::Remembered; }
  bool succeeded() const { return exit == Exit::Succeeded; }
  bool ownersKnown() const { return belonging != Belonging::OwnerUnread; }
  Whereabouts currentWhereabouts() const;
  ObjectRef ref() const;
};

using PodHandle = std::shared_ptr<TrackedPod>;

// muster writes the status of this object.
struct StatusHolder {
  ObjectRef ref;
  manifest::Value seen;
  std::optional<manifest::Value> sent;
  model::Labels annotations;
};

// A gang's latest trouble began with the loss of this member.
struct Setback {
  // The loss was noticed at the first time, and the pod ended at the second.
  Time at = 0;
  Time ended = 0;
  Symbol node;
  // So many members had a node until then.
  int placed = 0;
  // That node went down under the pod.
  bool nodeFailed = false;
};

struct Group : std::enable_shared_from_this<Group> {
  uint64_t serial = 0;
  GroupKey key;
  // This is the last good spec, and is never null.
  std::shared_ptr<const dialect::GroupSpec> spec;
  Time created = 0;
  // These are the PodGroup, while there is one, and what is wrong with it.
  std::unique_ptr<StatusHolder> object;
  Symbol malformed;
  // This member's labels and owners define an automatic group.
  const TrackedPod* definer = nullptr;

  std::vector<PodHandle> members;
  int waiting = 0;
  int placed = 0;
  int remembered = 0;
  bool hasSuccessesToStore = false;
  dialect::MemberPriority memberPriority;

  model::GangId id = model::kNone;
  // The group is a Workload's, and the engine has that Workload.
  bool linked = false;
  Symbol jobUid;
  // The names in the spec came to these. The first is null for a group of one leaf.
  std::unique_ptr<dialect::Leaves> leaves;
  std::shared_ptr<const dialect::NodeRestriction> nodes;
  Symbol queue;
  int minimumPods = 0;
  bool preemptible = true;
  bool shielded = false;
  // A member claims a channel to the GPUs of other nodes.
  bool usesChannel = false;
  // This says why none of the group's pods can start.
  Symbol obstacle;
  model::Blocker blocker = model::Blocker::None;

  // This is null unless its job says something.
  std::unique_ptr<const model::Recovery> statedRecovery;
  Symbol recoveryNotice;
  bool recoveryChanged = false;
  // A member's container last failed by itself then, and a member was last seen to get on with a slow start then.
  Time failedAt = -kNever;
  Time progressedAt = 0;

  std::unique_ptr<Setback> setback;
  // Until then the group outlives its members, since its owner may replace them.
  Time keptUntil = 0;

  bool touched = false;
  bool stale = true;
  bool reshaped = true;
  Time reportAt = kNever;
  Duration reportPause = 0;
  uint64_t reportedEpoch = 0;

  model::Recovery recovery() const { return statedRecovery ? *statedRecovery : model::Recovery(); }
  const std::vector<dialect::SubgroupSpec>& subgroups() const {
    return leaves ? leaves->subgroups() : spec->shape.subgroups;
  }
};

inline GroupKey podGroupKey(const ObjectRef& ref) { return {ref.kind->dialect, ref.namespaceName, ref.name}; }

using GroupHandle = std::shared_ptr<Group>;

// This lists the pods to look at in the next step, or at a later time.
class Agenda {
 public:
  void touch(TrackedPod& record);
  void regroup(TrackedPod& record);
  void touchAt(Time time, TrackedPod& record) { timers_.emplace(time, record.weak_from_this()); }
  void fireTimers(Time now);

  // Both give the pods in order of arrival.
  const std::vector<PodHandle>& sorted();
  std::vector<PodHandle> take();
  bool empty() const { return touched_.empty(); }
  Time nextTimer() const { return timers_.empty() ? kNever : timers_.begin()->first; }

 private:
  std::vector<PodHandle> touched_;
  std::multimap<Time, std::weak_ptr<TrackedPod>> timers_;
};

}  // namespace muster::control
