#pragma once

#include <functional>
#include <memory>

#include "control/reconciler.h"

namespace muster::control {

// For flex start, this answers the admission checks of kueue.x-k8s.io/provisioning-request, through
// ProvisioningRequests. `serves` tells whether the cluster has a kind.
std::unique_ptr<Reconciler> makeProvisioning(Outbox& outbox, const Peers& peers,
                                             std::function<bool(const Kind&)> serves);

}  // namespace muster::control
