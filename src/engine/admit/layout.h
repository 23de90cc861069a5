#pragma once

#include "engine/admit/flavors.h"
#include "model/gang.h"

namespace muster::engine {

// The pods of a pod set that take quota and room under the grant.
int activePods(const model::PodSet& podSet, const model::PodSetGrant& grant);

// A granted workload as a gang.
struct Layout {
  struct Leaf {
    int subgroup = 0;
    int firstRank = 0;
    int size = 0;
  };

  model::Gang gang;
  // For each pod set, by rank.
  std::vector<std::vector<Leaf>> leaves;
};

// A frozen gang with no parts.
model::Gang bareGang(const model::Workload& workload);
// With `preferDomains`, its pods would rather be where the grant says that they were put.
Layout layOut(const model::Workload& workload, const model::Grant& grant, const Flavors& flavors, bool preferDomains);

}  // namespace muster::engine
