#pragma once

#include <string>

#include "dialect/owners/grouping.h"

// Constraints that a pod or an owner states, and that the pod's group does not enforce. Each function names one, or
// returns nothing.
namespace muster::dialect {

std::string unhonouredExclusivity(const Pod& pod, const SubgroupSpec& leaf);
// In the gang of an admitted Workload there are no `subgroups`, and `leaf` is -1.
std::string unhonouredRequest(const Pod& pod, OwnerChain owners, const std::vector<SubgroupSpec>& subgroups, int leaf);

}  // namespace muster::dialect
