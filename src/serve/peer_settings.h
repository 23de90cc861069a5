#pragma once

#include "control/controller.h"
#include "kube/client.h"
#include "sim/takeover.h"

namespace muster::serve {

// Leaves preempt and reclaim out of the settings where Volcano's own configuration does, or did before it was deleted.
// The result says so, and is empty if nothing changes.
std::string followVolcanoActions(kube::Client& client, control::Options& options);

// The settings of KAI, Volcano and the coscheduling plugins that muster would not carry on with. It only reads, and
// blocks. What the account may not read adds a warning.
std::vector<sim::Finding> unsupportedPeerSettings(kube::Client& client, const model::Settings& settings,
                                                  std::vector<std::string>& warnings);

}  // namespace muster::serve
