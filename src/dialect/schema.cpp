#include "dialect/schema.h"

#include "base/assets.h"
#include "base/error.h"
#include "manifest/yaml.h"

namespace muster::dialect {
namespace {

using manifest::Value;

// ".a[0].b", or empty. A value of the wrong type is left to its decoder.
std::string pathOutside(const Value& schema, const Value& value) {
  if (value.isArray() && schema["items"].isObject()) {
    for (size_t index = 0; index < value.items().size(); ++index) {
      const std::string rest = pathOutside(schema["items"], value.items()[index]);
      if (!rest.empty()) return fmt::format("[{}]{}", index, rest);
    }
  } else if (value.isObject() && schema["properties"].isObject()) {
    for (const auto& [key, member] : value.members()) {
      const Value& known = schema["properties"][key];
      if (known.isNull() && !member.isNull()) return "." + key;
      if (const std::string rest = pathOutside(known, member); !rest.empty()) return fmt::format(".{}{}", key, rest);
    }
  }
  return {};
}

}  // namespace

Schema::Schema(std::string_view project, std::string_view kind) {
  manifest::forEachYamlObject(asset(fmt::format("crds/{}.yaml", project)), [&](const Value& definition) {
    if (definition["spec"]["names"]["kind"].text() != kind) return;
    spec_ = definition["spec"]["versions"].items()[0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
  });
  if (spec_.isNull()) fail("crds/{}.yaml does not define {}", project, kind);
}

std::string Schema::unknownField(const Value& object) const {
  const std::string path = pathOutside(spec_, object["spec"]);
  return path.empty() ? "" : fmt::format("spec{} is not supported", path);
}

void Schema::refuseUnknownFields(const Value& object) const {
  const std::string problem = unknownField(object);
  if (!problem.empty()) refuseAt(object["spec"].line(), "{}", problem);
}

}  // namespace muster::dialect
