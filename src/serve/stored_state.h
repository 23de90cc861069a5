#pragma once

#include <optional>

#include "control/controller.h"
#include "kube/client.h"

// What serve keeps in ConfigMaps of kube-system: its settings, for other commands, and past use, for its next start.
namespace muster::serve {

// Those ConfigMaps that are there and may be read, by name, with only their data.
manifest::Value readStoredState(kube::Client& client);

kube::Request storeSettings(const control::Options& options);
// The running scheduler's names and settings. Empty if they are not there.
std::optional<control::Options> settingsIn(const manifest::Value& stored);

kube::Request storeUsage(const control::Controller& controller);
// A record that makes no sense is logged and left out.
void restoreUsage(kube::Client& client, control::Controller& controller);
void restoreUsage(const manifest::Value& stored, control::Controller& controller);

}  // namespace muster::serve
