#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace muster {

// Every piece, empty ones too, so there is always at least one.
std::vector<std::string_view> split(std::string_view text, char separator);
// The items' texts, with the separator between them: joined(pods, ", ", &Pod::name).
template <typename Items = std::vector<std::string>, typename TextOf = std::identity>
std::string joined(const Items& items, std::string_view separator, const TextOf& textOf = {}) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text.append(before).append(std::invoke(textOf, item));
    before = separator;
  }
  return text;
}
// "a, b, c and 4 more"
std::string someOf(const std::vector<std::string>& names, size_t most = 3);
// "Job team/train", or "Node n1" for an object of no namespace.
std::string titleOf(std::string_view kind, std::string_view namespaceName, std::string_view name);
// Without the ASCII white space at its ends.
std::string_view trimmed(std::string_view text);
bool isUtf8(std::string_view text);

// For example, "w-2" ranks before "w-10".
bool ranksBefore(std::string_view left, std::string_view right);

}  // namespace muster
