#pragma once

#include "base/deadlines.h"
#include "base/strings.h"
#include "engine/fit/shapes.h"
#include "engine/quota/flavor_ledger.h"
#include "model/gang.h"
#include "model/recovery.h"

namespace muster::engine {

struct Seat {
  NodeId node = kNone;
  Presence presence = Presence::None;
  DeviceSet devices = 0;
};

struct PodRecord {
  Seat seat;
  const Shape* shape = nullptr;
  // This is kNone if the gang has no such leaf.
  int leaf = kNone;
  // This is its gang's, kept here for the loops over a node's pods.
  QueueId queue = kNone;
  int indexAmongPreemptible = 0;
  int indexOnNode = 0;
  int indexInGang = 0;
  // The pod's GPU share is expected to take this much of a device, before it has a node.
  int thousandths = 0;
  // This tells the pod from a later one with the same id. It is 0 in a free slot.
  uint64_t serial = 0;
  // Nobody has heard of a bind of the current batch, so it can be taken back.
  uint64_t boundInBatch = 0;
  // A workload's member costs this beyond what its template was granted. It is null for nearly all.
  std::unique_ptr<Usage> overage;
  model::Pod spec;

  Time declaredEnd() const { return std::min(spec.started + spec.timeLimit, kNever); }
};

// These pods of one gang can stand in for each other. They are in order of rank.
struct MemberSet {
  int leaf = 0;
  const Shape* shape = nullptr;
  uint64_t labelClass = 0;
  int taskPriority = 0;
  std::vector<PodId> pods;
  // The pods before this one have a place.
  int next = 0;

  int remaining() const { return static_cast<int>(pods.size()) - next; }
};

// A demand is the pods to be placed.
struct Demand {
  std::vector<MemberSet> groups;
  Time oldest = kNever;
  Duration timeLimit = 0;

  // This is the shape of the group that takes the most room. There must be one.
  const Shape& leadShape() const;
};

// A part is a subgroup, with counts over all its leaves.
struct Part {
  std::vector<int> children;
  int minPods = 0;
  int minChildren = 0;
  int running = 0;
  int succeeded = 0;
  int held = 0;
  int released = 0;

  int have(bool withHeld = false) const { return running + std::max(succeeded - released, 0) + (withHeld ? held : 0); }
};

// This is what a gang that lost a member knows of the nodes.
struct Restart {
  struct Home {
    NodeId node = kNone;
    int pods = 0;
  };

  // The gang ran on these, in order of rank.
  std::vector<Home> former;
  // The gang failed on these, the latest last.
  std::vector<NodeId> avoided;
  // The room of the pods that it had at `since` is kept as they go.
  Time since = 0;
  Time keptUntil = 0;
  // All this is forgotten then.
  Time until = 0;
};

// A run of a pod set's ranks that is one leaf of the workload's gang.
struct RankRange {
  int subgroup = 0;
  int firstRank = 0;
  int size = 0;
};

// What a gang has if it is a workload's.
//
//   waiting ───────────────► granted ───────► stopping ───────► waiting
//      └───► nominated ───────┘     evicted or ended    the grant is taken away
//
// A nominated workload has usage and no grant while its victims leave.
struct WorkloadRecord {
  model::Workload spec;
  // These are the leaves of each pod set.
  std::vector<std::vector<RankRange>> leaves;
  // The ledger has this from it, for its grant or its nomination. A trial may lift it.
  Usage usage;
  bool usageLifted = false;
  // This part of it is for pods that were shed. A trial may lift that too.
  Usage shedUsage;
  bool shedUsageLifted = false;
  // A trial has lifted this part of it: for the pods that were shed, and for those that it would shed.
  Usage liftedPart;
  // This part of its usage is for its spares.
  Usage spareUsage;
  // Some pod set may shrink.
  bool elastic = false;
  // This is the gang of the candidate for which room is nominated.
  GangId nominatedAs = kNone;
  // Its pods count as terminating from then on.
  std::optional<Time> stoppedAt;
  // A recall goes back to this.
  std::optional<Time> stoppedBeforeAdmission;
  // This is 0 for a grant that was found in the cluster.
  uint64_t admittedInBatch = 0;

  // This returns the number of pod sets if the leaf is in none.
  size_t podSetOf(int leaf) const;
  bool asksForGrant() const { return spec.waiting && !spec.grant; }
};

// What a patient claimant knows from its last search for victims.
struct Deferral {
  Time searchedAt = -kNever;
  // A plan that it found may be worth its loss by then.
  Time dueAt = kNever;
  // Work that starts later is its last choice.
  Time sparesStartsAfter = kNever;
  // Its next search was to be then.
  Time putOffUntil = 0;
  // It does not search for a fair share's victims before then.
  Time reclaimsFrom = 0;
  bool hasVictims = false;
  // It is urgent, and has begun to wait all the same.
  bool waitsThoughUrgent = false;
};

// A gang that has been evicted this often is every claimant's last choice.
inline constexpr int kManyEvictions = 6;

// A gang that must sit out a batch rests this long.
inline constexpr Duration kRest = kSecond;

// Returns a gang whose stand-ins are charged as that one's pods are.
model::Gang keeperFor(const model::Gang& gang);

struct GangRecord {
  bool live = false;
  // This is kNone unless the gang's queue is a leaf of the tree.
  QueueId queue = kNone;
  int running = 0;
  int nominated = 0;
  int pending = 0;
  // The gang is listed in Changes::gangs.
  bool changed = false;
  bool hasTopology = false;
  bool hasMaximum = false;
  // Its pending pods could not run even in an empty cluster, so they take no share.
  bool hopeless = false;
  // For the gang of a Candidate, this is the workload's own.
  GangId candidateOf = kNone;
  int evictions = 0;
  // Its starts and its evictions were taken back this often in that batch.
  int setbacks = 0;
  uint64_t setBackInBatch = 0;
  // In those batches it had a start recalled, or work evicted, and was then left without room. It does not try again.
  uint64_t recalledInVainInBatch = 0;
  uint64_t evictedInVainInBatch = 0;
  std::optional<Time> lastEvicted;
  // It joins no line until then.
  Time restsUntil = 0;
  // It got its room by a reservation. Until then it yields only to a guarantee or to a higher priority.
  Time shieldedUntil = 0;
  // It evicted the work of another queue then, and the borrowers that were already waiting must not profit by that.
  std::optional<Time> reclaimedAt;
  // Patience keeps this.
  Deferral deferral;
  // ShortGangs keeps these.
  std::optional<Time> wholeSince;
  std::optional<Time> shortSince;
  // The gang has had its minimum since then, but an optional subgroup has run below its own.
  std::optional<Time> brokenSince;
  bool shortSinceRestored = false;
  bool hasRun = false;
  std::vector<Part> parts;
  std::vector<PodId> pods;
  // Read this through Cluster::demand.
  Demand demand;
  bool demandIsStale = true;
  model::Gang spec;
  // Restarts keeps this.
  std::unique_ptr<Restart> restart;
  std::unique_ptr<WorkloadRecord> workload;
  // This is null if its job says nothing.
  std::unique_ptr<const model::Recovery> recovery;

  bool extends(const GangRecord& other) const {
    return workload && other.workload && !workload->spec.extends.empty() &&
           workload->spec.extends == other.workload->spec.uid;
  }
  bool supersedes(const GangRecord& other) const {
    return workload && other.workload && std::ranges::count(workload->spec.supersedes, other.workload->spec.uid) > 0;
  }
  static const std::string& keyOf(const model::Workload& it) { return it.lineage.empty() ? it.uid : it.lineage; }
  // This outlasts the gang, and a restart.
  std::string_view key() const {
    if (workload) return keyOf(workload->spec);
    return spec.owner.empty() ? spec.name : spec.owner.view();
  }
  int parentOf(int part) const { return spec.subgroups[part].parent; }
  bool contains(int part, int descendant) const;
  bool satisfied(int part = 0, bool withHeld = false) const;
  // Says whether the gang has its minimum, and no subgroup runs below its own.
  bool intact(int part = 0) const;
  bool restarts(Time now) const { return restart && now < restart->until; }
  bool asksForGrant() const { return workload && workload->asksForGrant(); }
  int podPriority() const { return spec.podPriority.value_or(spec.priority); }
  void shieldFor(Time started, Time waitingSince) {
    shieldedUntil = std::max(shieldedUntil, 2 * started - waitingSince);
  }
  bool hasStarted() const { return running > 0 || parts[0].succeeded > 0; }
};

}  // namespace muster::engine
