#pragma once

#include "kube/client.h"

namespace muster::bench {

inline constexpr std::string_view kCeiling = "ceiling";

// Binds the benchmark's pending pods to the fake nodes in turn, checking nothing and writing no events, until a stop
// signal. No scheduler can be faster on the same control plane.
void runCeiling(kube::Client& client);

}  // namespace muster::bench
