#pragma once

#include <vector>

#include "kube/request.h"

namespace muster::serve {

kube::Resource definitionResource();
// The CRDs under assets/crds. They name no conversion webhook: serve adds its own while it runs one.
std::vector<manifest::Value> ownDefinitions();
// Whether a CRD in a cluster is one of those, and so muster's to change.
bool isOwnDefinition(const manifest::Value& definition);

}  // namespace muster::serve
