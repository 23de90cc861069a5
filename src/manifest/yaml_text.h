#pragma once

#include <string_view>

#include "manifest/value.h"

namespace muster::manifest {

// As parseYaml, but each scalar other than null is the text that was written: 3.10 stays "3.10", and `no` stays "no".
Value parseYamlAsText(std::string_view text);

}  // namespace muster::manifest
