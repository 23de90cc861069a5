#include "sim/volume_controller.h"

#include <algorithm>

#include "base/error.h"
#include "manifest/json.h"

namespace muster::sim {
namespace {

namespace volumes = dialect::volumes;

std::string provisionedNameOf(std::string_view claimUid) { return fmt::format("pvc-{}", claimUid); }

// The terms have only requirements of the form "label in values".
manifest::Value encodeNodeAffinity(const std::vector<model::NodeTerm>& terms) {
  using manifest::Value;
  Value affinity;
  for (const model::NodeTerm& term : terms) {
    Value& encoded = affinity.at("required").at("nodeSelectorTerms").push(Value::object());
    for (const model::Requirement& requirement : term.labels) {
      Value& expression =
          encoded.at("matchExpressions").push(Value::object({{"key", requirement.key.view()}, {"operator", "In"}}));
      for (const Symbol& value : requirement.values) expression.at("values").push(value.view());
    }
  }
  return affinity;
}

}  // namespace

void VolumeController::observe(StoredObject& object) {
  if (object.kind->role != control::Role::Attachment) return;
  const std::string_view kind = object.kind->name;
  if (kind == "PersistentVolumeClaim") {
    changed_.emplace(object.namespaceName, object.name);
  } else if (kind == "PersistentVolume") {
    observeVolume(object);
  } else if (kind == "StorageClass") {
    classes_.erase(object.name);
    if (!object.gone) classes_.emplace(object.name, volumes::decodeStorageClass(object.value()));
    changed_.merge(waiting_);
  } else if (kind == "CSINode") {
    topologyKeys_.erase(object.name);
    if (!object.gone) topologyKeys_.emplace(object.name, volumes::decodeCsiNode(object.value()).topologyKeys);
  } else if (kind == "VolumeAttachment" && !object.gone) {
    const manifest::Value& spec = object.value()["spec"];
    attachments_.emplace(Key(spec["nodeName"].text(), spec["source"]["persistentVolumeName"].text()), &object);
  }
}

void VolumeController::observeVolume(const StoredObject& object) {
  available_.erase(object.name);
  if (object.gone) return;
  volumes::Volume volume = volumes::decodeVolume(object.value());
  if (volume.available) {
    available_.emplace(object.name, std::move(volume));
    changed_.merge(waiting_);
  } else if (!volume.claimName.empty()) {
    promises_.emplace(Key(volume.claimNamespace, volume.claimName), object.name);
    changed_.emplace(volume.claimNamespace, volume.claimName);
  }
}

void VolumeController::podCreated(SimPod& pod) {
  if (!pod.live()) return;
  for (const dialect::VolumeUse& use : pod.pod.spec->volumes) {
    const Symbol name = use.claimOf(pod.pod.name);
    if (use.claimTemplate.empty() || store_.find(claimKind_, pod.pod.namespaceName.view(), name.view()) != nullptr)
      continue;
    StoredObject& claim =
        store_.addFrom(manifest::parseJson(use.claimTemplate.view()), claimKind_, pod.pod.namespaceName, name.view());
    if (use.origin == dialect::VolumeUse::Origin::Ephemeral) {
      claim.edit().at("metadata").at("ownerReferences").push(pod.asOwner());
      ephemeral_[pod.serial].push_back(&claim);
    }
    store_.commit(claim);
  }
}

void VolumeController::podChanged(const SimPod& pod) {
  if (pod.live()) return;
  for (const dialect::VolumeUse& use : pod.pod.spec->volumes) {
    if (attachments_.empty()) break;
    const StoredObject* claim = store_.find(claimKind_, pod.pod.namespaceName.view(), use.claimOf(pod.pod.name).view());
    if (claim == nullptr) continue;
    // Another pod that uses the volume there keeps its slot taken by itself.
    const Key attached(pod.pod.node, claim->value()["spec"]["volumeName"].text());
    while (auto attachment = attachments_.extract(attached)) store_.removeAtOnce(*attachment.mapped());
  }
  if (const auto made = ephemeral_.find(pod.serial); made != ephemeral_.end()) {
    for (StoredObject* claim : made->second) removeEphemeral(*claim);
    ephemeral_.erase(made);
  }
}

void VolumeController::removeEphemeral(StoredObject& claim) {
  StoredObject* volume = store_.find(volumeKind_, "", provisionedNameOf(claim.value()["metadata"]["uid"].text()));
  store_.removeAtOnce(claim);
  if (volume != nullptr) store_.removeAtOnce(*volume);
}

void VolumeController::settle() {
  while (!changed_.empty()) {
    const Key key = changed_.extract(changed_.begin()).value();
    waiting_.erase(key);
    StoredObject* claim = store_.find(claimKind_, key.first.view(), key.second.view());
    try {
      if (claim != nullptr) advance(*claim);
    } catch (const InputError&) {
      // The user has heard of the malformed claim from muster's own reading of it.
      continue;
    }
  }
}

// Each change to the claim brings it back here, for the next.
void VolumeController::advance(StoredObject& object) {
  const Key key(object.namespaceName, object.name);
  const volumes::Claim claim = volumes::decodeClaim(object.value());
  if (!claim.volume.empty()) {
    promises_.erase(key);
    if (store_.find(volumeKind_, "", claim.volume.view()) == nullptr) waiting_.insert(key);
    return bind(object, claim, claim.volume);
  }
  const auto byDefault = std::ranges::find_if(classes_, [](const auto& it) { return it.second.isDefault; });
  if (!claim.terms.className && byDefault != classes_.end()) {
    object.edit().at("spec").at("storageClassName") = byDefault->first.view();
    return store_.commit(object);
  }
  const auto named = classes_.find(claim.terms.className.value_or(Symbol()));
  const volumes::StorageClass storageClass = named != classes_.end() ? named->second : volumes::StorageClass();
  Symbol volume = promisedTo(key, claim);
  if (volume.empty() && !storageClass.waitsForConsumer) volume = smallestFor(claim);
  const bool knowsWhere = !storageClass.waitsForConsumer || !claim.selectedNode.empty();
  if (volume.empty() && knowsWhere && !storageClass.provisioner.empty()) volume = provision(claim, storageClass);
  if (!volume.empty()) return bind(object, claim, volume);
  waiting_.insert(key);
}

Symbol VolumeController::promisedTo(const Key& key, const volumes::Claim& claim) const {
  for (auto [promise, end] = promises_.equal_range(key); promise != end; ++promise) {
    const StoredObject* object = store_.find(volumeKind_, "", promise->second.view());
    if (object == nullptr) continue;
    const volumes::Volume volume = volumes::decodeVolume(object->value());
    const bool sameClaim = Key(volume.claimNamespace, volume.claimName) == key &&
                           (volume.claimUid.empty() || volume.claimUid == claim.uid);
    if (sameClaim && volume.holds(claim)) return promise->second;
  }
  return {};
}

Symbol VolumeController::smallestFor(const volumes::Claim& claim) const {
  Symbol smallest;
  int64_t bytes = INT64_MAX;
  for (const auto& [name, volume] : available_) {
    if (volume.terms.bytes >= bytes || !volume.suits(claim)) continue;
    smallest = name;
    bytes = volume.terms.bytes;
  }
  return smallest;
}

// A volume for one node at a time stays in that node's topology: as its driver describes it, or else its zone.
// The result is empty for every node.
std::vector<model::NodeTerm> VolumeController::reachOf(const volumes::Claim& claim,
                                                       const volumes::StorageClass& storageClass) const {
  std::vector<model::NodeTerm> terms = storageClass.allowedTopologies;
  const bool forMany = (claim.terms.accessModes & (volumes::kReadWriteMany | volumes::kReadOnlyMany)) != 0;
  const model::Node* node = forMany ? nullptr : controller_.findNode(claim.selectedNode);
  if (node == nullptr) return terms;
  std::vector<Symbol> keys;
  if (const auto found = topologyKeys_.find(node->name); found != topologyKeys_.end()) {
    for (const auto& [driver, key] : found->second) {
      if (driver == storageClass.driver) keys.push_back(key);
    }
  }
  if (keys.empty()) keys.emplace_back("topology.kubernetes.io/zone");
  for (const Symbol& key : keys) {
    const Symbol* value = model::findLabel(node->labels, key);
    if (value == nullptr) continue;
    if (terms.empty()) terms.emplace_back();
    for (model::NodeTerm& term : terms) term.labels.push_back({.key = key, .values = {*value}});
  }
  return terms;
}

Symbol VolumeController::provision(const volumes::Claim& claim, const volumes::StorageClass& storageClass) {
  manifest::Value volume;
  manifest::Value& spec = volume.at("spec");
  spec.at("capacity").at("storage") = claim.terms.bytes;
  spec.at("csi").at("driver") = storageClass.driver.view();
  spec.at("nodeAffinity") = encodeNodeAffinity(reachOf(claim, storageClass));
  const std::string name = provisionedNameOf(claim.uid);
  StoredObject& made = store_.addFrom(std::move(volume), volumeKind_, {}, name);
  // No other claim can take a volume in this phase.
  made.edit().at("status").at("phase") = "Bound";
  store_.commit(made);
  return name;
}

void VolumeController::bind(StoredObject& object, const volumes::Claim& claim, const Symbol& volume) {
  if (const auto found = available_.find(volume); found != available_.end()) {
    store_.carryOut(control::Patch{{&volumeKind_, {}, volume.str()},
                                   volumes::claimRefPatch(found->second, object.namespaceName, object.name, claim)});
  }
  if (claim.volume == volume && claim.bindCompleted) return;
  object.edit().at("spec").at("volumeName") = volume.view();
  object.edit().at("metadata").at("annotations").at("pv.kubernetes.io/bind-completed") = "yes";
  store_.commit(object);
}

}  // namespace muster::sim
