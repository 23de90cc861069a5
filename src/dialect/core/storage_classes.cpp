#include "dialect/core/storage_classes.h"

namespace muster::dialect::volumes {

void StorageClasses::observe(std::string_view kind, const ObjectKey& key, const manifest::Value* object) {
  const Symbol& name = key.second;
  provisionable_.clear();
  if (kind == "StorageClass") {
    classes_.erase(name);
    if (object != nullptr) classes_.emplace(name, decodeStorageClass(*object));
  } else if (kind == "CSIStorageCapacity") {
    capacities_.erase(key);
    if (object != nullptr) capacities_.emplace(key, decodeCapacity(*object));
  } else if (kind == "CSIDriver") {
    driversWithCapacity_.erase(name);
    if (object != nullptr && (*object)["spec"]["storageCapacity"].boolean()) driversWithCapacity_.insert(name);
  }
}

const StorageClass* StorageClasses::of(const Claim& claim) const {
  const auto found = classes_.find(claim.terms.className.value_or(Symbol()));
  return found == classes_.end() ? nullptr : &found->second;
}

void StorageClasses::applyDefault(Claim& claim) const {
  for (const auto& [name, storageClass] : classes_) {
    if (!claim.terms.className && storageClass.isDefault) claim.terms.className = name;
  }
}

// Like kube-scheduler, this takes each claim alone, and subtracts nothing from a capacity.
const NodeTerms& StorageClasses::whereProvisioned(const Symbol& className, int64_t bytes) {
  constexpr size_t kMostRemembered = 256;
  if (provisionable_.size() >= kMostRemembered) provisionable_.clear();
  const auto [known, added] = provisionable_.try_emplace({className, bytes});
  NodeTerms& terms = known->second;
  if (!added) return terms;
  const StorageClass& storageClass = classes_.at(className);
  if (storageClass.provisioner.empty()) return terms = std::vector<model::NodeTerm>();
  if (!storageClass.allowedTopologies.empty()) terms = storageClass.allowedTopologies;
  if (bytes == 0 || !driversWithCapacity_.contains(storageClass.provisioner)) return terms;
  std::vector<const model::Selector*> roomy;
  for (const auto& [key, capacity] : capacities_) {
    if (capacity.className == className && capacity.largest >= bytes) roomy.push_back(&capacity.nodes);
  }
  narrow(terms, termsFor(roomy));
  return terms;
}

}  // namespace muster::dialect::volumes
