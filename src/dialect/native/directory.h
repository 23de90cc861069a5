#pragma once

#include <map>
#include <memory>
#include <set>

#include "dialect/native/pod_group.h"

namespace muster::dialect::native {

struct GroupId {
  Symbol namespaceName;
  Symbol name;
  bool composite = false;

  std::string_view kind() const { return composite ? kCompositeKind : kLeafKind; }
  bool operator==(const GroupId&) const = default;
  bool operator<(const GroupId& other) const {
    return std::tie(namespaceName, name, composite) < std::tie(other.namespaceName, other.name, other.composite);
  }
};

// The groups that are placed together: a PodGroup, or a composite and all beneath it.
struct GroupTree {
  GroupId root;
  Symbol uid;
  Shape shape;
  Symbol priorityClass;
  Time created = 0;
  // This says why none of its pods can start, or is empty.
  std::string obstacle;
  // The obstacle is in how the groups are put together.
  bool invalid = false;

  // The rest of the spec, such as the queue, comes from the pods and their owners.
  void applyTo(GroupSpec& spec) const;
};

// Keeps the PodGroups and the composites, and puts them together.
class GroupDirectory {
 public:
  // With no object, this removes the group. It returns the PodGroups whose trees may have changed.
  std::vector<GroupId> set(const GroupId& id, std::optional<GroupObject> object);
  // The result is null if there is none.
  const GroupObject* find(const GroupId& id) const;
  const std::set<GroupId>& childrenOf(const GroupId& id) const;
  // The group comes first, and its topmost composite last, even if that does not exist.
  std::vector<GroupId> ancestry(const GroupId& id) const;
  // These are the PodGroups beneath a composite, or the PodGroup itself.
  std::vector<GroupId> leavesOf(const GroupId& id) const;
  // The result is null for a PodGroup that asks nothing of a scheduler.
  std::shared_ptr<const GroupTree> treeOf(const GroupId& leaf);

 private:
  void addSubgroup(const GroupId& id, int parent, GroupTree& tree) const;
  std::string faultAbove(const std::vector<GroupId>& path) const;

  std::map<GroupId, GroupObject> objects_;
  std::map<GroupId, std::set<GroupId>> children_;
  // These are by PodGroup.
  std::map<GroupId, std::shared_ptr<const GroupTree>> trees_;
};

}  // namespace muster::dialect::native
