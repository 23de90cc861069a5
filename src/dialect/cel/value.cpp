#include "dialect/cel/value.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <ranges>

#include "base/quantity.h"

namespace muster::dialect::cel {
namespace {

bool isNumeric(std::string_view text) { return text.find_first_not_of("0123456789") == std::string_view::npos; }

// Empty unless every part is made of letters, digits and hyphens.
std::vector<std::string> identifiersOf(std::string_view text, bool allowLeadingZeros) {
  std::vector<std::string> parts;
  for (const auto range : std::views::split(text, '.')) {
    const std::string_view part(range.begin(), range.end());
    const auto allowed = [](unsigned char it) { return std::isalnum(it) != 0 || it == '-'; };
    if (part.empty() || !std::ranges::all_of(part, allowed)) return {};
    if (!allowLeadingZeros && part.size() > 1 && part[0] == '0' && isNumeric(part)) return {};
    parts.emplace_back(part);
  }
  return parts;
}

}  // namespace

std::optional<Quantity> Quantity::parse(std::string_view text) {
  const auto whole = parseQuantity(text);
  const auto thousandths = parseMilliQuantity(text);
  if (!whole || !thousandths) return std::nullopt;
  return Quantity{*whole, *thousandths};
}

std::optional<Version> Version::parse(std::string_view text) {
  const size_t plus = text.find('+');
  if (plus != std::string_view::npos && identifiersOf(text.substr(plus + 1), true).empty()) return std::nullopt;
  text = text.substr(0, plus);
  Version version;
  const size_t hyphen = text.find('-');
  if (hyphen != std::string_view::npos) {
    version.preRelease = identifiersOf(text.substr(hyphen + 1), false);
    if (version.preRelease.empty()) return std::nullopt;
  }
  const std::vector<std::string> numbers = identifiersOf(text.substr(0, hyphen), false);
  if (numbers.size() != version.numbers.size()) return std::nullopt;
  for (size_t at = 0; at < numbers.size(); ++at) {
    const std::string_view digits = numbers[at];
    if (!isNumeric(digits) || std::from_chars(digits.begin(), digits.end(), version.numbers[at]).ec != std::errc())
      return std::nullopt;
  }
  return version;
}

std::strong_ordering Version::operator<=>(const Version& other) const {
  if (numbers != other.numbers) return numbers <=> other.numbers;
  if (preRelease.empty() || other.preRelease.empty()) return preRelease.empty() <=> other.preRelease.empty();
  // Numbers come before words, and compare by value.
  const auto rank = [](std::string_view part) {
    return std::tuple(!isNumeric(part), isNumeric(part) ? part.size() : 0, part);
  };
  return std::lexicographical_compare_three_way(
      preRelease.begin(), preRelease.end(), other.preRelease.begin(), other.preRelease.end(),
      [&](const std::string& left, const std::string& right) { return rank(left) <=> rank(right); });
}

std::string_view Value::typeName() const {
  static constexpr std::array kNames{"bool",   "int",  "double", "string",  "quantity",
                                     "semver", "list", "map",    "optional"};
  return kNames[data.index()];
}

}  // namespace muster::dialect::cel
