#pragma once

#include <string_view>

#include "manifest/value.h"

namespace muster::dialect {

// A label selector as kubectl's -l takes it, such as "pool=a,zone in (b,c),!spot", as a list of matchExpressions.
// Null for an empty text. Throws InputError.
manifest::Value parseSelectorText(std::string_view text);

}  // namespace muster::dialect
