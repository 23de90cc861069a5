#pragma once

#include <string_view>
#include <vector>

#include "dialect/core/pod.h"
#include "model/admission.h"

namespace muster::dialect::kueue {

// This says where a pod belongs in its Workload. A number is -1 where the pod does not say.
struct PodRank {
  std::string_view podSet;
  int job = -1;
  int index = -1;
};

PodRank rankInWorkload(const Pod& pod, const std::vector<model::PodSet>& podSets);

// Of two pod sets that share a group, the smaller leads, and the other's indexes go on from its own. That does not hold
// under the label of a kind that starts each pod set from 0.
void numberOnFromLeaders(std::vector<model::PodSet>& podSets);

}  // namespace muster::dialect::kueue
