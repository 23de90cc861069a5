#include "dialect/translate/leaves.h"

#include <fmt/core.h>

#include "dialect/core/fields.h"

namespace muster::dialect {

Leaves::Leaves(const Shape& shape) : subgroups_(shape.subgroups) {
  std::vector<bool> inner(subgroups_.size());
  for (size_t index = 1; index < inner.size(); ++index) inner[subgroups_[index].parent] = true;
  for (const LeafPattern& pattern : shape.patterns) inner[pattern.leaf.parent] = true;
  for (size_t index = 1; index < inner.size(); ++index) {
    if (!inner[index]) byName_.emplace(subgroups_[index].name, index);
  }
}

LeafOrName Leaves::leafOf(const Shape& shape, const Pod& pod) {
  if (shape.leafOf == nullptr) return 0;
  for (const LeafPattern& pattern : shape.patterns) {
    if (!pod.labels || !model::matches(pattern.selector, *pod.labels)) continue;
    SubgroupSpec leaf = pattern.leaf;
    for (const Symbol& key : pattern.keys) leaf.name += fmt::format("/{}", labelOf(pod, key.view()));
    const auto [found, added] = byName_.emplace(leaf.name, subgroups_.size());
    if (added) subgroups_.push_back(std::move(leaf));
    return found->second;
  }
  std::string name = shape.leafOf(shape, pod);
  const auto found = byName_.find(name);
  if (found == byName_.end()) return name;
  return found->second;
}

LeafOrName onlyLeafOf(const Shape& shape, const Pod& pod) {
  if (shape.leafOf == nullptr) return 0;
  std::string name = shape.leafOf(shape, pod);
  if (name == shape.subgroups[0].name) return 0;
  return name;
}

}  // namespace muster::dialect
