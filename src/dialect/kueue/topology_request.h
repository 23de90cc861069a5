#pragma once

#include "dialect/group.h"
#include "dialect/kueue/names.h"

namespace muster::dialect::kueue {

// From the annotations of a pod or its template. None once Kueue has admitted it, and so chosen its domain.
TopologyRequest topologyRequest(const model::Labels& annotations);
// Names a topology annotation of the pod that its leaf and the subgroups above it do not honour, or is empty.
std::string unhonouredTopology(const Pod& pod, const std::vector<SubgroupSpec>& subgroups, int leaf);

}  // namespace muster::dialect::kueue
