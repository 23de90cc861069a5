#pragma once

#include <string_view>

#include "manifest/value.h"

namespace muster::launch {

// A file of assets/launch/cluster, or one member of it, with each {{name}} replaced from the object `values`. A
// placeholder that is a whole string takes the value's type, and null drops the member. The file is parsed first, so
// no value is ever read as YAML.
manifest::Value clusterTemplate(std::string_view file, std::string_view member, const manifest::Value& values);

}  // namespace muster::launch
