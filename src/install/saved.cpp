#include "install/saved.h"

#include <algorithm>

#include "base/error.h"
#include "install/install.h"
#include "manifest/json.h"

namespace muster::install {
namespace {

using manifest::Value;

constexpr std::string_view kConfigurationKey = "kueue-configuration.yaml";

Value restorableForm(const Value& original) {
  const Value& metadata = original["metadata"];
  Value kept = objectNamed(original["apiVersion"].text(), original["kind"].text(), "", metadata["name"].text());
  const auto keep = [](Value& into, const Value& from, std::string_view key) {
    if (!from[key].isNull()) into.at(key) = from[key];
  };
  if (isDefinition(original)) {
    kept.at("spec").at("conversion") = original["spec"]["conversion"];
    Value annotations = Value::object();
    for (const std::string_view key : kInjectionAnnotations) keep(annotations, metadata["annotations"], key);
    kept.at("metadata").at("annotations") = annotations;
    return kept;
  }
  for (const char* key : {"labels", "annotations", "ownerReferences"}) keep(kept.at("metadata"), metadata, key);
  for (const char* key : {"webhooks", "spec"}) keep(kept, original, key);
  return kept;
}

const Value& serviceCalledBy(const Value& object) {
  if (isDefinition(object)) return object["spec"]["conversion"]["webhook"]["clientConfig"]["service"];
  const auto hooks = object["webhooks"].items();
  return hooks.empty() ? object["spec"]["service"] : hooks[0]["clientConfig"]["service"];
}

}  // namespace

Value Saved::configMap() { return objectNamed("v1", "ConfigMap", kNamespace, "muster-take-over"); }

Saved Saved::read(kube::Client& client) {
  const Value map = client.find(client.pathOf(configMap())).value_or(Value());
  Saved saved{.configuration = std::string(map["data"][kConfigurationKey].text())};
  for (const auto& [key, text] : map["data"].members()) {
    if (key == kConfigurationKey) continue;
    try {
      const Value entry = manifest::parseJson(text.text());
      if (entry["object"]["metadata"]["name"].text().empty()) refuse("it holds no object");
      saved.objects[key] = {std::string(entry["peer"].text()), entry["object"], std::string(entry["service"].text())};
    } catch (const InputError& error) {
      fail("{} in {} is damaged at the key {}: {}", nameOf(map), kNamespace, key, error.what());
    }
  }
  return saved;
}

void Saved::add(kube::Client& client, std::string_view peer, const Value& original) {
  const Value& service = serviceCalledBy(original);
  const kube::Resource services{"v1", "Service", "services"};
  const std::string path = services.path(service["namespace"].text(), service["name"].text());
  std::string key = nameOf(original);
  std::ranges::replace(key, '/', '.');
  objects[key] = {std::string(peer), restorableForm(original), !service.isNull() && client.find(path) ? path : ""};
}

bool Saved::holds(std::string_view peer) const {
  return std::ranges::any_of(objects, [&](const auto& entry) { return entry.second.peer == peer; });
}

void Saved::write(const Changes& changes) const {
  Value map = configMap();
  if (!configuration.empty()) map.at("data").at(kConfigurationKey) = configuration;
  for (const auto& [key, saved] : objects) {
    map.at("data").at(key) =
        manifest::toJson(Value::object({{"peer", saved.peer}, {"service", saved.service}, {"object", saved.object}}));
  }
  if (map["data"].isNull()) return;
  const std::string path = changes.client.pathOf(map);
  changes.make(map,
               changes.client.find(path) ? kube::Request::patch(path, map)
                                         : kube::Request::post(kube::resources::configMaps().path(kNamespace), map),
               "holds the way back");
}

}  // namespace muster::install
