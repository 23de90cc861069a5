#include "launch/inspect/redactor.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/job_annotations.h"
#include "manifest/json.h"

namespace muster::launch {
namespace {

using manifest::Value;

constexpr std::string_view kRedacted = "[redacted]";
// Hiding every "1" or "true" in the report would leave nothing to read.
constexpr size_t kShortestSought = 6;

// kubectl and others keep a copy of an object, as JSON, in an annotation. Null for any other text.
Value embeddedIn(std::string_view text) {
  if (!trimmed(text).starts_with('{') && !trimmed(text).starts_with('[')) return {};
  try {
    return manifest::parseJson(text);
  } catch (const InputError&) {
    return {};
  }
}

bool holdsVariables(const manifest::Member& member) { return member.key == "env" && member.value.isArray(); }
bool hasLiteralValue(const Value& variable) { return variable.isObject() && variable["value"].isText(); }

}  // namespace

void Redactor::learn(const Value& object) {
  objectNames_.emplace(object["metadata"]["name"].text());
  objectNames_.emplace(object["metadata"]["namespace"].text());
  learnValues(object);
}

void Redactor::learnValues(const Value& value) {
  if (value.isText()) return learnValues(embeddedIn(value.text()));
  if (value.isArray()) {
    for (const Value& item : value.items()) learnValues(item);
  }
  if (!value.isObject()) return;
  for (const manifest::Member& member : value.members()) {
    learnValues(member.value);
    // A webhook's URL is its password.
    if (member.key == dialect::kNotifyAnnotation && member.value.isText()) values_.emplace(member.value.text());
    if (!holdsVariables(member)) continue;
    for (const Value& variable : member.value.items()) {
      // The launcher puts the user's command there, which is worth showing.
      if (!hasLiteralValue(variable) || variable["name"] == "COMMAND") continue;
      // A log or a message may have it escaped, or line by line.
      const std::string quoted = manifest::toJson(variable["value"]);
      values_.insert(quoted.substr(1, quoted.size() - 2));
      for (const std::string_view line : split(variable["value"].text(), '\n')) values_.emplace(trimmed(line));
    }
  }
}

Value Redactor::object(const Value& value) const {
  if (value.isText()) {
    const Value embedded = embeddedIn(value.text());
    return embedded.isNull() ? text(std::string(value.text())) : manifest::toJson(object(embedded));
  }
  if (value.isArray()) {
    Value copy = Value::array();
    for (const Value& item : value.items()) copy.push(object(item));
    return copy;
  }
  if (!value.isObject()) return value;
  Value copy = Value::object();
  for (const manifest::Member& member : value.members()) {
    Value& added = copy.add(member.key, object(member.value));
    if (!holdsVariables(member)) continue;
    for (Value& variable : added.editItems()) {
      if (hasLiteralValue(variable)) variable.at("value") = kRedacted;
    }
  }
  return copy;
}

std::string Redactor::text(std::string text) const {
  // Values may overlap, so all are found before any is replaced.
  std::vector<bool> hidden(text.size());
  for (const std::string& value : values_) {
    // A variable often repeats the workload's name, by which the report is read.
    if (value.size() < kShortestSought || objectNames_.contains(value)) continue;
    for (size_t at = text.find(value); at != std::string::npos; at = text.find(value, at + 1)) {
      std::fill_n(hidden.begin() + static_cast<ptrdiff_t>(at), value.size(), true);
    }
  }
  std::string shown;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!hidden[at]) {
      shown += text[at];
    } else if (at == 0 || !hidden[at - 1]) {
      shown += kRedacted;
    }
  }
  static const RE2 kAssignment(
      R"((\b[A-Z][A-Z0-9_]*=|(?i:(?:token|secret|password|key)=|--[\w-]*(?:token|secret|password|key) +)))"
      R"((?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'";&|\\])+)");
  RE2::GlobalReplace(&shown, kAssignment, fmt::format("\\1{}", kRedacted));
  return shown;
}

}  // namespace muster::launch
