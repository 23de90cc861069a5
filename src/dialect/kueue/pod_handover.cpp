#include "dialect/kueue/pod_handover.h"

#include "base/sha256.h"
#include "dialect/kueue/names.h"
#include "manifest/json.h"

namespace muster::dialect::kueue {

using manifest::Value;

void addRoleHash(Value& object) {
  const Value& metadata = object["metadata"];
  const bool grouped =
      !metadata["labels"][kGroupNameLabel].isNull() || !metadata["annotations"][kGroupNameLabel].isNull();
  if (object["kind"] != "Pod" || !grouped || !metadata["annotations"][kRoleHashAnnotation].isNull()) return;
  const Value& spec = object["spec"];
  Value shape;
  // In the order of the alphabet, with null for what is absent.
  for (const std::string field :
       {"affinity", "containers", "initContainers", "nodeSelector", "overhead", "priority", "resourceClaims",
        "resources", "runtimeClassName", "tolerations", "topologySpreadConstraints"}) {
    if (field == "resources") {
      if (!spec[field].isNull()) shape.add(field, spec[field]["requests"]);
    } else if (field.ends_with("ontainers")) {
      Value& containers = shape.add(field, {});
      for (const Value& container : spec[field].items()) {
        const Value resources = Value::object({{"requests", container["resources"]["requests"]}});
        containers.push(Value::object({{"ports", container["ports"]}, {"resources", resources}}));
      }
    } else {
      shape.add(field, spec[field]);
    }
  }
  const std::string hash = sha256Hex(manifest::toJson(Value::object({{"spec", shape}})));
  object.at("metadata").at("annotations").at(kRoleHashAnnotation) = hash.substr(0, 8);
}

std::string_view lonePodOf(const Value& object) {
  if (object["kind"] != "Workload") return {};
  for (const Value& owner : object["metadata"]["ownerReferences"].items()) {
    if (owner["kind"] == "Pod" && owner["controller"].boolean()) return owner["name"].text();
  }
  return {};
}

void copyComparedFields(const Value& pod, Value& workload) {
  for (Value& podSet : workload.at("spec").at("podSets").editItems()) {
    for (const char* field : {"containers", "initContainers", "tolerations"}) {
      if (!pod["spec"][field].isNull()) podSet.at("template").at("spec").at(field) = pod["spec"][field];
    }
  }
}

}  // namespace muster::dialect::kueue
