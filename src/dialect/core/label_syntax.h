#pragma once

#include <string_view>

// What the API server takes as a label.
namespace muster::dialect {

bool isLabelKey(std::string_view text);
bool isLabelValue(std::string_view text);

}  // namespace muster::dialect
