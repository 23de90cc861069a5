#pragma once

#include <string>
#include <string_view>

namespace muster {

// 40 hexadecimal digits. For names that other programs derive the same way; not for security.
std::string sha1Hex(std::string_view text);

}  // namespace muster
