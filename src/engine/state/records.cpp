#include "engine/state/records.h"

namespace muster::engine {

const Shape& Demand::leadShape() const {
  const auto weight = [](const MemberSet& group) { return group.remaining() * group.shape->size; };
  return *std::ranges::max_element(groups, {}, weight)->shape;
}

model::Gang keeperFor(const model::Gang& gang) {
  return {.name = gang.name,
          .subgroups = {{}},
          .queue = gang.queue,
          .priority = gang.priority,
          .created = gang.created,
          .preemptible = gang.preemptible,
          .keeper = true};
}

bool GangRecord::contains(int part, int descendant) const {
  while (descendant > part) descendant = parentOf(descendant);
  return descendant == part;
}

bool GangRecord::satisfied(int part, bool withHeld) const {
  const Part& it = parts[part];
  return it.have(withHeld) >= it.minPods &&
         std::ranges::count_if(it.children, [&](int child) { return satisfied(child, withHeld); }) >= it.minChildren;
}

bool GangRecord::intact(int part) const {
  return satisfied(part) && std::ranges::all_of(parts[part].children,
                                                [&](int child) { return parts[child].running == 0 || intact(child); });
}

size_t WorkloadRecord::podSetOf(int leaf) const {
  for (size_t index = 0; index < std::min(leaves.size(), spec.podSets.size()); ++index) {
    if (leaf >= leaves[index].front().subgroup && leaf <= leaves[index].back().subgroup) return index;
  }
  return spec.podSets.size();
}

}  // namespace muster::engine
