#pragma once

#include "engine/flavor/flavor_policy.h"
#include "model/node_demand.h"

namespace muster::engine {

// Goes through the waiting work in order, as if each gang that its queue allows got its nodes. It changes nothing.
model::NodeDemand surveyNodeDemand(const Mechanism& mechanism, FlavorPolicy& policy);

}  // namespace muster::engine
