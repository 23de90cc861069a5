#include "install/manifests.h"

#include <algorithm>

#include "base/assets.h"
#include "base/error.h"
#include "dialect/kueue/config.h"
#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::install {
namespace {

using manifest::Value;

constexpr std::string_view kTemplates = "deploy/chart/templates/";
constexpr std::string_view kPodsTemplate = "deploy/chart/templates/deployment.yaml";

// Carries out the one form of action that the chart uses: {{ .Values.NAME | toJson }}
std::string rendered(std::string_view text, const Value& values) {
  constexpr std::string_view kOpen = "{{ .Values.";
  constexpr std::string_view kClose = "| toJson }}";
  std::string result;
  for (size_t open = text.find(kOpen); open != std::string_view::npos; open = text.find(kOpen)) {
    result += text.substr(0, open);
    text.remove_prefix(open + kOpen.size());
    manifest::appendJson(result, values[text.substr(0, text.find(' '))]);
    text.remove_prefix(text.find(kClose) + kClose.size());
  }
  return result.append(text);
}

void addObjects(std::vector<Value>& objects, std::string_view yaml) {
  manifest::forEachYamlObject(yaml, [&](Value object) { objects.push_back(std::move(object)); });
}

void checkImage(std::string_view image) {
  const auto isPlain = [](unsigned char c) { return std::isalnum(c) != 0 || std::string_view("._-/:@").contains(c); };
  if (image.empty()) refuse("muster has no published image: build one, and name it with --image");
  if (!std::ranges::all_of(image, isPlain)) refuse("\"{}\" is not the name of an image", image);
}

Value valuesOf(const Options& options) {
  Value values = manifest::parseYaml(asset("deploy/chart/values.yaml"));
  for (const auto& [name, value] : options.values.members()) {
    const Value& usual = values[name];
    if (usual.isNull()) refuseAt(value.line(), "the chart has no value \"{}\"", name);
    if (usual.isArray() != value.isArray() || usual.isObject() != value.isObject() ||
        usual.isText() != value.isText() || usual.isInteger() != value.isInteger()) {
      refuseAt(value.line(), "{} must be of the same type as its default, {}", name, manifest::toJson(usual));
    }
  }
  if (!options.values.isNull()) manifest::applyMergePatch(values, options.values);
  if (!options.image.empty()) values.at("image") = options.image;
  for (const std::string& argument : options.serveArguments) values.at("args").push(argument);
  checkImage(values["image"].text());
  try {
    dialect::kueue::parseConfig(values["config"].text());
  } catch (const InputError& error) {
    throw error.inFile("the value config");
  }
  return values;
}

}  // namespace

std::vector<Value> accessManifests() {
  std::vector<Value> objects;
  for (const Asset& file : assets()) {
    if (file.name.starts_with(kTemplates) && file.name != kPodsTemplate) addObjects(objects, file.content);
  }
  return objects;
}

std::vector<Value> manifests(const Options& options) {
  const Value values = valuesOf(options);
  std::vector<Value> objects;
  for (const Asset& file : assets()) {
    if (file.name.starts_with("crds/")) addObjects(objects, file.content);
  }
  std::ranges::move(accessManifests(), std::back_inserter(objects));
  addObjects(objects, rendered(asset(kPodsTemplate), values));
  return objects;
}

}  // namespace muster::install
