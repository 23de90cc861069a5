#include "dialect/cel/functions.h"

#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace muster::dialect::cel {
namespace {

using Arguments = std::span<const Value>;

template <typename Type>
const Type& expect(const Value& value) {
  if (value.as<Type>() == nullptr) fail("expected {}, found {}", Value{Type{}}.typeName(), value.typeName());
  return *value.as<Type>();
}

const std::string& textOf(const Value& value) { return expect<std::string>(value); }

std::optional<long double> numberOf(const Value& value) {
  if (const auto* integer = value.as<int64_t>()) return static_cast<long double>(*integer);
  return value.as<double>() != nullptr ? std::optional<long double>(*value.as<double>()) : std::nullopt;
}

bool equal(const Value& left, const Value& right) {
  if (numberOf(left) && numberOf(right)) return numberOf(left) == numberOf(right);
  if (left.data.index() != right.data.index()) return false;
  if (const List* list = left.as<List>()) return std::ranges::equal(**list, *expect<List>(right), equal);
  if (const Map* map = left.as<Map>()) {
    return std::ranges::equal((*map)->entries, expect<Map>(right)->entries, [](const auto& one, const auto& other) {
      return one.first == other.first && equal(one.second, other.second);
    });
  }
  if (const Optional* held = left.as<Optional>(); held != nullptr && *held && expect<Optional>(right))
    return equal(**held, *expect<Optional>(right));
  return left.data == right.data;
}

std::partial_ordering order(Arguments in) {
  if (numberOf(in[0]) && numberOf(in[1])) return *numberOf(in[0]) <=> *numberOf(in[1]);
  if (const bool* flag = in[0].as<bool>()) return *flag <=> expect<bool>(in[1]);
  if (in[0].as<Quantity>() != nullptr || in[0].as<Version>() != nullptr)
    fail("a {} is compared with compareTo, isLessThan or isGreaterThan", in[0].typeName());
  return textOf(in[0]) <=> textOf(in[1]);
}

int64_t compareTo(Arguments in) {
  const std::strong_ordering ordering = in[0].as<Version>() != nullptr
                                            ? expect<Version>(in[0]) <=> expect<Version>(in[1])
                                            : expect<Quantity>(in[0]) <=> expect<Quantity>(in[1]);
  return ordering < 0 ? -1 : ordering > 0 ? 1 : 0;
}

Value contains(Arguments in) {
  if (const Map* map = in[1].as<Map>()) return {(*map)->entries.contains(textOf(in[0]))};
  return {std::ranges::any_of(*expect<List>(in[1]), [&](const Value& item) { return equal(item, in[0]); })};
}

template <char Operator>
Value arithmetic(Arguments in) {
  if (const double* left = in[0].as<double>(); left != nullptr && Operator != '%') {
    const double right = expect<double>(in[1]);
    if (Operator == '/') return {*left / right};
    return {Operator == '+' ? *left + right : Operator == '-' ? *left - right : *left * right};
  }
  const __int128_t left = expect<int64_t>(in[0]);
  const __int128_t right = expect<int64_t>(in[1]);
  __int128_t result = Operator == '+' ? left + right : Operator == '-' ? left - right : left * right;
  if (Operator == '/' || Operator == '%') {
    if (right == 0) fail("division by zero");
    result = Operator == '/' ? left / right : left % right;
  }
  if (result != static_cast<int64_t>(result)) fail("integer overflow");
  return {static_cast<int64_t>(result)};
}

Value add(Arguments in) {
  if (const auto* text = in[0].as<std::string>()) return {*text + textOf(in[1])};
  if (in[0].as<List>() == nullptr) return arithmetic<'+'>(in);
  auto joined = std::make_shared<std::vector<Value>>(*expect<List>(in[0]));
  std::ranges::copy(*expect<List>(in[1]), std::back_inserter(*joined));
  return {List(joined)};
}

Value negate(Arguments in) {
  if (const double* number = in[0].as<double>()) return {-*number};
  return arithmetic<'-'>(std::array{Value{int64_t{0}}, in[0]});
}

Value sizeOf(Arguments in) {
  if (const List* list = in[0].as<List>()) return {std::ssize(**list)};
  if (const Map* map = in[0].as<Map>()) return {std::ssize((*map)->entries)};
  return {std::ranges::count_if(textOf(in[0]), [](char byte) { return (byte & 0xc0) != 0x80; })};
}

Value matches(Arguments in) {
  // A selector meets every device with the same pattern.
  thread_local std::unique_ptr<re2::RE2> last;
  if (!last || last->pattern() != textOf(in[1])) last = std::make_unique<re2::RE2>(textOf(in[1]), re2::RE2::Quiet);
  if (!last->ok()) fail("bad regular expression: {:.80}", last->error());
  return {re2::RE2::PartialMatch(textOf(in[0]), *last)};
}

template <typename Number>
Value convert(Arguments in) {
  if (const auto number = numberOf(in[0])) {
    if (std::integral<Number> && (std::isnan(*number) || *number < -0x1p63L || *number >= 0x1p63L))
      fail("integer overflow");
    return {static_cast<Number>(*number)};
  }
  const std::string_view text = textOf(in[0]);
  Number parsed{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), parsed);
  if (error != std::errc() || end != text.end()) fail("\"{:.60}\" is not a number", text);
  return {parsed};
}

Value toText(Arguments in) {
  if (const auto* integer = in[0].as<int64_t>()) return {std::to_string(*integer)};
  if (const bool* flag = in[0].as<bool>()) return {std::string(*flag ? "true" : "false")};
  return {textOf(in[0])};
}

Value upperAscii(Arguments in) {
  std::string text = textOf(in[0]);
  for (char& character : text) character = static_cast<char>(std::toupper(static_cast<unsigned char>(character)));
  return {text};
}

template <typename Parsed>
Value construct(Arguments in) {
  const std::optional<Parsed> parsed = Parsed::parse(textOf(in[0]));
  if (!parsed) fail("\"{:.60}\" is not a {}", textOf(in[0]), Value{Parsed{}}.typeName());
  return {*parsed};
}

Value asInteger(Arguments in) {
  const auto& quantity = expect<Quantity>(in[0]);
  if (std::abs(quantity.whole) < (int64_t{1} << 44) && quantity.thousandths % 1000 != 0)
    fail("the quantity is not a whole number");
  return {quantity.whole};
}

Value valueOf(Arguments in) {
  if (const Optional& held = expect<Optional>(in[0])) return *held;
  if (in.size() == 1) fail("the optional has no value");
  return in[1];
}

struct Function {
  std::string_view name;
  size_t arguments;
  Value (*apply)(Arguments);
};

constexpr Function kFunctions[] = {
    {"==", 2, [](Arguments in) { return Value{equal(in[0], in[1])}; }},
    {"!=", 2, [](Arguments in) { return Value{!equal(in[0], in[1])}; }},
    {"<", 2, [](Arguments in) { return Value{order(in) < 0}; }},
    {"<=", 2, [](Arguments in) { return Value{order(in) <= 0}; }},
    {">", 2, [](Arguments in) { return Value{order(in) > 0}; }},
    {">=", 2, [](Arguments in) { return Value{order(in) >= 0}; }},
    {"!", 1, [](Arguments in) { return Value{!expect<bool>(in[0])}; }},
    {"in", 2, contains},
    {"+", 2, add},
    {"-", 1, negate},
    {"-", 2, arithmetic<'-'>},
    {"*", 2, arithmetic<'*'>},
    {"/", 2, arithmetic<'/'>},
    {"%", 2, arithmetic<'%'>},
    {"size", 1, sizeOf},
    {".size", 1, sizeOf},
    {"matches", 2, matches},
    {".matches", 2, matches},
    {".contains", 2, [](Arguments in) { return Value{textOf(in[0]).contains(textOf(in[1]))}; }},
    {".startsWith", 2, [](Arguments in) { return Value{textOf(in[0]).starts_with(textOf(in[1]))}; }},
    {".endsWith", 2, [](Arguments in) { return Value{textOf(in[0]).ends_with(textOf(in[1]))}; }},
    {".lowerAscii", 1, [](Arguments in) { return Value{lowerCase(textOf(in[0]))}; }},
    {".upperAscii", 1, upperAscii},
    {"int", 1, convert<int64_t>},
    {"double", 1, convert<double>},
    {"string", 1, toText},
    {"quantity", 1, construct<Quantity>},
    {"semver", 1, construct<Version>},
    {"isQuantity", 1, [](Arguments in) { return Value{Quantity::parse(textOf(in[0])).has_value()}; }},
    {"isSemver", 1, [](Arguments in) { return Value{Version::parse(textOf(in[0])).has_value()}; }},
    {".compareTo", 2, [](Arguments in) { return Value{compareTo(in)}; }},
    {".isLessThan", 2, [](Arguments in) { return Value{compareTo(in) < 0}; }},
    {".isGreaterThan", 2, [](Arguments in) { return Value{compareTo(in) > 0}; }},
    {".asInteger", 1, asInteger},
    {".major", 1, [](Arguments in) { return Value{expect<Version>(in[0]).numbers[0]}; }},
    {".minor", 1, [](Arguments in) { return Value{expect<Version>(in[0]).numbers[1]}; }},
    {".patch", 1, [](Arguments in) { return Value{expect<Version>(in[0]).numbers[2]}; }},
    {".hasValue", 1, [](Arguments in) { return Value{expect<Optional>(in[0]) != nullptr}; }},
    {".value", 1, valueOf},
    {".orValue", 2, valueOf},
};

const Function* findFunction(std::string_view name, size_t arguments) {
  const auto* found = std::ranges::find_if(
      kFunctions, [&](const Function& it) { return it.name == name && it.arguments == arguments; });
  return found == std::end(kFunctions) ? nullptr : found;
}

}  // namespace

bool isFunction(std::string_view name, size_t arguments) { return findFunction(name, arguments) != nullptr; }

Value call(std::string_view name, Arguments arguments) {
  return findFunction(name, arguments.size())->apply(arguments);
}

}  // namespace muster::dialect::cel
