#include "dialect/objects/stored_object.h"

#include <fmt/core.h>

#include "manifest/json.h"

namespace muster::dialect {

using manifest::Value;

StoredObject::StoredObject(ObjectRef ref, Value object, Time arrival) : ref_(std::move(ref)) {
  const Kind& kind = *ref_.kind;
  // The items of a list of a built-in kind lack these two.
  if (object["apiVersion"].isNull()) {
    object.at("apiVersion") = fmt::format("{}{}{}", kind.group, kind.group.empty() ? "" : "/", kind.version);
  }
  object.at("kind") = kind.name;
  Value& metadata = object.at("metadata");
  metadata.erase("managedFields");
  metadata.at("namespace") = ref_.namespaceName.view();
  if (metadata["creationTimestamp"].isNull()) metadata.at("creationTimestamp") = formatMicroTimestamp(arrival);
  if (!metadata["annotations"].isNull())
    metadata.at("annotations").erase("kubectl.kubernetes.io/last-applied-configuration");
  json_ = manifest::toJson(object);
  json_.shrink_to_fit();
}

Value StoredObject::value() const { return manifest::parseJson(json_); }

}  // namespace muster::dialect
