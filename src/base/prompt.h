#pragma once

#include <string_view>

namespace muster {

// Asks on standard error, and throws Error unless standard input says yes. The message names --force.
void confirmOrFail(std::string_view question);

}  // namespace muster
