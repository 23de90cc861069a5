#pragma once

#include <string>
#include <variant>
#include <vector>

#include "base/hash_map.h"
#include "dialect/group.h"

namespace muster::dialect {

// This is the index of a pod's leaf, or the name of the leaf that it asks for and that is missing.
using LeafOrName = std::variant<int, std::string>;

// The subgroups of a shape that has several: its own, and then those that its patterns have grown.
class Leaves {
 public:
  explicit Leaves(const Shape& shape);

  const std::vector<SubgroupSpec>& subgroups() const { return subgroups_; }
  // The shape is the one that this was made from. A pod that matches a pattern may add a subgroup.
  LeafOrName leafOf(const Shape& shape, const Pod& pod);

 private:
  std::vector<SubgroupSpec> subgroups_;
  TextMap<int> byName_;
};

// This is for a shape whose root is its only leaf.
LeafOrName onlyLeafOf(const Shape& shape, const Pod& pod);

}  // namespace muster::dialect
