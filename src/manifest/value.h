#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "manifest/shared_list.h"

namespace muster::manifest {

struct Member;

// A JSON value that remembers its line. Reading what is absent gives null, so paths chain: pod["spec"]["nodeName"].
// A copy is cheap. What was read from a value before an edit is to be read again after it.
class Value {
 public:
  Value();
  Value(bool boolean);
  Value(int64_t integer);
  template <std::integral Integer>
  Value(Integer integer) : Value(static_cast<int64_t>(integer)) {}
  Value(double number);
  Value(std::string text);
  Value(std::string_view text);
  Value(const char* text);
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  static Value object(std::initializer_list<Member> members = {});
  static Value fromMembers(std::vector<Member> members);
  static Value array(std::initializer_list<Value> items = {});
  static Value fromItems(std::vector<Value> items);

  bool isNull() const { return data_.index() == 0; }
  bool isBool() const { return std::holds_alternative<bool>(data_); }
  bool isInteger() const { return std::holds_alternative<int64_t>(data_); }
  bool isNumber() const { return isInteger() || std::holds_alternative<double>(data_); }
  bool isText() const { return std::holds_alternative<std::string>(data_); }
  bool isArray() const { return std::holds_alternative<Items>(data_); }
  bool isObject() const { return std::holds_alternative<Members>(data_); }

  // Null reads as the fallback, or as empty. Any other wrong type throws InputError with this value's line.
  bool boolean(bool fallback = false) const;
  int64_t integer(int64_t fallback = 0) const;
  double number(double fallback = 0) const;
  std::string_view text(std::string_view fallback = {}) const;
  std::span<const Value> items() const;
  std::span<const Member> members() const;
  const Value& operator[](std::string_view key) const;

  // The member to write to, added if absent. These turn null into an object or an array.
  Value& at(std::string_view key);
  // Does not look for the key first: for readers that know it is new.
  Value& add(std::string key, Value value);
  Value& push(Value item);
  std::span<Value> editItems();
  void erase(std::string_view key);

  // Counts from 1; 0 when the value came from no file.
  int line() const { return line_; }
  void setLine(int line) { line_ = line; }

  // Lines and the order of members play no part.
  bool operator==(const Value& other) const;

 private:
  using Items = SharedList<Value>;
  using Members = SharedList<Member>;

  [[noreturn]] void refuseAs(std::string_view expected) const;

  std::variant<std::monostate, bool, int64_t, double, std::string, Items, Members> data_;
  int line_ = 0;
};

struct Member {
  std::string key;
  Value value;
};

}  // namespace muster::manifest
