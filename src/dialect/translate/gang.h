#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dialect/core/priorities.h"
#include "dialect/translate/group_key.h"
#include "dialect/translate/queue_directory.h"
#include "dialect/translate/topology_directory.h"
#include "model/pod.h"

// These turn a group and its pods into the model, by the rules of the dialects whose objects they name.
namespace muster::dialect {

// The names in a group's spec are looked up here.
struct Directories {
  const Priorities& priorities;
  const QueueDirectory& queues;
  const TopologyDirectory& topologies;
};

// What a group's pods say of its priority.
struct MemberPriority {
  std::optional<int> highest;
  bool allMayPreempt = true;

  // This returns whether the member changed anything.
  bool add(const PriorityClass& member);
};

struct TranslatedGang {
  // Its `created` and `frozen` are the caller's to set.
  model::Gang gang;
  int minimumPods = 0;
  bool preemptible = true;
  // Outside the queues that guarantee such work its quota, a gang that is not preemptible only has its pods shielded.
  bool shielded = false;
  // Each of the gang's pods and templates must get this.
  NodeRestriction nodes;
  // This names a field that cannot be honoured.
  std::string fault;
};

TranslatedGang translateGang(const GroupKey& key, const GroupSpec& spec, const std::vector<SubgroupSpec>& subgroups,
                             const MemberPriority& members, const Directories& directories);

// The result is in no gang, and cannot be evicted. Its state and its needs are the caller's to set.
model::Pod translatePod(const Pod& pod, OwnerChain owners);
// Within a gang, the pods with a higher one start first and are evicted last.
int taskPriorityOf(const Pod& pod, const GroupKey& key, const Priorities& priorities);
// This holds for a system-critical pod, and for a DaemonSet's.
bool isEssential(const Pod& pod, const Priorities& priorities);
// This names a constraint that the pod or an owner states and that its group does not enforce, or is empty.
std::string unhonouredConstraint(const Pod& pod, OwnerChain owners, const GroupKey& key,
                                 const std::vector<SubgroupSpec>& subgroups, int leaf, bool groupIsBlocked);

// This says what a pod waits for while it has opted out of automatic grouping.
std::string awaitedGroupName();

}  // namespace muster::dialect
