#include "manifest/yaml_scalar.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>

namespace muster::manifest {
namespace {

bool isOneOf(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

std::optional<Value> resolveInteger(std::string_view digits, bool negative) {
  int base = digits.starts_with('0') ? 8 : 10;
  if (base == 8 && digits.size() > 2) {
    const int letter = digits[1] | ' ';
    if (letter == 'x' || letter == 'o' || letter == 'b') digits.remove_prefix(2);
    if (letter == 'x') base = 16;
    if (letter == 'b') base = 2;
  }
  uint64_t size = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), size, base);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  if (size > std::numeric_limits<int64_t>::max()) return Value((negative ? -1 : 1) * static_cast<double>(size));
  return Value((negative ? -1 : 1) * static_cast<int64_t>(size));
}

std::optional<Value> resolveNumber(std::string_view text) {
  std::string bare(text);
  std::erase(bare, '_');
  std::string_view digits = bare;
  const bool negative = digits.starts_with('-');
  if (negative || digits.starts_with('+')) digits.remove_prefix(1);
  if (digits.find_first_of("0123456789.") != 0) return std::nullopt;
  if (auto integer = resolveInteger(digits, negative)) return integer;
  double size = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), size);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  return Value(negative ? -size : size);
}

}  // namespace

Value resolvePlainScalar(std::string_view text) {
  if (!text.empty() && text.front() >= '0' && text.front() <= '9') {
    if (auto integer = resolveInteger(text, false)) return std::move(*integer);
  }
  if (text.size() <= 5) {
    if (isOneOf(text, {"", "~", "null", "Null", "NULL"})) return {};
    if (isOneOf(text, {"y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"})) return true;
    if (isOneOf(text, {"n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"})) return false;
  }
  if (std::string_view("0123456789+-.").contains(text.front())) {
    if (auto number = resolveNumber(text)) return std::move(*number);
  }
  return text;
}

}  // namespace muster::manifest
