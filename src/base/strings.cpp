#include "base/strings.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <span>

namespace muster {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0; start <= text.size(); start += pieces.back().size() + 1) {
    pieces.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return pieces;
}

std::string someOf(const std::vector<std::string>& names, size_t most) {
  const std::string text = joined(std::span(names).first(std::min(most, names.size())), ", ");
  return names.size() > most ? fmt::format("{} and {} more", text, names.size() - most) : text;
}

std::string titleOf(std::string_view kind, std::string_view namespaceName, std::string_view name) {
  return fmt::format("{} {}{}{}", kind, namespaceName, namespaceName.empty() ? "" : "/", name);
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

bool isUtf8(std::string_view text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  return utf8proc_decompose(bytes, std::ssize(text), nullptr, 0, utf8proc_option_t{}) >= 0;
}

bool ranksBefore(std::string_view left, std::string_view right) {
  const auto [leftAt, rightAt] = std::ranges::mismatch(left, right);
  const auto isDigit = [](char character) { return character >= '0' && character <= '9'; };
  const auto leftDigits = std::find_if_not(leftAt, left.end(), isDigit) - leftAt;
  const auto rightDigits = std::find_if_not(rightAt, right.end(), isDigit) - rightAt;
  if (rightAt == right.end() || leftAt == left.end()) return rightAt != right.end();
  return leftDigits != rightDigits ? leftDigits < rightDigits : *leftAt < *rightAt;
}

}  // namespace muster
