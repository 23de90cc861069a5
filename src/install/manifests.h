#pragma once

#include "install/install.h"

namespace muster::install {

// The part of manifests() that says what serve may do. It has no values, and runs nothing.
std::vector<manifest::Value> accessManifests();

}  // namespace muster::install
