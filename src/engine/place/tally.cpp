#include "engine/place/tally.h"

#include <algorithm>

namespace muster::engine {
namespace {

// Pods with few nodes to choose from, and large ones, go first.
double hardnessOf(const MemberSet& group) {
  return group.shape->size / static_cast<double>(group.shape->filter->pool().members().size() + 1);
}

bool moveToFront(std::vector<int>& order, int item) {
  const auto found = std::ranges::find(order, item);
  std::rotate(order.begin(), found, found + 1);
  return found != order.begin();
}

}  // namespace

void Tally::reset(const GangRecord& gang, const Demand& demand, const Goal& goal) {
  demand_ = &demand;
  const auto parts = static_cast<int>(gang.parts.size());
  branches_.resize(parts);
  hardness_.assign(parts, 0);
  for (int index = 0; index < parts; ++index) {
    const Part& part = gang.parts[index];
    Branch& branch = branches_[index];
    // Keeps the vector's storage from one search to the next.
    branch.groups.clear();
    branch = {.parent = gang.parentOf(index),
              .minPods = part.minPods,
              .minChildren = part.minChildren,
              .have = part.have(goal.withHeld),
              .forced = index == 0,
              .children = part.children,
              .groups = std::move(branch.groups)};
  }
  open_.clear();
  taken_.assign(demand.groups.size(), 0);
  for (const MemberSet& group : demand.groups) {
    Branch& leaf = branches_[group.leaf];
    leaf.groups.push_back(static_cast<int>(open_.size()));
    open_.push_back(group.remaining());
    const bool forced = goal.kind == Goal::Aim::Everything || group.leaf == goal.leaf;
    for (int part = group.leaf; part != kNone; part = branches_[part].parent) {
      branches_[part].open += group.remaining();
      branches_[part].forced |= forced;
    }
    if (forced) leaf.minPods = std::max(leaf.minPods, leaf.have + (goal.kind == Goal::Aim::Everything ? leaf.open : 1));
  }
  for (Branch& branch : branches_) {
    const Branch* parent = branch.parent == kNone ? nullptr : &branches_[branch.parent];
    branch.mandatory = branch.forced || (parent->mandatory && parent->minChildren >= std::ssize(parent->children));
  }
  unfinished_ = doomed_ = 0;
  for (int part = parts - 1; part >= 0; --part) {
    Branch& branch = branches_[part];
    if (branch.children.empty()) branch.owed = owedBy(branch);
    if (branch.parent != kNone) branches_[branch.parent].owed += branch.owed;
    arrange(part);
    report(part, 1);
  }
}

// Orders the subgroup's groups and children, whose own are already in order.
void Tally::arrange(int part) {
  Branch& branch = branches_[part];
  branch.cost = std::max(branch.minPods - branch.have, 0);
  if (demand_->groups.size() > 1) {
    std::ranges::stable_sort(branch.groups, std::greater(), [&](int index) {
      return std::pair(demand_->groups[index].taskPriority, hardnessOf(demand_->groups[index]));
    });
    for (const int group : branch.groups)
      hardness_[part] = std::max(hardness_[part], hardnessOf(demand_->groups[group]));
  }
  if (branch.children.empty()) return;
  const bool choosing = branch.minChildren < std::ssize(branch.children);
  std::ranges::stable_sort(branch.children, {}, [&](int index) {
    const Branch& child = branches_[index];
    return std::tuple(!child.able(), !child.forced, choosing ? child.cost : 0, -hardness_[index], -child.cost);
  });
  int cheapest = 0;
  for (int rank = 0; rank < std::ssize(branch.children); ++rank) {
    cheapest += rank < branch.minChildren ? branches_[branch.children[rank]].cost : 0;
    hardness_[part] = std::max(hardness_[part], hardness_[branch.children[rank]]);
  }
  branch.cost = std::max(branch.cost, cheapest);
}

int Tally::owedBy(const Branch& leaf) const {
  return leaf.mandatory || leaf.live() ? std::max(leaf.minPods - leaf.have, 0) : 0;
}

// Adds the subgroup's standing to its parent's counts and to the totals, or takes it out.
void Tally::report(int part, int sign) {
  const Branch& branch = branches_[part];
  if (branch.live() && !branch.ok()) unfinished_ += sign;
  if (branch.live() && !branch.able()) doomed_ += sign;
  if (branch.parent == kNone) return;
  Branch& parent = branches_[branch.parent];
  if (branch.ok()) parent.okChildren += sign;
  if (branch.able()) parent.ableChildren += sign;
  if (branch.ok() || branch.live()) parent.startedChildren += sign;
}

void Tally::change(int leaf, int have, int open) {
  const auto retract = [&](const auto& self, int part) -> void {
    if (branches_[part].parent != kNone) self(self, branches_[part].parent);
    report(part, -1);
  };
  retract(retract, leaf);
  int owed = 0;
  for (int part = leaf; part != kNone; part = branches_[part].parent) {
    Branch& branch = branches_[part];
    branch.have += have;
    branch.fresh += have;
    branch.open += open;
    if (part == leaf) owed = owedBy(branch) - branch.owed;
    branch.owed += owed;
    report(part, 1);
  }
}

void Tally::take(int group, int pods) {
  taken_[group] += pods;
  open_[group] -= pods;
  change(demand_->groups[group].leaf, pods, -pods);
}

void Tally::withhold(int group, int pods) {
  open_[group] -= pods;
  change(demand_->groups[group].leaf, 0, -pods);
}

bool Tally::promote(int group) {
  int part = demand_->groups[group].leaf;
  bool moved = moveToFront(branches_[part].groups, group);
  for (; part != 0; part = branches_[part].parent)
    moved |= moveToFront(branches_[branches_[part].parent].children, part);
  return moved;
}

bool Tally::needed(int part) const {
  const Branch& branch = branches_[part];
  if (branch.ok() || !branch.able()) return false;
  if (branch.live()) return true;
  const Branch& parent = branches_[branch.parent];
  return parent.startedChildren < parent.minChildren && needed(branch.parent);
}

bool Tally::needsPodFrom(int group) const {
  const int leaf = demand_->groups[group].leaf;
  if (open_[group] == 0) return false;
  bool wanted = needed(leaf);
  for (int part = leaf; part != kNone; part = branches_[part].parent) {
    const Branch& branch = branches_[part];
    if (!branch.able()) return false;
    wanted = wanted || (branch.have + branch.owed < branch.minPods && needed(part));
  }
  return wanted;
}

int Tally::leastPods(int part, const std::function<bool(int)>& chosen) const {
  return leastAndOthers(part, chosen).first;
}

std::pair<int, int> Tally::leastAndOthers(int part, const std::function<bool(int)>& chosen) const {
  const Branch& branch = branches_[part];
  int others = 0;
  for (const int group : branch.groups) others += chosen(group) ? 0 : open_[group];
  int forChildren = 0;
  int unforced = branch.minChildren;
  std::vector<int> options;
  for (const int child : branch.children) {
    const auto [least, theirOthers] = leastAndOthers(child, chosen);
    others += theirOthers;
    if (branches_[child].live()) {
      forChildren += least;
      --unforced;
    } else if (branches_[child].able()) {
      options.push_back(least);
    }
  }
  if (unforced < std::ssize(options)) std::ranges::sort(options);
  for (int rank = 0; rank < unforced && rank < std::ssize(options); ++rank) forChildren += options[rank];
  return {std::max(forChildren, branch.minPods - branch.have - others), others};
}

}  // namespace muster::engine
