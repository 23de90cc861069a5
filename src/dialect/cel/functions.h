#pragma once

#include <span>

#include "dialect/cel/value.h"

namespace muster::dialect::cel {

// Operators go by their symbols, and methods have a dot in front. The count includes a method's receiver.
bool isFunction(std::string_view name, size_t arguments);
// Throws Error.
Value call(std::string_view name, std::span<const Value> arguments);

}  // namespace muster::dialect::cel
