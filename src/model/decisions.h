#pragma once

#include <limits>

#include "model/admission.h"
#include "model/quota.h"

namespace muster::model {

enum class Policy { Fragmentation, Pack, Spread };

struct Settings {
  Policy policy = Policy::Fragmentation;
  bool allocate = true;
  bool reserve = true;
  bool preempt = true;
  bool reclaim = true;
  bool consolidate = false;
  Duration reserveAfter = 30 * kMinute;
  // Above 0, past use lowers a queue's weight, and fades by half in this time.
  Duration usageHalfLife = 0;
  double usageWeight = 1;
  AdmissionSettings admission;
};

struct Brakes {
  // Changes are digested, and nothing is decided.
  bool paused = false;
  // Nothing is evicted, not even for a drain.
  bool evictionsPaused = false;
  // Accelerators that evictions may still take. At 0 or below no plan begins; one that has begun may overdraw it.
  int64_t evictionAllowance = std::numeric_limits<int64_t>::max();
};

struct Binding {
  PodId pod = kNone;
  Symbol node;
  std::vector<int> gpus;
};

enum class EvictionCause { Preempted, Reclaimed, Consolidated, StaleGang, HalfBoundGang, Overcommitted, Drained };

// The pods that one gang loses.
struct Eviction {
  GangId gang = kNone;
  std::vector<PodId> pods;
  // All that it had running.
  bool wholeGang = false;
  EvictionCause cause = EvictionCause::Preempted;
  // kNone when a short gang is released.
  GangId claimant = kNone;
  // A sentence that names the claimant and the reason.
  std::string message;
  // Its part of Decisions::evictedAccelerators.
  int64_t accelerators = 0;
};

// Room held for a pending pod while victims terminate. An empty node ends the hold without a bind.
struct Nomination {
  PodId pod = kNone;
  Symbol node;
};

// The engine already counts these as done: bound pods are Bound, victims Terminating, admitted workloads have their
// grant and preempted ones are evicting. To take one back, update the pod or the workload with its true state.
struct Decisions {
  // A gang's minimum is consecutive.
  std::vector<Binding> bindings;
  std::vector<Eviction> evictions;
  std::vector<Nomination> nominations;
  std::vector<Admission> admissions;
  std::vector<Preemption> preemptions;
  // What the evictions and preemptions took. GPU shares are summed, then rounded up.
  int64_t evictedAccelerators = 0;
};

enum class Blocker {
  // It does not wait, or starts at the next decision.
  None,
  MissingMembers,
  // The queue is missing, closed or no leaf, or the gang is frozen.
  Queue,
  Quota,
  FairShare,
  Constraint,
  Capacity,
  Fragmentation,
  SearchBudget,
  // Room is held for it, and the pods there have yet to end.
  HeldRoom,
  Paused,
  EvictionBrake,
};

std::string_view nameOf(Blocker blocker);
std::string_view nameOf(EvictionCause cause);

struct Explanation {
  Blocker blocker = Blocker::None;
  // "gang needs 8 pods, 6 fit: 12 nodes lack nvidia.com/gpu, 2 are tainted"
  std::string message;
  int podsNeeded = 0;
  int podsThatFit = 0;
};

struct GpuCounts {
  double total = 0;
  double allocated = 0;
  // Free, but of no use to the commonest pods where they are.
  double stranded = 0;
};

struct Advice {
  Explanation explanation;
  // The first few waiting gangs that come before it in its queue, and the count of all.
  std::vector<std::string> ahead;
  int aheadCount = 0;
  // Small changes, each of which started the gang when the engine tried it.
  std::vector<std::string> suggestions;
};

}  // namespace muster::model
