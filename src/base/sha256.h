#pragma once

#include <string>
#include <string_view>

namespace muster {

// 64 hexadecimal digits.
std::string sha256Hex(std::string_view text);

}  // namespace muster
