#include "manifest/json.h"

#include <simdjson.h>

#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/limits.h"

namespace muster::manifest {
namespace {

Value fromElement(simdjson::dom::element element) {
  using Type = simdjson::dom::element_type;
  switch (element.type()) {
    case Type::OBJECT: {
      const simdjson::dom::object object = element.get_object().value_unsafe();
      std::vector<Member> members;
      members.reserve(object.size());
      for (const auto field : object) members.push_back({std::string(field.key), fromElement(field.value)});
      return Value::fromMembers(std::move(members));
    }
    case Type::ARRAY: {
      const simdjson::dom::array array = element.get_array().value_unsafe();
      std::vector<Value> items;
      items.reserve(array.size());
      for (const auto item : array) items.push_back(fromElement(item));
      return Value::fromItems(std::move(items));
    }
    case Type::STRING:
      return element.get_string().value_unsafe();
    case Type::INT64:
      return element.get_int64().value_unsafe();
    case Type::UINT64:
    case Type::DOUBLE:
      return element.get_double().value_unsafe();
    case Type::BOOL:
      return element.get_bool().value_unsafe();
    default:
      return {};
  }
}

void appendQuoted(std::string& out, std::string_view text) {
  out += '"';
  size_t copied = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if (byte >= ' ' && byte != '"' && byte != '\\') continue;
    out.append(text.substr(copied, at - copied));
    copied = at + 1;
    if (byte == '\n') {
      out += "\\n";
    } else if (byte < ' ') {
      out += fmt::format("\\u{:04x}", byte);
    } else {
      out += {'\\', text[at]};
    }
  }
  out.append(text.substr(copied));
  out += '"';
}

void appendScalar(std::string& out, const Value& value) {
  std::array<char, 32> digits{};
  if (value.isText()) {
    appendQuoted(out, value.text());
  } else if (value.isBool()) {
    out += value.boolean() ? "true" : "false";
  } else if (value.isInteger()) {
    out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value.integer()).ptr);
  } else if (value.isNumber() && std::isfinite(value.number())) {
    out += fmt::format("{}", value.number());
  } else {
    out += "null";
  }
}

constexpr int kOneLine = -1;

void appendValue(std::string& out, const Value& value, int depth) {
  if (!value.isObject() && !value.isArray()) return appendScalar(out, value);
  const bool pretty = depth != kOneLine;
  const int inner = pretty ? depth + 1 : kOneLine;
  const size_t count = value.isObject() ? value.members().size() : value.items().size();
  out += value.isObject() ? '{' : '[';
  for (size_t index = 0; index < count; ++index) {
    if (index > 0) out += ',';
    if (pretty) out.append("\n").append(2 * inner, ' ');
    if (value.isObject()) {
      appendQuoted(out, value.members()[index].key);
      out += pretty ? ": " : ":";
    }
    appendValue(out, value.isObject() ? value.members()[index].value : value.items()[index], inner);
  }
  if (pretty && count > 0) out.append("\n").append(2 * depth, ' ');
  out += value.isObject() ? '}' : ']';
}

}  // namespace

Value parseJson(std::string_view text) {
  // A parser keeps its buffers, so the shared one must not see a large list.
  thread_local simdjson::dom::parser shared;
  simdjson::dom::parser once;
  simdjson::dom::parser& parser = text.size() <= kMaxObjectBytes / 16 ? shared : once;
  if (text.empty()) refuse("invalid JSON: it is empty");
  simdjson::dom::element root;
  if (const auto error = parser.parse(text.data(), text.size()).get(root)) {
    refuse("invalid JSON: {}", simdjson::error_message(error));
  }
  return fromElement(root);
}

void appendJson(std::string& out, const Value& value) { appendValue(out, value, kOneLine); }

std::string toJson(const Value& value) {
  std::string out;
  appendJson(out, value);
  return out;
}

std::string toPrettyJson(const Value& value) {
  std::string out;
  appendValue(out, value, 0);
  return out + '\n';
}

void applyMergePatch(Value& target, const Value& patch) {
  if (!patch.isObject()) {
    target = patch;
    return;
  }
  if (!target.isObject()) target = Value::object();
  for (const auto& [key, value] : patch.members()) {
    if (value.isNull()) {
      target.erase(key);
    } else {
      applyMergePatch(target.at(key), value);
    }
  }
}

}  // namespace muster::manifest
