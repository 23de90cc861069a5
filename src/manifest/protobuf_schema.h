#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace muster::manifest::schema {

enum class Type {
  // Left out when empty or zero, as in JSON.
  Text,
  Integer,
  Boolean,
  // Kept whenever present: zero and absent mean different things.
  OptionalInteger,
  OptionalBoolean,
  Timestamp,
  MicroTimestamp,
  TextList,
  TextMap,
  QuantityMap,
  Message,
  MessageList,
  // A message whose fields JSON shows in its parent.
  Inline,
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that the tables read best.
struct Field {
  uint32_t number = 0;
  std::string_view name;
  Type type = Type::Text;
  const Field* fields = nullptr;
  size_t fieldCount = 0;

  std::span<const Field> message() const { return {fields, fieldCount}; }
};

using Message = std::span<const Field>;

// Throws Error for a kind that has no table.
Message ofKind(std::string_view kind);
Message listMetadata();

}  // namespace muster::manifest::schema
