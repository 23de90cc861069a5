#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace muster {

std::string encodeBase64(std::string_view bytes);
// White space is skipped. Empty if the text is not base64.
std::optional<std::string> decodeBase64(std::string_view text);

}  // namespace muster
