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

}  // namespace muster::serve
