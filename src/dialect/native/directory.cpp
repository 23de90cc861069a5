#include "dialect/native/directory.h"

#include <fmt/core.h>

#include <algorithm>

namespace muster::dialect::native {
namespace {

constexpr size_t kMostLevels = 4;

GroupId parentOf(const GroupId& id, const GroupObject& object) { return {id.namespaceName, object.parent, true}; }

std::string titleOfGroup(const GroupId& id) {
  return fmt::format("{} {}/{}", id.kind(), id.namespaceName.view(), id.name.view());
}

std::string leafNamedBy(const Shape& /*shape*/, const Pod& pod) { return pod.spec->schedulingGroup.str(); }

}  // namespace

void GroupTree::applyTo(GroupSpec& spec) const {
  const TopologyRequest annotated = spec.shape.subgroups[0].topology;
  spec.shape = shape;
  if (shape.subgroups[0].topology.required.empty()) spec.shape.subgroups[0].topology = annotated;
  spec.priorityClass = priorityClass;
  if (created != kNever) spec.created = created;
  if (!obstacle.empty()) spec.obstacle = obstacle;
}

const GroupObject* GroupDirectory::find(const GroupId& id) const {
  const auto found = objects_.find(id);
  return found == objects_.end() ? nullptr : &found->second;
}

const std::set<GroupId>& GroupDirectory::childrenOf(const GroupId& id) const {
  static const std::set<GroupId> kNoChildren;
  const auto found = children_.find(id);
  return found == children_.end() ? kNoChildren : found->second;
}

std::vector<GroupId> GroupDirectory::ancestry(const GroupId& id) const {
  std::vector path{id};
  for (const GroupObject* at = find(id); at != nullptr && !at->parent.empty(); at = find(path.back())) {
    if (std::ranges::count(path, parentOf(id, *at)) > 0) break;
    path.push_back(parentOf(id, *at));
  }
  return path;
}

std::vector<GroupId> GroupDirectory::leavesOf(const GroupId& id) const {
  std::vector<GroupId> leaves;
  std::set seen{id};
  for (std::vector open{id}; !open.empty();) {
    const GroupId at = open.back();
    open.pop_back();
    if (!at.composite) leaves.push_back(at);
    std::ranges::copy_if(childrenOf(at), std::back_inserter(open),
                         [&](const GroupId& it) { return seen.insert(it).second; });
  }
  return leaves;
}

std::vector<GroupId> GroupDirectory::set(const GroupId& id, std::optional<GroupObject> object) {
  const GroupObject* known = find(id);
  if (known != nullptr && object && known->uid == object->uid) object->created = known->created;
  if (known != nullptr ? object == *known : !object) return {};
  std::vector<GroupId> changed = leavesOf(ancestry(id).back());
  if (known != nullptr && !known->parent.empty()) {
    std::set<GroupId>& siblings = children_[parentOf(id, *known)];
    siblings.erase(id);
    if (siblings.empty()) children_.erase(parentOf(id, *known));
  }
  objects_.erase(id);
  if (object && !object->parent.empty()) children_[parentOf(id, *object)].insert(id);
  if (object) objects_.emplace(id, std::move(*object));
  std::ranges::copy(leavesOf(ancestry(id).back()), std::back_inserter(changed));
  for (const GroupId& leaf : changed) trees_.erase(leaf);
  return changed;
}

// The path is an ancestry whose groups all exist.
std::string GroupDirectory::faultAbove(const std::vector<GroupId>& path) const {
  if (!find(path.back())->parent.empty()) return fmt::format("the parents of {} form a cycle", titleOfGroup(path[0]));
  if (path.size() > kMostLevels)
    return fmt::format("{} is more than {} levels deep", titleOfGroup(path[0]), kMostLevels);
  return {};
}

void GroupDirectory::addSubgroup(const GroupId& id, int parent, GroupTree& tree) const {
  const GroupObject& object = *find(id);
  const GroupObject& root = *find(tree.root);
  const auto fail = [&](std::string fault) {
    tree.invalid |= tree.obstacle.empty();
    if (tree.obstacle.empty()) tree.obstacle = std::move(fault);
  };
  if (!object.policy.obstacle.empty()) fail(fmt::format("{}: {}", titleOfGroup(id), object.policy.obstacle));
  if (object.priority != root.priority || object.workload != root.workload)
    fail(fmt::format("{} has another priority or Workload than {}", titleOfGroup(id), titleOfGroup(tree.root)));
  if (std::string fault = faultAbove(ancestry(id)); !fault.empty()) return fail(std::move(fault));

  // A composite's name must not pass for a PodGroup's. Under `basic`, any one pod or child can run.
  SubgroupSpec subgroup{.name = id.composite ? id.name.str() + "/" : id.name.str(), .parent = parent};
  (id.composite ? subgroup.minChildren : subgroup.minPods) = object.policy.minimum.value_or(1);
  applyPolicy(object.policy, subgroup);
  // A composite that lacks children is not satisfied by those that it has. One without any would be a leaf.
  if (id.composite && std::cmp_less(childrenOf(id).size(), subgroup.minChildren)) {
    if (parent < 0 && tree.obstacle.empty()) {
      tree.obstacle = fmt::format("waiting for {} to have {} groups, of which {} exist", titleOfGroup(id),
                                  subgroup.minChildren, childrenOf(id).size());
    }
    subgroup.minPods = model::kAnyNumber / 1024;
  }
  const int index = parent < 0 ? 0 : tree.shape.add({});
  tree.shape.subgroups[index] = std::move(subgroup);
  for (const GroupId& child : childrenOf(id)) addSubgroup(child, index, tree);
}

std::shared_ptr<const GroupTree> GroupDirectory::treeOf(const GroupId& leaf) {
  if (const auto known = trees_.find(leaf); known != trees_.end()) return known->second;
  const std::vector<GroupId> path = ancestry(leaf);
  GroupTree tree{.root = leaf, .created = kNever};
  if (find(path.back()) == nullptr) {
    tree.obstacle = fmt::format("waiting for {}, which does not exist", titleOfGroup(path.back()));
    return std::make_shared<const GroupTree>(std::move(tree));
  }
  tree.obstacle = faultAbove(path);
  tree.invalid = !tree.obstacle.empty();
  if (tree.invalid) return trees_[leaf] = std::make_shared<const GroupTree>(std::move(tree));
  // The children of a composite that asks nothing are independent.
  const auto root = std::find_if(path.rbegin(), path.rend(), [&](const GroupId& it) {
    return find(it)->policy.constrains() || find(it)->policy.indivisible;
  });
  if (root == path.rend()) return trees_[leaf] = nullptr;
  const GroupObject& object = *find(*root);
  tree = {.root = *root, .uid = object.uid, .priorityClass = object.priorityClass, .created = object.created};
  addSubgroup(*root, -1, tree);
  if (root->composite) tree.shape.leafOf = leafNamedBy;
  const auto shared = std::make_shared<const GroupTree>(std::move(tree));
  for (const GroupId& each : leavesOf(*root)) trees_[each] = shared;
  return shared;
}

}  // namespace muster::dialect::native
