#pragma once

#include <limits>
#include <string>
#include <tuple>
#include <vector>

#include "model/pod.h"

namespace muster::model {

// A constraint keeps a subgroup's pods close. A domain of level i is the nodes that agree on the labels of levels 0 to
// i.
struct TopologyConstraint {
  // These are node labels, the widest first.
  std::vector<Symbol> levels;
  // Each is an index into the levels, or -1.
  int required = -1;
  int preferred = -1;
  // No other exclusive subgroup, of any gang, shares its domain of the required level.
  bool exclusive = false;

  bool operator==(const TopologyConstraint&) const = default;
};

// The engine gives each pod of an exclusive subgroup this label, which names the subgroup.
inline constexpr std::string_view kExclusiveToLabel = "muster.dev/exclusive-to";
// An exclusive subgroup's pod that has this label also keeps out the pods with the same value that are not exclusive.
inline constexpr std::string_view kExclusionClassLabel = "muster.dev/exclusion-class";

inline constexpr int kAllChildren = -1;
inline constexpr int kAnyNumber = std::numeric_limits<int>::max();

// A subgroup is satisfied when it has minPods pods beneath it and minChildren satisfied children. Pods belong to
// leaves.
struct Subgroup {
  std::string name;
  // This is an earlier index, or -1 for the root.
  int parent = -1;
  int minPods = 0;
  int minChildren = kAllChildren;
  TopologyConstraint topology;
  // No more of a leaf's pods than this run at a time. The gang's size may move between the two bounds.
  int maxPods = kAnyNumber;
  // The minimum is already lower by this many members that have succeeded, so they do not count towards it.
  int released = 0;
  // An eviction takes all of the subgroup's pods or none, whatever its minimum.
  bool indivisible = false;

  bool operator==(const Subgroup&) const = default;
};

// A template stands for members of a leaf that are placed with the gang even while they have no pods. Their room is
// held until those come.
struct Template {
  int subgroup = 0;
  int count = 0;
  // A member that succeeds is followed by another.
  bool renewed = false;
  Symbol namespaceName;
  std::shared_ptr<const Labels> labels;
  SharedNeeds needs;
  Duration timeLimit = kNever;
  bool neverEnds = false;

  bool operator==(const Template& other) const {
    const auto fields = [](const Template& it) {
      return std::tie(it.subgroup, it.count, it.renewed, it.namespaceName, it.needs, it.timeLimit, it.neverEnds);
    };
    return fields(*this) == fields(other) &&
           (labels == other.labels || (labels && other.labels && *labels == *other.labels));
  }
};

struct Gang {
  // This is "namespace/name". It appears in messages, and breaks ties.
  std::string name;
  // This is the uid of what makes its pods, if it has no object of its own. A gang that replaces it has the same.
  Symbol owner;
  // The root comes first.
  std::vector<Subgroup> subgroups{{.minPods = 1}};
  // This is the id of a leaf queue, or empty for the default queue. A gang in any other queue waits, and is never
  // evicted.
  Symbol queue;
  int priority = 0;
  // This is set for a workload, whose own priority may differ from that of its pods.
  std::optional<int> podPriority;
  // The older gang goes first in line.
  Time created = 0;
  // A gang that is not preemptible is no victim, and runs only within its queue's quota.
  bool preemptible = true;
  bool mayPreempt = true;
  // The pods have a system-critical priority, so they may preempt any other work.
  bool critical = false;
  // The gang evicts nobody until this long after its creation or its own last eviction.
  Duration preemptionDelay = 0;
  // A gang that has run may stay below its minimum for this long before the rest is evicted.
  Duration releaseWhenShortFor = kNever;
  // So many nodes are kept for it in each domain where it runs.
  int spares = 0;
  // The gang's definition is missing or invalid, so it neither starts nor loses a pod.
  bool frozen = false;
  std::vector<Template> templates;
  // The gang has been admitted, so its templates count even while it has no pod, and its queue may be closed.
  bool holdsWithoutPods = false;
  // The engine sets this on a gang that only keeps room for another, or pays for its spares.
  bool keeper = false;

  bool operator==(const Gang&) const = default;
};

}  // namespace muster::model
