#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace muster::dialect::cel {

// Each part is capped on its own, so that small quantities keep their thousandths and large ones their size.
struct Quantity {
  int64_t whole = 0;
  int64_t thousandths = 0;

  static std::optional<Quantity> parse(std::string_view text);
  auto operator<=>(const Quantity&) const = default;
};

// A semantic version. Its build metadata plays no part.
struct Version {
  std::array<int64_t, 3> numbers{};
  std::vector<std::string> preRelease;

  static std::optional<Version> parse(std::string_view text);
  std::strong_ordering operator<=>(const Version& other) const;
  bool operator==(const Version&) const = default;
};

struct Value;
struct Fields;
using List = std::shared_ptr<const std::vector<Value>>;
using Map = std::shared_ptr<const Fields>;
// Null for none.
using Optional = std::shared_ptr<const Value>;

struct Value {
  std::variant<bool, int64_t, double, std::string, Quantity, Version, List, Map, Optional> data;

  template <typename Type>
  const Type* as() const {
    return std::get_if<Type>(&data);
  }
  std::string_view typeName() const;
};

struct Fields {
  std::map<std::string, Value, std::less<>> entries;
  // Any other key gives an empty map, and no error.
  bool lenient = false;
};

}  // namespace muster::dialect::cel
