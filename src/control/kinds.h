#pragma once

#include "dialect/translate/kinds.h"

// The controller's callers name objects by the dialects' table of kinds.
namespace muster::control {

using dialect::findKind;
using dialect::Kind;
using dialect::kindFor;
using dialect::kinds;
using dialect::ObjectRef;
using dialect::Role;
using dialect::serviceKind;

}  // namespace muster::control
