#pragma once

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
  // Anywhere, but on a flavor with a topology.
  bool unconstrained = false;
  // Widest first.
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

struct PodSet {
  Symbol name;
  int count = 1;
  // Above 0, it may be granted as few as this.
  int minCount = 0;
  // Pods that have finished for good: they take neither quota nor room.
  int reclaimable = 0;
  // What one pod costs its queue. "pods" is implied where the queue covers it.
  Resources charge;
  // Of the template, without anything that a flavor adds.
  SharedNeeds needs;
  std::shared_ptr<const Labels> labels;
  PodSetTopology topology;
  RankLabels ranks;
  // Above 0, its pods come from several jobs of this size.
  int jobSize = 0;
  // Each of those jobs gets a domain of this node label to itself.
  Symbol exclusiveLabel;
  // Its pods start only once these pod sets have finished, so it may have their room. These are indices.
  std::vector<int> after;

  bool operator==(const PodSet&) const = default;
};

struct FlavorCharge {
  Symbol resource;
  Symbol flavor;
  // For all `count` pods, reclaimable ones included.
  int64_t amount = 0;

  bool operator==(const FlavorCharge&) const = default;
};

struct DomainCount {
  // One for each of PodSetGrant::levels.
  std::vector<Symbol> values;
  int count = 0;

  bool operator==(const DomainCount&) const = default;
};

struct PodSetGrant {
  int count = 0;
  std::vector<FlavorCharge> charges;
  // On a flavor with a topology: where room was found. Only a record; the engine does not read it back.
  std::vector<Symbol> levels;
  std::vector<DomainCount> domains;
  // What admission checks add to the pods.
  Labels nodeSelector;
  std::vector<Toleration> tolerations;

  bool operator==(const PodSetGrant&) const = default;
};

// Quota that a workload holds.
struct Grant {
  // In the order of the workload's.
  std::vector<PodSetGrant> podSets;
  Time since = 0;

  bool operator==(const Grant&) const = default;
};

// A job that is admitted whole, and then runs as one gang.
struct Workload {
  Symbol namespaceName;
  std::string name;
  // This tells it from every other workload, across restarts.
  std::string uid;
  // The order of arrival is the last tie-break in line.
  uint64_t arrival = 0;
  // The id of a leaf queue with admission rules: the one that it waits in, or that granted it quota.
  Symbol queue;
  std::vector<PodSet> podSets;
  // Its place in line: lower precedence, then higher priority, then the earlier time.
  double precedence = 0;
  int priority = 0;
  Time queued = 0;
  // Against work that is in no queue, the priority of its pods decides, and whether they may preempt.
  int podPriority = 0;
  bool podsMayPreempt = true;
  Duration timeLimit = kNever;
  // It has no limit, and its pods always restart.
  bool neverEnds = false;
  // muster will bind its pods, and will know them as this workload's. If not, quota alone admits, and no room is held.
  bool placed = true;
  // Another controller's: it holds its quota, and is never a victim.
  bool shielded = false;

  // It asks for a grant. Without this and without a grant, it is only known.
  bool waiting = true;
  std::optional<Grant> grant;
  // Its checks have passed, so its pods may be bound.
  bool started = false;
  // It is being stopped. It holds its quota until the grant is taken away, and no room beyond its pods'.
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
