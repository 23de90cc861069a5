#pragma once

#include <optional>

#include "control/controller.h"
#include "kube/client.h"

// What serve keeps in ConfigMaps of kube-system: its settings, for other commands, and past use, for its next start.
namespace muster::serve {

kube::Request storeSettings(const control::Options& options);
// The running scheduler's names and settings. Empty if they are not there, or may not be read.
std::optional<control::Options> loadSettings(kube::Client& client);

kube::Request storeUsage(const control::Controller& controller);
// A record that makes no sense is logged and left out.
void restoreUsage(kube::Client& client, control::Controller& controller);

}  // namespace muster::serve
