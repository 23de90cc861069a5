#include "sim/store.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/core/fields.h"
#include "dialect/kueue/slice.h"
#include "dialect/kueue/workload_status.h"
#include "manifest/json.h"
#include "sim/loader.h"

namespace muster::sim {
namespace {

constexpr std::string_view kForegroundFinalizer = "foregroundDeletion";

void applyDifference(manifest::Value& live, const manifest::Value& last, const manifest::Value& next) {
  if (last == next) return;
  if (!live.isObject() || !(next.isObject() || next.isNull()) || !(last.isObject() || last.isNull())) {
    live = next;
    return;
  }
  for (const auto& [key, value] : last.members()) {
    if (!next[key].isNull()) continue;
    if (value.isObject() && live[key].isObject()) {
      applyDifference(live.at(key), value, {});
    } else {
      live.erase(key);
    }
  }
  for (const auto& [key, value] : next.members()) {
    if (value != last[key]) applyDifference(live.at(key), last[key], value);
  }
}

// Makes a merge patch of a strategic one. muster's add items to lists, and replace only a condition of the same type.
void keepListItems(manifest::Value& patch, const manifest::Value& object) {
  if (patch.isObject() && object.isObject()) {
    for (const auto& [key, value] : object.members()) {
      if (!patch[key].isNull()) keepListItems(patch.at(key), value);
    }
  } else if (patch.isArray() && object.isArray()) {
    std::vector<manifest::Value> items;
    for (const manifest::Value& item : object.items()) {
      const auto replaces = [&](const manifest::Value& added) {
        return added == item || (item.isObject() && !item["type"].isNull() && added["type"] == item["type"]);
      };
      if (std::ranges::none_of(patch.items(), replaces)) items.push_back(item);
    }
    std::ranges::move(patch.editItems(), std::back_inserter(items));
    patch = manifest::Value::fromItems(std::move(items));
  }
}

bool changesStartedJob(const StoredObject& object, const manifest::Value& patched) {
  const manifest::Value& job = object.value();
  return object.kind->group == "batch" && patched["spec"]["template"] != job["spec"]["template"] &&
         (!job["spec"]["suspend"].boolean() || !job["status"]["startTime"].isNull());
}

}  // namespace

std::string StoredObject::title() const { return fmt::format("{} {}/{}", kind->name, namespaceName.view(), name); }

const manifest::Value* StoredObject::applied() const {
  if (packed()) {
    const int line = applied_->line();
    *applied_ = manifest::parseJson(std::exchange(packed_, {}));
    applied_->setLine(line);
  }
  return applied_;
}

void StoredObject::pack() {
  packed_ = manifest::toJson(value());
  packed_.shrink_to_fit();
  const int line = applied_->line();
  *applied_ = manifest::Value();
  applied_->setLine(line);
}

StoredObject* Store::find(const control::Kind& kind, std::string_view namespaceName, std::string_view name) const {
  const auto namesakes = byKey_.find(objectKey(kind.name, namespaceName, name));
  if (namesakes == byKey_.end()) return nullptr;
  const auto found = std::ranges::find(namesakes->second, &kind, &StoredObject::kind);
  return found == namesakes->second.end() ? nullptr : *found;
}

StoredObject* Store::find(const control::ObjectRef& ref) const {
  StoredObject* object = find(*ref.kind, ref.namespaceName.view(), ref.name);
  return object != nullptr && (ref.uid.empty() || object->value()["metadata"]["uid"].text() == ref.uid) ? object
                                                                                                        : nullptr;
}

std::vector<StoredObject*> Store::dependentsOf(std::string_view ownerKey) const {
  std::vector<StoredObject*> objects;
  if (const auto found = dependents_.find(ownerKey); found != dependents_.end()) {
    for (const auto& [serial, object] : found->second) objects.push_back(object);
  }
  return objects;
}

StoredObject* Store::workloadOf(const StoredObject& job) const {
  const auto found = workloads_.find(job.key);
  return found == workloads_.end() || found->second->gone ? nullptr : found->second;
}

StoredObject* Store::ownerOf(const StoredObject& object, const control::Kind& kind) const {
  for (const manifest::Value& owner : object.value()["metadata"]["ownerReferences"].items()) {
    if (owner["kind"].text() != kind.name) continue;
    if (StoredObject* found = find(kind, object.namespaceName.view(), owner["name"].text())) return found;
  }
  return nullptr;
}

bool Store::hasOwner(const StoredObject& object) const {
  return std::ranges::any_of(object.ownerKeys_, [&](const std::string& key) { return byKey_.contains(key); });
}

StoredObject& Store::enter(const control::Kind& kind, manifest::Value& metadata) {
  StoredObject& object = objects_.emplace_back();
  object.kind = &kind;
  object.namespaceName = metadata["namespace"].text();
  object.name = metadata["name"].text();
  object.key = objectKey(kind.name, object.namespaceName.view(), object.name);
  object.serial_ = objects_.size();
  byKey_[object.key].push_back(&object);
  const auto expected = expectedUids_.find(object.key);
  if (metadata["uid"].text().empty())
    metadata.at("uid") = expected != expectedUids_.end() ? expected->second : fmt::format("sim-{:010}", object.serial_);
  if (expected != expectedUids_.end()) expectedUids_.erase(expected);
  if (metadata["creationTimestamp"].isNull()) metadata.at("creationTimestamp") = formatMicroTimestamp(now_());
  if (metadata["generation"].isNull()) metadata.at("generation") = 1;
  return object;
}

StoredObject& Store::apply(const control::Kind& kind, manifest::Value& object) {
  manifest::Value& metadata = object.at("metadata");
  StoredObject* known = find(kind, metadata["namespace"].text(), metadata["name"].text());
  if (known == nullptr) {
    known = &enter(kind, metadata);
  } else {
    const manifest::Value& before = known->value()["metadata"];
    for (const std::string_view field : {"uid", "creationTimestamp"}) metadata.at(field) = before[field];
    metadata.at("generation") = before["generation"].integer() + 1;
    if (known->edited_)
      applyDifference(*known->edited_, known->applied() != nullptr ? *known->applied() : manifest::Value(), object);
  }
  // Leaves commit() nothing to write, and so nothing to copy.
  metadata.at("resourceVersion") = std::to_string(++version_);
  known->applied_ = &object;
  return *known;
}

StoredObject& Store::add(const control::Kind& kind, manifest::Value object) {
  StoredObject& added = enter(kind, object.at("metadata"));
  added.edited_ = std::move(object);
  return added;
}

StoredObject& Store::addFrom(manifest::Value source, const control::Kind& kind, const Symbol& namespaceName,
                             std::string_view name) {
  using manifest::Value;
  Value metadata = Value::object(
      {{"name", name}, {"labels", source["metadata"]["labels"]}, {"annotations", source["metadata"]["annotations"]}});
  if (kind.namespaced) metadata.add("namespace", namespaceName.view());
  Value object = Value::object({{"kind", kind.name}});
  object.add("metadata", std::move(metadata));
  object.add("spec", std::move(source.at("spec")));
  return add(kind, std::move(object));
}

void Store::setOwners(StoredObject& object, std::vector<std::string> keys) {
  if (keys == object.ownerKeys_) return;
  for (const std::string& key : object.ownerKeys_) {
    dependents_[key].erase(object.serial_);
    if (dependents_[key].empty()) dependents_.erase(key);
  }
  object.ownerKeys_ = std::move(keys);
  for (const std::string& key : object.ownerKeys_) {
    dependents_[key][object.serial_] = &object;
    if (object.kind->name == "Workload" && dialect::kueue::predecessorOf(object.value()).empty())
      workloads_[key] = &object;
  }
}

void Store::commit(StoredObject& object) {
  if (object.edited_) object.edited_->at("metadata").at("resourceVersion") = std::to_string(++version_);
  // A pod goes when its workload's stand-in says so.
  if (object.kind->role != control::Role::Pod) {
    std::vector<std::string> owners;
    for (const manifest::Value& owner : object.value()["metadata"]["ownerReferences"].items())
      owners.push_back(objectKey(owner["kind"].text(), object.namespaceName.view(), owner["name"].text()));
    setOwners(object, std::move(owners));
  }
  // A larger slice stands for its job once it is admitted.
  if (object.kind->name == "Workload" && !dialect::kueue::predecessorOf(object.value()).empty() &&
      dialect::isTrue(object.value(), "QuotaReserved") && !dialect::isTrue(object.value(), "Finished")) {
    for (const std::string& key : object.ownerKeys_) workloads_[key] = &object;
  }
  listener_(object);
}

Store::Answer Store::carryOut(const control::Create& create) {
  const control::ObjectRef& ref = create.object;
  manifest::Value body = create.body;
  manifest::Value& metadata = body.at("metadata");
  if (ref.kind->namespaced) metadata.at("namespace") = ref.namespaceName.view();
  if (metadata["name"].text().empty()) {
    const std::string prefix(metadata["generateName"].text());
    metadata.at("name") = prefix + nameSuffix(prefix, generatedNames_[prefix]++);
  }
  if (find(*ref.kind, ref.namespaceName.view(), metadata["name"].text()) != nullptr)
    return {control::WriteOutcome::Obsolete,
            fmt::format("{} {} already exists", ref.kind->name, metadata["name"].text())};
  body.erase("status");
  commit(add(*ref.kind, std::move(body)));
  return {};
}

Store::Answer Store::carryOut(const control::Patch& patch) {
  StoredObject* object = find(patch.object);
  if (object == nullptr) return {control::WriteOutcome::Obsolete, "it is gone"};
  if (patch.strategic) {
    control::Patch merge{patch.object, patch.patch, patch.status};
    keepListItems(merge.patch, object->value());
    return carryOut(merge);
  }
  const manifest::Value& before = object->value();
  const manifest::Value& assumed = patch.patch["metadata"]["resourceVersion"];
  if (!assumed.text().empty() && assumed != before["metadata"]["resourceVersion"])
    return {control::WriteOutcome::Obsolete, "it has changed"};

  if (patch.status) {
    manifest::Value status = before["status"];
    if (!patch.patch["status"].isNull()) manifest::applyMergePatch(status, patch.patch["status"]);
    if (status == before["status"]) return {};
    object->edit().at("status") = std::move(status);
  } else {
    manifest::Value patched = before;
    for (const auto& [key, value] : patch.patch.members()) {
      if (key != "status") manifest::applyMergePatch(patched.at(key), value);
    }
    if (patched == before) return {};
    if (changesStartedJob(*object, patched))
      return {control::WriteOutcome::Refused, "spec.template: field is immutable"};
    if (patched["spec"] != before["spec"])
      patched.at("metadata").at("generation") = before["metadata"]["generation"].integer() + 1;
    object->edited_ = std::move(patched);
  }
  commit(*object);
  eraseIfFree(*object);
  return {};
}

Store::Answer Store::carryOut(const control::Delete& removal) {
  StoredObject* object = find(removal.object);
  if (object == nullptr) return {control::WriteOutcome::Obsolete, "it is gone"};
  remove(*object, removal.foreground);
  return {};
}

void Store::remove(StoredObject& object, bool foreground) {
  if (object.gone) return;
  if (!object.deleting()) {
    manifest::Value& metadata = object.edit().at("metadata");
    metadata.at("deletionTimestamp") = formatMicroTimestamp(now_());
    if (foreground) metadata.at("finalizers").push(kForegroundFinalizer);
    commit(object);
    if (foreground) {
      for (StoredObject* dependent : dependentsOf(object.key)) remove(*dependent, true);
    }
  }
  eraseIfFree(object);
}

void Store::removeAtOnce(StoredObject& object) {
  if (object.gone) return;
  manifest::Value& metadata = object.edit().at("metadata");
  metadata.erase("finalizers");
  metadata.at("deletionTimestamp") = formatMicroTimestamp(now_());
  eraseIfFree(object);
}

void Store::unpin(StoredObject& object) {
  if (std::exchange(object.pinned, false)) eraseIfFree(object);
}

void Store::eraseIfFree(StoredObject& object) {
  if (object.gone || !object.deleting()) return;
  const auto finalizers = object.value()["metadata"]["finalizers"].items();
  const auto foreground = std::ranges::count(finalizers, manifest::Value(kForegroundFinalizer));
  if (foreground < std::ssize(finalizers)) return;
  if (foreground > 0 && dependents_.contains(object.key)) return;
  if (object.pinned && (foreground > 0 || object.kind->role == control::Role::Pod)) return;

  object.gone = true;
  std::erase(byKey_[object.key], &object);
  if (byKey_[object.key].empty()) byKey_.erase(object.key);
  const std::vector<std::string> owners = object.ownerKeys_;
  setOwners(object, {});
  listener_(object);
  object.edited_ = manifest::Value();
  for (StoredObject* dependent : dependentsOf(object.key)) {
    if (!hasOwner(*dependent)) remove(*dependent, false);
  }
  for (const std::string& key : owners) {
    const auto found = byKey_.find(key);
    if (found != byKey_.end()) eraseIfFree(*found->second.front());
  }
}

}  // namespace muster::sim
