#pragma once

#include "manifest/value.h"

namespace muster::manifest {

// What an unquoted scalar means to kubectl: YAML 1.1, except that dates and numbers in base 60 stay text.
Value resolvePlainScalar(std::string_view text);

}  // namespace muster::manifest
