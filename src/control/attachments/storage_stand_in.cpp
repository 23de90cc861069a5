// The part of Storage that, offline, plays Kubernetes' volume controller and the provisioners. They take no time.
#include <fmt/core.h>

#include "control/attachments/storage.h"

namespace muster::control::attachments {

namespace volumes = dialect::volumes;

void Storage::applyDefaultClass(volumes::Claim& claim) const {
  for (const auto& [name, storageClass] : classes_) {
    if (!claim.terms.className && storageClass.isDefault) claim.terms.className = name;
  }
}

void Storage::playVolumeController(Entry& entry) {
  if (entry.generated && entry.users.empty()) {
    const auto stored = volumes_.find(entry.claim->volume);
    if (stored != volumes_.end() && stored->second.provisioned) setVolume(Symbol(stored->first), std::nullopt);
    setClaim(entry.key, std::nullopt);
  }
  if (!entry.claim) return;
  volumes::Claim& claim = *entry.claim;
  if (const volumes::Volume* named = findVolume(claim.volume); !claim.volume.empty()) {
    if (named != nullptr && named->available) bindOffline(entry, claim.volume);
    return;
  }
  applyDefaultClass(claim);
  if (const Symbol promised = volumeNameOf(entry); promised != entry.plannedVolume) return bindOffline(entry, promised);
  const volumes::StorageClass* storageClass = classOf(claim);
  const bool provisions = storageClass != nullptr && !storageClass->provisioner.empty();
  if (storageClass != nullptr && storageClass->waitsForConsumer) {
    if (provisions && !claim.selectedNode.empty()) provisionOffline(entry, claim.selectedNode);
    return;
  }
  const std::pair<const Symbol, Stored>* smallest = nullptr;
  for (const auto& [device, name] : offered_) {
    const auto& stored = *volumes_.find(name);
    const auto rank = [](const auto& it) { return std::pair(it.second.volume.terms.bytes, it.first); };
    if (stored.second.volume.suits(claim) && (smallest == nullptr || rank(stored) < rank(*smallest)))
      smallest = &stored;
  }
  if (smallest != nullptr) return bindOffline(entry, smallest->first);
  if (provisions) provisionOffline(entry, {});
}

void Storage::bindOffline(Entry& entry, const Symbol& volume) {
  // The argument may be a field that is about to be cleared.
  const Symbol name = volume.view();
  volumes::Volume bound = *findVolume(name);
  std::tie(bound.claimNamespace, bound.claimName) = entry.key;
  bound.claimUid = entry.claim->uid;
  bound.available = false;
  entry.claim->volume = name;
  bindings_.emplace(name, entry.key);
  setVolume(name, std::move(bound));
  dropPlan(entry);
}

// A volume for one node at a time stays in that node's topology: as its driver describes it, or else its zone.
void Storage::provisionOffline(Entry& entry, const Symbol& node) {
  const volumes::StorageClass& storageClass = *classOf(*entry.claim);
  volumes::Volume made{.terms = entry.claim->terms, .driver = storageClass.driver};
  if (!storageClass.allowedTopologies.empty()) made.reach = storageClass.allowedTopologies;
  std::vector<Symbol> keys = limits_.topologyKeys(storageClass.driver, node);
  if (keys.empty()) keys.emplace_back("topology.kubernetes.io/zone");
  const bool forMany = (made.terms.accessModes & (volumes::kReadWriteMany | volumes::kReadOnlyMany)) != 0;
  const model::Node* first = forMany ? nullptr : host_.findNode(node);
  for (const Symbol& key : keys) {
    if (const Symbol* value = first != nullptr ? model::findLabel(first->labels, key) : nullptr)
      volumes::narrow(made.reach, {{.labels = {{.key = key, .values = {*value}}}}});
  }
  // No real volume's name has a slash.
  const Symbol name = fmt::format("{}/{}", entry.key.first.view(), entry.key.second.view());
  setVolume(name, std::move(made));
  volumes_.at(name).provisioned = true;
  bindOffline(entry, name);
}

}  // namespace muster::control::attachments
