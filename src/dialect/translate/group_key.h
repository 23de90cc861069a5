#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "dialect/native/directory.h"
#include "dialect/owners/grouping.h"

namespace muster::dialect {

// This tells a group from all others. It is a PodGroup's, a Workload's, or an automatic one.
struct GroupKey {
  // This is Core for an automatic group, which also has its owner's kind and uid unless it is a lone pod.
  Dialect dialect = Dialect::Core;
  Symbol namespaceName;
  std::string name;
  Symbol ownerKind;
  Symbol ownerUid;

  bool automatic() const { return dialect == Dialect::Core; }
  bool ofLonePod() const { return automatic() && ownerKind.empty(); }
  bool ofWorkload() const { return dialect == Dialect::Kueue; }
  // This is the kind of the object that defines the group.
  std::string_view kind() const;

  bool operator==(const GroupKey&) const = default;
  friend size_t hash_value(const GroupKey& key) {
    return std::hash<std::string>{}(key.name) ^ hash_value(key.namespaceName) ^ hash_value(key.ownerUid) << 1;
  }
};

GroupKey workloadKey(const Symbol& namespaceName, std::string_view name);
GroupKey automaticKey(const Pod& pod, const AutomaticGroup& group);
// Kubernetes' own PodGroups leave the queue to their pods, so each tree of them is an automatic group.
GroupKey nativeKey(const native::GroupTree& tree);
// This is absent if the pod names no PodGroup.
std::optional<GroupKey> podGroupNamedBy(const Pod& pod);
// This is empty if no Workload has admitted the pod. For an elastic job it is the name of the first slice.
std::string_view workloadNamedBy(const Pod& pod);

manifest::Value encodeGroupKey(const GroupKey& key);
// This throws InputError.
GroupKey decodeGroupKey(const manifest::Value& stored);

}  // namespace muster::dialect
