#pragma once

#include "dialect/owners/owner.h"

namespace muster::dialect {

inline constexpr std::string_view kExclusiveTopology = "alpha.jobset.sigs.k8s.io/exclusive-topology";

// Reads the gang that a workload's spec describes, its time limit and whether it is suspended. Throws InputError.
void decodeShapeOf(const manifest::Value& object, Owner& owner);

// KAI's topology annotations, else Kueue's. `topology` stands in where they name no Topology.
TopologyRequest annotatedTopology(const model::Labels& annotations, std::string_view topology = {});

}  // namespace muster::dialect
