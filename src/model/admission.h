#pragma once

#include "model/gang.h"
#include "model/pod.h"

namespace muster::model {

// Each run of this many pods, by rank, stays in one domain of the level.
struct Slicing {
  Symbol level;
  int size = 0;

  bool operator==(const Slicing&) const = default;
};

// Levels are node labels, looked up in the flavor that the pod set gets.
struct PodSetTopology {
  Symbol required;
  Symbol preferred;
  // The pods may go anywhere, but only on a flavor with a topology.
  bool unconstrained = false;
  // The widest comes first.
  std::vector<Slicing> slices;
  // Pod sets with the same name share a flavor and a domain.
  Symbol group;

  bool stated() const { return !required.empty() || !preferred.empty() || unconstrained || !slices.empty(); }
  bool operator==(const PodSetTopology&) const = default;
};

// These pod labels give a pod's rank in its pod set. The engine does not read them.
struct RankLabels {
  Symbol index;
  // If the pods come from several jobs, this label counts the jobs, and the index starts again in each.
  Symbol jobIndex;
  int firstIndex = 0;

  bool operator==(const RankLabels&) const = default;
};

// The pods of a pod set are, or must be, on nodes with the required labels, and should be on nodes with the others.
struct Neighbourhood {
  Labels required;
  Labels preferred;

  bool operator==(const Neighbourhood&) const = default;
};

struct PodSet {
  Symbol name;
  int count = 1;
  // If this is above 0, the pod set may be granted as few pods as this.
  int minCount = 0;
  // These pods have finished for good, so they take neither quota nor room.
  int reclaimable = 0;
  // If this is present, the pod set's pods may be evicted one by one until so many are left.
  std::optional<int> shrinksTo;
  // So many pods have been evicted in that way. Their quota is held until the grant is lowered, and no room is.
  int shed = 0;
  // One pod costs its queue this much. "pods" is implied where the queue covers it.
  Resources charge;
  // These are the template's, without anything that a flavor adds.
  SharedNeeds needs;
  std::shared_ptr<const Labels> labels;
  PodSetTopology topology;
  RankLabels ranks;
  // If this is above 0, the pods come from several jobs of this size.
  int jobSize = 0;
  // Each of those jobs gets a domain of this node label to itself.
  Symbol exclusiveLabel;
  // The pods start only once the pod sets with these indices have finished, so they may have their room.
  std::vector<int> after;
  // The pods join others that run already, so they get no other flavors than these, and stay near them.
  std::vector<Symbol> flavors;
  // The engine sets this, from where the workload's kin run.
  Neighbourhood neighbourhood;

  bool operator==(const PodSet&) const = default;
};

struct FlavorCharge {
  Symbol resource;
  Symbol flavor;
  // This is for all `count` pods, reclaimable ones included.
  int64_t amount = 0;

  bool operator==(const FlavorCharge&) const = default;
};

struct DomainCount {
  // There is one for each of PodSetGrant::levels.
  std::vector<Symbol> values;
  int count = 0;

  bool operator==(const DomainCount&) const = default;
};

struct PodSetGrant {
  int count = 0;
  std::vector<FlavorCharge> charges;
  // On a flavor with a topology, these record where room was found.
  std::vector<Symbol> levels;
  std::vector<DomainCount> domains;
  // Admission checks add these to the pods.
  Labels nodeSelector;
  std::vector<Toleration> tolerations;

  bool operator==(const PodSetGrant&) const = default;
};

// A grant is the quota that a workload holds.
struct Grant {
  // These are in the order of the workload's pod sets.
  std::vector<PodSetGrant> podSets;
  Time since = 0;

  bool operator==(const Grant&) const = default;
};

// This says whose work a claimant may evict, since no other eviction would let its pods be made.
enum class EvictionReach { Anywhere, OwnNamespace, Nowhere };

// A workload is a job that is admitted whole, and then runs as one gang.
struct Workload {
  Symbol namespaceName;
  std::string name;
  // This tells it from every other workload, across restarts.
  std::string uid;
  // The workloads of one service or elastic job share this. Evictions are remembered by it, or else by the uid.
  std::string lineage;
  // Its pods keep to one topology with those of the others of its lineage that say so.
  bool staysWithKin = false;
  // The order of arrival is the last tie-break in line.
  uint64_t arrival = 0;
  // This is the id of the leaf queue with admission rules that the workload waits in, or that granted it quota.
  Symbol queue;
  std::vector<PodSet> podSets;
  // This keeps all the pod sets together, on any flavor.
  TopologyConstraint topology;
  // The workload adds pods to the one with this uid, which is therefore never its victim.
  std::string extends;
  // The workload is a newer version of those with these uids. It may evict them, whatever its queue's rules say.
  std::vector<std::string> supersedes;
  // A lower precedence goes first in line, then a higher priority, and then the earlier time.
  double precedence = 0;
  int priority = 0;
  Time queued = 0;
  // Against work that is in no queue, the priority of its pods decides, and whether they may preempt.
  int podPriority = 0;
  bool podsMayPreempt = true;
  EvictionReach reach = EvictionReach::Anywhere;
  // The workload had these flavors and got no nodes, so it tries them last. The most recent comes last of all.
  std::vector<Symbol> failedFlavors;
  Duration timeLimit = kNever;
  // This is as in Gang.
  int spares = 0;
  // The workload has no limit, and its pods always restart.
  bool neverEnds = false;
  // muster will bind its pods, and will know them as this workload's. If not, quota alone admits, and no room is held.
  bool placed = true;
  // The workload is another controller's. It holds its quota, and is never a victim.
  bool shielded = false;

  // The workload asks for a grant. Without this and without a grant, it is only known.
  bool waiting = true;
  std::optional<Grant> grant;
  // The workload's checks have passed, so its pods may be bound.
  bool started = false;
  // The workload is being stopped. It holds its quota until the grant is taken away, and no room beyond its pods'.
  bool evicting = false;
  // No workload is admitted while this is set on one with a grant.
  bool blocksOthers = false;

  // These two bear only on its queue's figures. A blocked one would ask for a grant but for an obstacle, such as a
  // stopped queue. Its wait counts from when it was last evicted or reactivated, if that is later than `queued`.
  bool blocked = false;
  Time backInLine = 0;

  bool operator==(const Workload&) const = default;
};

}  // namespace muster::model
