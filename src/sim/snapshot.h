#pragma once

#include "kube/client.h"
#include "sim/loader.h"

namespace muster::sim {

// In the usual version, else in the one that the server prefers. Empty if it does not have the kind.
std::optional<kube::Resource> servedResource(kube::Client& client, const control::Kind& kind);

// Lists everything that bears on scheduling, and writes nothing. With a namespace, only that namespace's objects.
// Returns the kinds that the user may not list and that a decision needs, such as "nodes". Without those of a whole
// cluster it stops early.
std::vector<std::string> takeSnapshot(kube::Client& client, Loader& loader, std::string_view onlyNamespace = {});

// The message of the pod's latest FailedScheduling event; empty if there is none, or it may not be read.
std::string latestSchedulingEvent(kube::Client& client, const dialect::Pod& pod);

}  // namespace muster::sim
