#include "serve/webhook/definitions.h"

#include "base/assets.h"
#include "manifest/yaml.h"

namespace muster::serve {

using manifest::Value;

kube::Resource definitionResource() {
  return {"apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false};
}

std::vector<Value> ownDefinitions() {
  std::vector<Value> definitions;
  for (const Asset& file : assets()) {
    if (!file.name.starts_with("crds/")) continue;
    manifest::forEachYamlObject(file.content, [&](Value definition) { definitions.push_back(std::move(definition)); });
  }
  return definitions;
}

bool isOwnDefinition(const Value& definition) {
  return definition["metadata"]["labels"]["muster.dev/definition"].text() == "true";
}

bool isTakenOver(const Value& definition) { return definition["metadata"]["labels"][kTakenOverLabel].text() == "true"; }

bool convertsByWebhook(const Value& definition) {
  return definition["spec"]["conversion"]["strategy"].text() == "Webhook";
}

std::string storageVersionOf(const Value& definition) {
  for (const Value& version : definition["spec"]["versions"].items()) {
    if (version["storage"].boolean()) return std::string(version["name"].text());
  }
  return "";
}

bool storesSeveralVersions(const Value& definition) {
  return definition["status"]["storedVersions"].items().size() > 1;
}

}  // namespace muster::serve
