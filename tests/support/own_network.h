#pragma once

namespace muster::test {

// An address on that network's loopback, which stands for a pod's.
inline constexpr const char* kPodAddress = "10.244.0.2";

// Moves this process, and what it starts from now on, to where nothing but loopback exists. False if it may not.
bool enterOwnNetwork();

}  // namespace muster::test
