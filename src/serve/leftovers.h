#pragma once

#include <string>
#include <vector>

#include "control/controller.h"
#include "kube/client.h"

// What Kueue and JobSet register with the API server, which goes on calling it after their controllers have stopped.
namespace muster::serve {

// "kueue" or "jobset" for a webhook configuration, API service or CRD that calls that project. Otherwise empty.
std::string_view peerCalledBy(const manifest::Value& object);
// The same for a webhook's clientConfig, by the name of its Service.
std::string_view peerServing(const manifest::Value& clientConfig);
// Every such object, whether or not its peer is active. Blocks, and throws Error.
std::vector<manifest::Value> findPeerRegistrations(kube::Client& client);

// Each object that calls a peer that is not active, what it breaks and the remedy, as a sentence. It only reads, and
// blocks. What the account may not read gets a sentence too.
std::vector<std::string> describeLeftovers(kube::Client& client, control::Peers active);
// Logs the same as warnings, without blocking.
void warnOfLeftovers(kube::Client& client, control::Peers active);

}  // namespace muster::serve
