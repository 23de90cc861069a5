#pragma once

#include <vector>

#include "manifest/value.h"

namespace muster::test {

// muster's CRDs of Kueue's kinds, made to behave as Kueue's own do: they lack muster's label, and each version has only
// its own spelling of a renamed field. They name no conversion.
std::vector<manifest::Value> outlineOfKueuesDefinitions();

}  // namespace muster::test
