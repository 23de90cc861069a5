#pragma once

#include "manifest/value.h"

namespace muster::manifest {

// This gives the merge patch between them, which holds only while the object is as `before`, so it may replace lists.
Value guardedPatch(const Value& before, const Value& after);

}  // namespace muster::manifest
