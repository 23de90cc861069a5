#pragma once

#include <optional>

#include "fleet/spec.h"
#include "kube/client.h"

// A fleet's ConfigMap. Controllers take their settings from it, and `validate` its defaults.
namespace muster::fleet {

// Settings that are optional and unset are left out.
manifest::Value configMapOf(const Spec& spec);
// Holds the name, the nodes' shape and pools, the grouping and the settings. Throws Error if it was edited into
// nonsense.
Spec specIn(const manifest::Value& configMap);
// What controllers read only when they start, so that a change must restart them.
std::string readOnceIn(const manifest::Value& configMap);
// Empty if the cluster has no such fleet.
std::optional<Spec> storedSpec(kube::Client& client, const std::string& fleet);

}  // namespace muster::fleet
