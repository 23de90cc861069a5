#pragma once

#include "engine/state/cluster.h"

namespace muster::engine {

// Evicts all that the gang runs, for no claimant. Changes nothing if a pod, a budget or the brake forbids it.
std::optional<model::Eviction> releaseGang(Cluster& cluster, GangId id, model::EvictionCause cause);

}  // namespace muster::engine
