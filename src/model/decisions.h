#pragma once

#include <limits>

#include "model/admission.h"
#include "model/quota.h"

namespace muster::model {

// How the nodes that fit a pod are compared.
enum class ScorePolicy { Fragmentation, Pack, Spread };

struct Settings {
  ScorePolicy policy = ScorePolicy::Fragmentation;
  bool allocate = true;
  bool reserve = true;
  bool preempt = true;
  bool reclaim = true;
  bool consolidate = false;
  Duration reserveAfter = 30 * kMinute;
  // Where room keeps coming free, a claimant waits this long before it looks for victims. At 0 it never waits.
  Duration patience = 3 * kMinute;
  // When this is above 0, past use lowers a queue's weight, and fades by half in this time.
  Duration usageHalfLife = 0;
  double usageWeight = 1;
  AdmissionSettings admission;
};

struct BrakeSettings {
  // The engine takes in changes and decides nothing.
  bool paused = false;
  // Nothing is evicted, not even for a drain.
  bool evictionsPaused = false;
  // Evictions may still take this many accelerators. At 0 or below no plan begins, but one plan may overdraw it.
  int64_t evictionAllowance = std::numeric_limits<int64_t>::max();
  // If this is present, work that takes back its stated guarantee draws on it instead, as do system-critical pods.
  std::optional<int64_t> guaranteeAllowance;
};

struct Binding {
  PodId pod = kNone;
  Symbol node;
  std::vector<int> gpus;
};

struct Admission {
  GangId workload = kNone;
  Grant grant;
};

enum class EvictionCause {
  Preempted,
  Reclaimed,
  Consolidated,
  StaleGang,
  HalfBoundGang,
  Overcommitted,
  Drained,
  // The gang lost a node or a device.
  NodeFailures,
  // A member could not start, or keep running.
  StuckGang,
  // The gang had borrowed a spare node, which its claimant now needs.
  SpareNeeded,
  // Only workloads are evicted for the rest.
  ReclaimedWhileBorrowing,
  FairSharing,
  // The claimant is outside the queues that admit workloads, and its pods have a higher priority.
  Outranked,
};

// What one gang loses.
struct Eviction {
  GangId gang = kNone;
  // A workload is stopped through its job, so this is empty if the next is set.
  std::vector<PodId> pods;
  bool ofWorkload = false;
  // The pods are a workload's, which goes on without them. Its pod sets count them as shed.
  bool shrinks = false;
  // The gang loses all that it had running.
  bool wholeGang = false;
  EvictionCause cause = EvictionCause::Preempted;
  // This is kNone when the room is for nobody, as after a drain.
  GangId claimant = kNone;
  // This sentence names the claimant and the reason.
  std::string message;
  // The brake counts these. GPU shares are summed over the decision, and then rounded up.
  int64_t accelerators = 0;
  // They were drawn on BrakeSettings::guaranteeAllowance.
  bool forGuarantee = false;
};

// Room is held for a pending pod while victims terminate. An empty node ends the hold without a bind.
struct Nomination {
  PodId pod = kNone;
  Symbol node;
};

// An admitted workload has lost nodes, or is whole again.
struct Repair {
  GangId workload = kNone;
  // This is empty once it is whole.
  std::vector<Symbol> lostNodes;
  // This says where its pods are now, if its grant records that.
  std::optional<Grant> grant;
};

// The engine already counts these as done: bound pods are Bound, victims Terminating, admitted workloads have their
// grant and evicted ones are evicting. To take one back, update the pod or the workload with its true state.
struct Decisions {
  // The bindings of a gang's minimum are consecutive.
  std::vector<Binding> bindings;
  std::vector<Eviction> evictions;
  std::vector<Nomination> nominations;
  std::vector<Admission> admissions;
  std::vector<Repair> repairs;
};

// What the engine has learnt about a gang, and would forget with it or at a restart.
struct GangHistory {
  std::optional<Time> lastEvicted;
  // The gang has run below its minimum since then.
  std::optional<Time> shortSince;
  // Each earlier eviction counts against evicting the gang again.
  int evictions = 0;
  // These are the keys of the gangs that have evicted this one. A workload's key is its uid.
  std::vector<std::string> evictedBy;
  // The gang has yet to replace the members that it lost with these nodes.
  std::vector<Symbol> lostNodes;
  std::vector<Symbol> spares;

  bool operator==(const GangHistory&) const = default;
};

struct GpuCounts {
  double total = 0;
  double allocated = 0;
  // These are free, but of no use to the commonest pods where they are.
  double stranded = 0;
};

enum class Blocker {
  // The gang does not wait, or starts at the next decision.
  None,
  MissingMembers,
  // The queue is missing, closed or no leaf, or the gang is frozen, or another workload must go first.
  Queue,
  Quota,
  FairShare,
  Constraint,
  Capacity,
  Fragmentation,
  SearchBudget,
  // Room is held for the gang, and the pods there have yet to end.
  HeldRoom,
  Paused,
  EvictionBrake,
};

// Says why a workload has no grant, in the terms that its status uses.
enum class WaitReason {
  // It has a grant, asks for none, or gets one at the next decision.
  None,
  // Its queue is missing, closed or no leaf.
  Queue,
  NoMatchingFlavor,
  ExceedsMaxQuota,
  Quota,
  // Quota allows it, but its pods fit nowhere.
  Placement,
  Victims,
  // An earlier workload goes first.
  Order,
  // Another workload has blocksOthers set.
  Blocked,
};

std::string_view nameOf(Blocker blocker);
std::string_view nameOf(EvictionCause cause);

// Says why a gang waits. The message changes rarely, since it is written to pods.
struct Explanation {
  Blocker blocker = Blocker::None;
  // An example is "gang needs 8 pods, 6 fit: 12 nodes lack nvidia.com/gpu, 2 are tainted".
  std::string message;
  int podsNeeded = 0;
  int podsThatFit = 0;
  WaitReason reason = WaitReason::None;
};

struct Advice {
  Explanation explanation;
  // These name the first few waiting gangs that come before it in its queue, and count them all.
  std::vector<std::string> ahead;
  int aheadCount = 0;
  // These name the first few gangs that have the quota or the reservation that it waits for, the largest first, and
  // count them all. An example is "team/train (16 nvidia.com/gpu of flavor h100, in queue lab)".
  std::vector<std::string> holders;
  int holderCount = 0;
  // Each of these small changes started the gang when the engine tried it.
  std::vector<std::string> suggestions;
};

}  // namespace muster::model
