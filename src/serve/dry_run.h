#pragma once

#include "kube/client.h"
#include "serve/monitor/monitor.h"

namespace muster::serve {

// Rehearses a takeover whenever the cluster has changed, and logs what is new in the answer. It only reads. It ends by
// throwing Interrupted, on a stop signal. The monitor may be null.
[[noreturn]] void runDry(kube::Client& client, control::Options options, Monitor* monitor);

}  // namespace muster::serve
