#pragma once

#include <memory>

#include "control/reconciler.h"

namespace muster::control {

// Flex start: answers the admission checks of kueue.x-k8s.io/provisioning-request, through ProvisioningRequests.
std::unique_ptr<Reconciler> makeProvisioning(Outbox& outbox, const Peers& peers);

}  // namespace muster::control
