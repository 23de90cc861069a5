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
  // The label outlasts another project's CRD being applied over muster's. Each of them generates its CRDs with
  // controller-gen, which signs them.
  const Value& metadata = definition["metadata"];
  return metadata["labels"]["muster.dev/definition"].text() == "true" &&
         metadata["annotations"]["controller-gen.kubebuilder.io/version"].isNull();
}

std::vector<Value> conversionGuard() {
  std::vector<Value> objects;
  manifest::forEachYamlObject(asset("install/conversion-guard.yaml"),
                              [&](Value object) { objects.push_back(std::move(object)); });
  return objects;
}

bool needsConversion(const Value& definition) {
  return !isOwnDefinition(definition) && definition["spec"]["versions"].items().size() > 1;
}

kube::Request guardRequest(const Value& object) {
  const bool isPolicy = object["kind"] == "ValidatingAdmissionPolicy";
  const kube::Resource resource{"admissionregistration.k8s.io/v1", "",
                                isPolicy ? "validatingadmissionpolicies" : "validatingadmissionpolicybindings", false};
  return kube::Request::apply(resource.path({}, object["metadata"]["name"].text()), object);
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
