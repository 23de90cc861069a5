#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace muster {

// Every piece, empty ones too, so there is always at least one.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string joined(const std::vector<std::string>& parts, std::string_view separator);
// Without the ASCII white space at its ends.
std::string_view trimmed(std::string_view text);
bool isUtf8(std::string_view text);

}  // namespace muster
