#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/symbol.h"
#include "base/time.h"
#include "model/quota.h"

namespace muster::model {

inline constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// In the units of Amount. GPUs may be fractional, and those of every maker count under kGpu.
struct Allowance {
  Symbol resource;
  // The guarantee.
  double quota = 0;
  double limit = kUnlimited;
  // For what is left after quotas.
  double weight = 1;
  // Kept from the queue's siblings even while idle.
  double withheld = 0;

  bool operator==(const Allowance&) const = default;
};

struct Queue {
  // Unique across dialects, and not empty.
  Symbol id;
  // As its users know it.
  std::string name;
  // Empty at the top.
  Symbol parent;
  // Queues reclaim only within their family, and from the default queue.
  Symbol family;
  std::vector<Allowance> allowances;
  // Weight for the resources not listed. If absent, the queue's use of them is not governed at all.
  std::optional<double> otherWeight;
  // Higher gets surplus first, is served first and is reclaimed from last.
  int priority = 0;
  Time created = 0;
  // A closed queue starts no new gang.
  bool open = true;
  bool reclaimable = true;
  // Its whole fair share is safe from reclaim, not just its quota.
  bool shareIsGuaranteed = false;
  // How long a gang runs before it can be evicted whole. Absent: as the parent says.
  std::optional<Duration> preemptMinRuntime;
  std::optional<Duration> reclaimMinRuntime;
  // It admits whole workloads, by flavor. Such a queue has no allowances, and its parent and children are like it.
  std::optional<AdmissionRules> admission;

  bool operator==(const Queue&) const = default;
};

// One resource of one queue, descendants included.
struct QueueAmounts {
  Symbol resource;
  double quota = 0;
  double limit = kUnlimited;
  double fairShare = 0;
  double used = 0;
  double usedNonPreemptible = 0;
  double pending = 0;
  // A queue that admits workloads has one entry for each flavor. A waiting workload counts under the first that suits
  // it.
  Symbol flavor;
};

struct QueueState {
  // Empty for the default queue.
  Symbol id;
  std::string name;
  Symbol parent;
  int depth = 0;
  bool open = true;
  std::vector<QueueAmounts> amounts;
  int runningPods = 0;
  int pendingPods = 0;
  int pendingGangs = 0;
  Duration longestWait = 0;
};

// Decayed past use, as a fraction of the cluster's capacity over the same time.
struct PastUse {
  Symbol queue;
  Symbol resource;
  double fraction = 0;
};

// What fairness over time remembers, in a form that can be stored across a restart.
struct UsageHistory {
  Time asOf = 0;
  // The decayed length of the record.
  double seconds = 0;
  std::vector<PastUse> uses;
};

}  // namespace muster::model
