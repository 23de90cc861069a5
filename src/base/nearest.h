#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace muster {

// The names that the fewest edits turn `typed` into, nearest first, and among equals in their given order.
std::vector<std::string> nearestNames(std::string_view typed, const std::vector<std::string>& names, size_t count);

}  // namespace muster
