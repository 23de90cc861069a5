#include "sim/snapshot_file.h"

#include <fmt/core.h>

#include "base/assets.h"
#include "dialect/owners/owner.h"
#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::sim {
namespace {

using manifest::Value;

constexpr std::string_view kSnapshotVersion = "snapshot.muster.dev/v1";

// Null if there is none.
const Value& fieldRule(const Value& rules, std::string_view name) {
  const Value& exact = rules[name];
  if (!exact.isNull()) return exact;
  for (const auto& [pattern, rule] : rules.members()) {
    if (pattern.ends_with('*') && name.starts_with(std::string_view(pattern).substr(0, pattern.size() - 1)))
      return rule;
  }
  return exact;
}

Value emptied(const Value& value) {
  if (value.isText()) return "";
  if (value.isArray()) return Value::array();
  return value.isObject() ? Value::object() : value;
}

Value keptPart(const Value& value, const Value& rule) {
  if (rule.isText()) return rule.text() == "keep" ? value : rule.text() == "empty" ? emptied(value) : Value();
  if (rule.isArray() && value.isText()) {
    for (const Value& beginning : rule.items()) {
      if (value.text().starts_with(beginning.text())) return beginning;
    }
  }
  if (!rule.isObject()) return {};
  Value kept = emptied(value);
  if (value.isArray()) {
    for (const Value& item : value.items()) {
      const bool typed = item.isObject() && item["type"].isText();
      const Value& own = rule[typed ? fmt::format("type={}", item["type"].text()) : ""];
      kept.push(keptPart(item, own.isNull() ? rule : own));
    }
  } else if (value.isObject()) {
    for (const auto& [name, member] : value.members()) {
      if (Value part = keptPart(member, fieldRule(rule, name)); !part.isNull()) kept.add(name, std::move(part));
    }
  }
  return kept;
}

}  // namespace

Value schedulingFields(const Value& object) {
  static const Value kRules = manifest::parseYaml(asset("snapshot-fields.yaml"))["kinds"];
  const std::string kind =
      fmt::format("{}/{}", dialect::apiGroupOf(object["apiVersion"].text()), object["kind"].text());
  return keptPart(object, fieldRule(kRules, kind));
}

void SnapshotFile::add(const Value& object) {
  items_ += ",\n";
  manifest::appendJson(items_, schedulingFields(object));
}

std::string SnapshotFile::text(Time taken, Value stored) const {
  const Value header = Value::object({{"apiVersion", kSnapshotVersion},
                                      {"kind", "Snapshot"},
                                      {"metadata", Value::object({{"name", "snapshot"}})},
                                      {"taken", formatMicroTimestamp(taken)},
                                      {"stored", std::move(stored)}});
  return R"({"apiVersion": "v1", "kind": "List", "items": [)"
         "\n" +
         manifest::toJson(header) + items_ + "\n]}\n";
}

bool holdsSnapshot(std::string_view text) {
  constexpr size_t kHeaderWithin = 4096;
  return text.substr(0, kHeaderWithin).contains(kSnapshotVersion);
}

bool isSnapshotHeader(const Value& object) { return object["apiVersion"].text() == kSnapshotVersion; }

}  // namespace muster::sim
