#pragma once

#include "engine/schedule/queue_policy.h"

namespace muster::engine {

// Parents come before their children, and siblings by name.
std::vector<model::QueueState> queueStates(const Mechanism& mechanism);
model::QuotaState quotaState(Cluster& cluster, const Symbol& queue);

}  // namespace muster::engine
