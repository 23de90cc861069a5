#pragma once

#include "kube/client.h"
#include "sim/takeover.h"

namespace muster::serve {

// The settings of KAI, Volcano and the coscheduling plugins that muster would not carry on with. It only reads, and
// blocks. What the account may not read adds a warning.
std::vector<sim::Finding> unsupportedPeerSettings(kube::Client& client, const model::Settings& settings,
                                                  std::vector<std::string>& warnings);

}  // namespace muster::serve
