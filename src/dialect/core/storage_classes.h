#pragma once

#include <map>
#include <set>

#include "dialect/core/volumes.h"

namespace muster::dialect::volumes {

// No terms mean every node.
using NodeTerms = std::optional<std::vector<model::NodeTerm>>;

// Knows the StorageClasses, and where their drivers can make volumes.
class StorageClasses {
 public:
  // This is a namespace and a name.
  using ObjectKey = std::pair<Symbol, Symbol>;

  // This reads a StorageClass, a CSIStorageCapacity or a CSIDriver. Null removes the object. It throws InputError.
  void observe(std::string_view kind, const ObjectKey& key, const manifest::Value* object);

  // The result is null if the claim's class does not exist.
  const StorageClass* of(const Claim& claim) const;
  // A claim that names no class gets the default one, as the API server would give it.
  void applyDefault(Claim& claim) const;
  // The class must exist.
  const NodeTerms& whereProvisioned(const Symbol& className, int64_t bytes);

 private:
  std::map<Symbol, StorageClass> classes_;
  std::map<ObjectKey, Capacity> capacities_;
  std::set<Symbol> driversWithCapacity_;
  std::map<std::pair<Symbol, int64_t>, NodeTerms> provisionable_;
};

}  // namespace muster::dialect::volumes
