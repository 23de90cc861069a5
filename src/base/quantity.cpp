#include "base/quantity.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace muster {
namespace {

using Wide = __uint128_t;

// Adds the suffix's powers of ten and two; false if it is no suffix.
bool readQuantitySuffix(std::string_view suffix, int& tens, int& twos) {
  if (suffix.empty()) return true;
  if (const size_t step = std::string_view("num kMGTPE").find(suffix[0]);
      suffix.size() == 1 && step != std::string_view::npos && suffix[0] != ' ') {
    tens += 3 * static_cast<int>(step) - 9;
    return true;
  }
  if (const size_t step = std::string_view("KMGTPE").find(suffix[0]);
      suffix.substr(1) == "i" && step != std::string_view::npos) {
    twos = 10 * static_cast<int>(step + 1);
    return true;
  }
  if (suffix[0] != 'e' && suffix[0] != 'E') return false;
  if (suffix.substr(1).starts_with("+-")) return false;
  suffix.remove_prefix(suffix.substr(1).starts_with('+') ? 2 : 1);
  int16_t exponent = 0;
  const auto [end, error] = std::from_chars(suffix.begin(), suffix.end(), exponent);
  tens += exponent;
  return error == std::errc() && end == suffix.end();
}

std::optional<int64_t> parseScaled(std::string_view text, int tens) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  if (number.empty() || number == "." || std::ranges::count(number, '.') > 1) return std::nullopt;

  Wide digits = 0;
  bool fractional = false;
  bool inexact = false;
  for (const char character : number) {
    if (character == '.') {
      fractional = true;
    } else if (digits < Wide{1} << 62) {
      digits = digits * 10 + (character - '0');
      tens -= fractional ? 1 : 0;
    } else {
      inexact |= character != '0';
      tens += fractional ? 0 : 1;
    }
  }
  int twos = 0;
  if (!readQuantitySuffix(text.substr(number.size()), tens, twos)) return std::nullopt;

  digits <<= twos;
  for (; tens > 0 && digits != 0 && digits <= kMaxQuantity; --tens) digits *= 10;
  for (; tens < 0 && digits != 0; ++tens, digits /= 10) inexact |= digits % 10 != 0;
  const auto magnitude = static_cast<int64_t>(std::min<Wide>(digits + (inexact ? 1 : 0), kMaxQuantity));
  return negative ? -magnitude : magnitude;
}

}  // namespace

std::optional<int64_t> parseQuantity(std::string_view text) { return parseScaled(text, 0); }

std::optional<int64_t> parseMilliQuantity(std::string_view text) { return parseScaled(text, 3); }

std::string formatBytes(double bytes) {
  static constexpr std::array kUnits{"", "Ki", "Mi", "Gi", "Ti", "Pi"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.4g}{}", bytes, kUnits[unit]);
}

}  // namespace muster
