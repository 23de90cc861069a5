#pragma once

#include <optional>
#include <string>

#include "dialect/group.h"

// Kubernetes' own PodGroup and CompositePodGroup, in scheduling.k8s.io from v1alpha2 on.
namespace muster::dialect::native {

inline constexpr std::string_view kApiGroup = "scheduling.k8s.io";
inline constexpr std::string_view kLeafKind = "PodGroup";
inline constexpr std::string_view kCompositeKind = "CompositePodGroup";

// What a PodGroup, a CompositePodGroup and a Job's spec.scheduling have in common.
struct GroupPolicy {
  // So many pods, or child groups, start together. It is absent under the policy `basic`.
  std::optional<int> minimum;
  // All its pods get nodes with one value of this label.
  Symbol topologyKey;
  bool indivisible = false;
  // This names a field that cannot be honoured.
  std::string obstacle;

  bool constrains() const { return minimum || !topologyKey.empty() || !obstacle.empty(); }
  bool operator==(const GroupPolicy&) const = default;
};

struct GroupObject {
  Symbol uid;
  // This names a CompositePodGroup, or is empty.
  Symbol parent;
  Symbol workload;
  GroupPolicy policy;
  Symbol priorityClass;
  std::optional<int> priority;
  std::optional<bool> mayPreempt;
  Time created = 0;

  bool operator==(const GroupObject&) const = default;
};

// Both throw InputError. A gang that states no minimum has the one given.
GroupPolicy decodePolicy(const manifest::Value& spec, std::string_view minimumField, int unstatedMinimum);
GroupObject decodeGroup(const manifest::Value& object, bool composite, Time arrival);
// This gives the subgroup its topology, and says whether it may lose a part.
void applyPolicy(const GroupPolicy& policy, SubgroupSpec& subgroup);

// What a group's conditions are made from.
struct Standing {
  bool scheduled = false;
  // While it is not, this is Unschedulable, SchedulerError or Invalid.
  std::string_view reason;
  std::string message;
  // It has lost its pods to a claimant, for this reason, and has not started again.
  std::string preemption;
};

// The condition that says a group has been placed once stays true for good.
bool wasScheduled(const manifest::Value& conditions);
manifest::Value conditionsFor(manifest::Value conditions, std::string_view apiVersion, bool composite,
                              const Standing& standing, Time now);

}  // namespace muster::dialect::native
