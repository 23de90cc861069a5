#include "launch/cluster/template.h"

#include <fmt/core.h>

#include <string>

#include "base/assets.h"
#include "manifest/yaml.h"

namespace muster::launch {
namespace {

using manifest::Value;

Value filledText(std::string_view text, const Value& values) {
  std::string out;
  for (size_t open = text.find("{{"); open != text.npos; open = text.find("{{")) {
    const size_t close = text.find("}}", open);
    const Value& value = values[text.substr(open + 2, close - open - 2)];
    if (out.empty() && open == 0 && close + 2 == text.size()) return value;
    out.append(text.substr(0, open)).append(value.text());
    text.remove_prefix(close + 2);
  }
  return out.append(text);
}

Value filledValue(const Value& node, const Value& values) {
  if (node.isText()) return filledText(node.text(), values);
  if (!node.isArray() && !node.isObject()) return node;
  Value out = node.isArray() ? Value::array() : Value::object();
  if (node.isArray()) {
    for (const Value& item : node.items()) out.push(filledValue(item, values));
    return out;
  }
  for (const auto& [key, value] : node.members()) {
    Value filled = filledValue(value, values);
    if (!filled.isNull()) out.add(std::string(filledText(key, values).text()), std::move(filled));
  }
  return out;
}

}  // namespace

Value clusterTemplate(std::string_view file, std::string_view member, const Value& values) {
  const Value parsed = manifest::parseYaml(asset(fmt::format("launch/cluster/{}.yaml", file)));
  return filledValue(member.empty() ? parsed : parsed[member], values);
}

}  // namespace muster::launch
