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

// The amounts are in the units of Amount. GPUs may be fractional, and those of every maker count under kGpu.
struct Allowance {
  Symbol resource;
  // This is the stated guarantee.
  double quota = 0;
  double limit = kUnlimited;
  // What is left after quotas is divided by weight.
  double weight = 1;
  // This much is kept from the queue's siblings even while idle.
  double withheld = 0;

  bool operator==(const Allowance&) const = default;
};

struct Queue {
  // The id is unique across dialects, and not empty.
  Symbol id;
  // The queue's users know it by this name.
  std::string name;
  // This is empty at the top.
  Symbol parent;
  // Within a family its own rules apply. Between families, a queue takes back only its stated guarantee.
  Symbol family;
  std::vector<Allowance> allowances;
  // This is the weight for the resources not listed. If it is absent, the queue's use of them is not governed at all.
  std::optional<double> otherWeight;
  // A higher priority gets surplus first, is served first and is reclaimed from last.
  int priority = 0;
  Time created = 0;
  // A closed queue starts no new gang.
  bool open = true;
  bool reclaimable = true;
  // The queue's whole fair share is safe from reclaim, and not just its quota.
  bool shareIsGuaranteed = false;
  // A gang runs this long before it can be evicted whole. Where one is absent, the parent's holds.
  std::optional<Duration> preemptMinRuntime;
  std::optional<Duration> reclaimMinRuntime;
  // The queue admits whole workloads, by flavor. It then has no allowances, and its parent and children are like it.
  std::optional<AdmissionRules> admission;

  bool operator==(const Queue&) const = default;
};

// These are the amounts of one resource in one queue, descendants included.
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
  // This is empty for the default queue.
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

// Past use decays, and is a fraction of the cluster's capacity over the same time.
struct PastUse {
  Symbol queue;
  Symbol resource;
  double fraction = 0;
};

// This is what fairness over time remembers, in a form that can be stored across a restart.
struct UsageHistory {
  Time asOf = 0;
  // This is the decayed length of the record.
  double seconds = 0;
  std::vector<PastUse> uses;
};

}  // namespace muster::model
