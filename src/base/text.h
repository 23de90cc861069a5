#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace muster {

// "1 pod", "3 pods".
std::string counted(int64_t count, std::string_view noun);
std::string lowerCase(std::string_view text);

}  // namespace muster
