#include "dialect/objects/stored_object.h"

#include <fmt/core.h>

#include "manifest/json.h"

namespace muster::dialect {

using manifest::Value;

void StoredObject::Recent::add(const std::shared_ptr<Body>& body) {
  bodies_.push_back(body);
  if (bodies_.size() <= most_) return;
  if (const std::shared_ptr<Body> oldest = bodies_.front().lock()) {
    if (oldest->json.empty()) oldest->json = manifest::toJson(oldest->value);
    oldest->json.shrink_to_fit();
    oldest->value = {};
  }
  bodies_.pop_front();
}

StoredObject::StoredObject(ObjectRef ref, Value object, Time arrival, Recent& recent)
    : ref_(std::move(ref)), recent_(&recent) {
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
  // A copy, unlike the edited value itself, can be shared.
  body_->value = object;
  recent.add(body_);
}

Value StoredObject::value() const {
  if (body_->value.isNull()) {
    body_->value = manifest::parseJson(body_->json);
    recent_->add(body_);
  }
  return body_->value;
}

}  // namespace muster::dialect
