#pragma once

#include <string>
#include <vector>

#include "control/controller.h"
#include "kube/client.h"

// What Kueue and JobSet register with the API server, which goes on calling it after their controllers have stopped.
namespace muster::serve {

// Each object that calls a peer that is not active, what it breaks and the remedy, as a sentence. It only reads, and
// blocks. What the account may not read gets a sentence too.
std::vector<std::string> describeLeftovers(kube::Client& client, control::Peers active);
// Logs the same as warnings, without blocking.
void warnOfLeftovers(kube::Client& client, control::Peers active);

}  // namespace muster::serve
