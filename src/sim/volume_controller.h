#pragma once

#include <map>
#include <set>

#include "dialect/core/volumes.h"
#include "sim/cluster.h"

namespace muster::sim {

// Makes the PersistentVolumeClaims of pods' templates, binds claims to volumes, provisions volumes and detaches them.
class VolumeController final : public StandIn {
 public:
  // The controller is asked for the labels of nodes, of which a simulation keeps no copy.
  VolumeController(Store& store, const control::Controller& controller) : store_(store), controller_(controller) {}

  void observe(StoredObject& object) override;
  void podCreated(SimPod& pod) override;
  void podChanged(const SimPod& pod) override;
  void settle() override;

 private:
  // A namespace and a name, or a node and a volume.
  using Key = std::pair<Symbol, Symbol>;

  void observeVolume(const StoredObject& object);
  void removeEphemeral(StoredObject& claim);
  void advance(StoredObject& object);
  // Both return an empty name if there is no such volume.
  Symbol promisedTo(const Key& key, const dialect::volumes::Claim& claim) const;
  Symbol smallestFor(const dialect::volumes::Claim& claim) const;
  Symbol provision(const dialect::volumes::Claim& claim, const dialect::volumes::StorageClass& storageClass);
  std::vector<model::NodeTerm> reachOf(const dialect::volumes::Claim& claim,
                                       const dialect::volumes::StorageClass& storageClass) const;
  void bind(StoredObject& object, const dialect::volumes::Claim& claim, const Symbol& volume);

  Store& store_;
  const control::Controller& controller_;
  const control::Kind& claimKind_ = *control::findKind("v1", "PersistentVolumeClaim");
  const control::Kind& volumeKind_ = *control::findKind("v1", "PersistentVolume");
  std::map<Symbol, dialect::volumes::StorageClass> classes_;
  // The volumes that have no claim yet.
  std::map<Symbol, dialect::volumes::Volume> available_;
  // The volumes whose claimRef names a claim that may not know of it yet.
  std::multimap<Key, Symbol> promises_;
  // For each node, pairs of a driver and a label that describes its topology.
  HashMap<Symbol, model::Labels> topologyKeys_;
  std::multimap<Key, StoredObject*> attachments_;
  // The claims that were made for each pod's ephemeral volumes, by its serial.
  HashMap<size_t, std::vector<StoredObject*>> ephemeral_;
  // The claims to look at, and those that a new volume or class could help.
  std::set<Key> changed_;
  std::set<Key> waiting_;
};

}  // namespace muster::sim
