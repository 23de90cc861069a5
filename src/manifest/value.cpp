#include "manifest/value.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace muster::manifest {
namespace {

std::vector<const Member*> sortedWithoutNulls(std::span<const Member> members) {
  std::vector<const Member*> sorted;
  for (const Member& member : members) {
    if (!member.value.isNull()) sorted.push_back(&member);
  }
  std::ranges::sort(sorted, {}, &Member::key);
  return sorted;
}

}  // namespace

Value::Value() = default;
Value::Value(bool boolean) : data_(boolean) {}
Value::Value(int64_t integer) : data_(integer) {}
Value::Value(double number) : data_(number) {}
Value::Value(std::string text) : data_(std::move(text)) {}
Value::Value(std::string_view text) : data_(std::in_place_type<std::string>, text) {}
Value::Value(const char* text) : data_(std::in_place_type<std::string>, text) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value Value::object(std::initializer_list<Member> members) { return fromMembers(members); }

Value Value::fromMembers(std::vector<Member> members) {
  Value made;
  made.data_ = members.empty() ? Members() : Members(std::move(members));
  return made;
}

Value Value::array(std::initializer_list<Value> items) { return fromItems(items); }

Value Value::fromItems(std::vector<Value> items) {
  Value made;
  made.data_ = items.empty() ? Items() : Items(std::move(items));
  return made;
}

void Value::refuseAs(std::string_view expected) const {
  std::string found = isArray() ? "a list" : "a mapping";
  if (isBool()) found = fmt::format("the boolean {}", boolean());
  if (isNumber()) found = fmt::format("the number {}", number());
  if (isText()) found = fmt::format("the string \"{:.60}\"", text());
  const bool needsQuotes = expected == "a string" && (isBool() || isNumber());
  refuseAt(line_, "expected {}, found {}{}", expected, found, needsQuotes ? "; put it in quotes" : "");
}

bool Value::boolean(bool fallback) const {
  if (isNull()) return fallback;
  if (!isBool()) refuseAs("true or false");
  return std::get<bool>(data_);
}

int64_t Value::integer(int64_t fallback) const {
  if (isNull()) return fallback;
  if (isInteger()) return std::get<int64_t>(data_);
  // kubectl sends 2.0 and 1e3 as whole numbers.
  if (!isNumber() || number() != std::floor(number()) || std::abs(number()) > 9e18) refuseAs("a whole number");
  return static_cast<int64_t>(number());
}

double Value::number(double fallback) const {
  if (isNull()) return fallback;
  if (!isNumber()) refuseAs("a number");
  return isInteger() ? static_cast<double>(std::get<int64_t>(data_)) : std::get<double>(data_);
}

std::string_view Value::text(std::string_view fallback) const {
  if (isNull()) return fallback;
  if (!isText()) refuseAs("a string");
  return std::get<std::string>(data_);
}

std::span<const Value> Value::items() const {
  if (isNull()) return {};
  if (!isArray()) refuseAs("a list");
  return std::get<Items>(data_).view();
}

std::span<const Member> Value::members() const {
  if (isNull()) return {};
  if (!isObject()) refuseAs("a mapping");
  return std::get<Members>(data_).view();
}

const Value& Value::operator[](std::string_view key) const {
  static const Value kAbsent;
  // Reconcilers spend more time here than anywhere else.
  const Members* object = std::get_if<Members>(&data_);
  for (const Member& member : object != nullptr ? object->view() : members()) {
    if (member.key == key) return member.value;
  }
  return kAbsent;
}

Value& Value::at(std::string_view key) {
  if (isObject()) {
    for (Member& member : std::get<Members>(data_).edit()) {
      if (member.key == key) return member.value;
    }
  }
  return add(std::string(key), {});
}

Value& Value::add(std::string key, Value value) {
  if (isNull()) data_.emplace<Members>();
  if (!isObject()) refuseAs("a mapping");
  auto& members = std::get<Members>(data_).edit();
  members.push_back({std::move(key), std::move(value)});
  return members.back().value;
}

Value& Value::push(Value item) {
  if (isNull()) data_.emplace<Items>();
  if (!isArray()) refuseAs("a list");
  return std::get<Items>(data_).edit().emplace_back(std::move(item));
}

std::span<Value> Value::editItems() {
  if (items().empty()) return {};
  return std::get<Items>(data_).edit();
}

void Value::erase(std::string_view key) {
  const auto hasKey = [&](const Member& member) { return member.key == key; };
  if (std::ranges::any_of(members(), hasKey)) std::erase_if(std::get<Members>(data_).edit(), hasKey);
}

bool Value::operator==(const Value& other) const {
  if (isInteger() && other.isInteger()) return integer() == other.integer();
  if (isNumber() && other.isNumber()) return number() == other.number();
  if (data_.index() != other.data_.index()) return false;
  if (isBool()) return boolean() == other.boolean();
  if (isText()) return text() == other.text();
  if (isArray())
    return std::get<Items>(data_).sharesWith(std::get<Items>(other.data_)) ||
           std::ranges::equal(items(), other.items());
  if (isNull() || std::get<Members>(data_).sharesWith(std::get<Members>(other.data_))) return true;
  if (members().size() != other.members().size()) return false;
  const auto [mine, theirs] = std::ranges::mismatch(members(), other.members(), {}, &Member::key, &Member::key);
  if (!std::ranges::equal(members().begin(), mine, other.members().begin(), theirs, {}, &Member::value, &Member::value))
    return false;
  return std::ranges::equal(
      sortedWithoutNulls({mine, members().end()}), sortedWithoutNulls({theirs, other.members().end()}),
      [](const Member* one, const Member* two) { return one->key == two->key && one->value == two->value; });
}

}  // namespace muster::manifest
