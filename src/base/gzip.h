#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace muster {

std::string gzip(std::string_view bytes);
// Empty if the bytes are not whole gzip data, or unpack to more than so many.
std::optional<std::string> gunzip(std::string_view packed, size_t mostBytes);

}  // namespace muster
