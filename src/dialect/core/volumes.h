#pragma once

#include "dialect/core/pod.h"

// Kubernetes' storage objects, as far as they bear on scheduling. The readers throw InputError.
namespace muster::dialect::volumes {

// Access modes, as bits.
inline constexpr int kReadOnlyMany = 2;
inline constexpr int kReadWriteMany = 4;
inline constexpr int kReadWriteOncePod = 8;

// What a claim asks for, or a volume offers.
struct Terms {
  // Absent where a claim leaves it to the default class.
  std::optional<Symbol> className;
  int64_t bytes = 0;
  uint8_t accessModes = 0;
  bool block = false;
  Symbol attributesClass;
};

struct Claim {
  std::string uid;
  std::string resourceVersion;
  OwnerReference owner;
  Terms terms;
  model::Selector selector;
  Symbol volume;
  // The volume controller has confirmed `volume`.
  bool bindCompleted = false;
  bool lost = false;
  bool deleting = false;
  // The node for which it is being provisioned.
  Symbol selectedNode;

  // Equal for claims that the same volumes suit.
  std::string key() const;
};

struct Volume {
  std::string uid;
  std::string resourceVersion;
  model::Labels labels;
  Terms terms;
  // By its node affinity, zones and regions. Absent for every node.
  std::optional<std::vector<model::NodeTerm>> reach;
  // The CSI driver that attaches it; empty for none.
  Symbol driver;
  // Its claimRef.
  Symbol claimNamespace;
  Symbol claimName;
  std::string claimUid;
  // It has no claim, and may be given to one.
  bool available = false;

  // Whether it can serve a claim that it is promised to, and one that is free to choose.
  bool holds(const Claim& claim) const;
  bool suits(const Claim& claim) const;
};

struct StorageClass {
  // Empty where volumes are made by hand.
  Symbol provisioner;
  // The CSI driver that the provisioner is, or stands for.
  Symbol driver;
  bool waitsForConsumer = false;
  bool isDefault = false;
  // Empty for every node.
  std::vector<model::NodeTerm> allowedTopologies;
};

struct Capacity {
  Symbol className;
  // The largest volume that can be made for the nodes. Negative for none.
  int64_t largest = -1;
  model::Selector nodes;
};

struct NodeDrivers {
  model::Resources attachLimits;
  // Pairs of a driver and a label that describes its topology.
  model::Labels topologyKeys;
};

// A claim's template reads as a claim.
Claim decodeClaim(const manifest::Value& object);
Volume decodeVolume(const manifest::Value& object);
StorageClass decodeStorageClass(const manifest::Value& object);
Capacity decodeCapacity(const manifest::Value& object);
NodeDrivers decodeCsiNode(const manifest::Value& object);

// Merge patches: for a claim, to have it provisioned, and for a volume, to give it to a claim.
manifest::Value selectNodePatch(const Claim& claim, const Symbol& node);
manifest::Value claimRefPatch(const Volume& volume, const Symbol& namespaceName, const Symbol& name,
                              const Claim& claim);

// Leaves the terms matching only where one of the others does too.
void narrow(std::optional<std::vector<model::NodeTerm>>& terms, const std::vector<model::NodeTerm>& others);
// Terms that match where any of the selectors does. Those that name one value of one label are merged.
std::vector<model::NodeTerm> termsFor(std::span<const model::Selector* const> selectors);

}  // namespace muster::dialect::volumes
