#include "live_install/kueue_crds.h"

#include "base/files.h"
#include "manifest/yaml.h"
#include "serve/webhook/definitions.h"
#include "support/paths.h"

namespace muster::test {
namespace {

using manifest::Value;

void keepOwnSpelling(Value& version) {
  version.erase("selectableFields");
  Value& spec = version.at("schema").at("openAPIV3Schema").at("properties").at("spec");
  spec.erase("x-kubernetes-validations");
  const std::vector<std::string_view> older{"cohort", "admissionChecks", "priorityClassName", "priorityClassSource"};
  const std::vector<std::string_view> newer{"cohortName", "priorityClassRef"};
  for (const std::string_view field : version["name"] == "v1beta1" ? newer : older) spec.at("properties").erase(field);
}

}  // namespace

std::vector<Value> outlineOfKueuesDefinitions() {
  const std::string upstream = sharedPath("upstream/kueue/crds/kueue.x-k8s.io_clusterqueues.yaml");
  std::vector<Value> definitions;
  for (Value& own : serve::ownDefinitions()) {
    if (own["spec"]["group"] != "kueue.x-k8s.io") continue;
    own.at("metadata").erase("labels");
    const Value kind = own["spec"]["names"]["kind"];
    if (kind == "ClusterQueue" || kind == "Workload") {
      for (Value& version : own.at("spec").at("versions").editItems()) keepOwnSpelling(version);
    }
    // The real one is the better witness, where it is at hand.
    if (kind == "ClusterQueue" && !upstream.empty()) own = manifest::parseYaml(readFile(upstream));
    definitions.push_back(std::move(own));
  }
  return definitions;
}

}  // namespace muster::test
