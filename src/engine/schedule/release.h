#pragma once

#include "engine/state/cluster.h"

namespace muster::engine {

// Evicts all that the gang runs, for no claimant. Nothing, with nothing changed, if a pod or a budget forbids it.
std::optional<model::Eviction> releaseGang(Cluster& cluster, GangId id, model::EvictionCause cause);

}  // namespace muster::engine
