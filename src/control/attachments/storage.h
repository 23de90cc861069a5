#pragma once

#include "control/attachments/attach_limits.h"
#include "control/attachments/stock.h"
#include "dialect/volumes/storage.h"

namespace muster::control::attachments {

// Persistent volumes and their claims: where each lets a pod go, and the writes that bind or provision it.
class Storage {
 public:
  struct Entry {
    Key key;
    std::optional<dialect::volumes::Claim> claim;
    std::string problem;
    Users users;
    bool shared = false;
    // How many of its users each node has.
    HashMap<Symbol, int> seats;
    Stock::KindHandle kind;

    // The engine's choice, until it is written: a node to provision for, or else a volume.
    Symbol plannedNode;
    Symbol plannedVolume;
    Errand errand;
  };

  explicit Storage(Host& host);

  // With null it removes the object. Throws InputError.
  void observe(const ObjectRef& ref, const manifest::Value* object);
  Entry& entryFor(const dialect::Pod& pod, const dialect::VolumeUse& use);
  // The node is empty for a pod that waits.
  void enter(Entry& entry, TrackedPod& record, const Symbol& node);
  void leave(Entry& entry, const TrackedPod& record, const Symbol& node, bool ended);
  void commit();
  Time nextStep() const { return changed_.empty() ? limits_.nextStep() : 0; }

  // Each returns why the pod must wait, if it must.
  std::string addNeeds(Entry& entry, const TrackedPod& record, const dialect::VolumeUse& use, model::Needs& needs);
  std::string addTemplateNeeds(const Symbol& namespaceName, const dialect::VolumeUse& use, model::Needs& needs);
  // Returns whether the volume ties its pod to some nodes.
  bool addHoldings(const Entry& entry, model::Needs& needs) const;

  // For a pod that has just been given a node.
  void begin(Entry& entry, const Symbol& node, std::span<const model::DevicePick> picks);
  Progress advance(Entry& entry, const TrackedPod& record);

 private:
  using NodeTerms = std::optional<std::vector<model::NodeTerm>>;
  struct Stored {
    dialect::volumes::Volume volume;
    // While it is on offer.
    model::DeviceId device = model::kNone;
    bool planned = false;
  };

  // storage.cpp
  Entry& touch(const Key& key);
  void setClaim(const Key& key, std::optional<dialect::volumes::Claim> claim);
  void setVolume(const Symbol& name, std::optional<dialect::volumes::Volume> volume);
  void offer(const Symbol& name, Stored& stored);
  void dropPlan(Entry& entry);
  void refresh(Entry& entry);
  bool isMounted(const Symbol& volume, const Symbol& node) const;
  static bool isBound(const Entry& entry);
  const dialect::volumes::StorageClass* classOf(const dialect::volumes::Claim& claim) const;
  // The volume that it has or is promised; empty for none.
  Symbol volumeNameOf(const Entry& entry) const;
  const dialect::volumes::Volume* findVolume(const Symbol& name) const;

  // storage_binding.cpp
  std::string addClaimNeeds(Entry& entry, const Symbol& of, bool shared, model::Needs& needs);
  std::string addChoice(Entry& entry, model::DeviceClaim choice, model::Needs& needs);
  const NodeTerms& whereProvisioned(const Symbol& className, int64_t bytes);
  void sendPlan(Entry& entry);

  Host& host_;
  Stock stock_;
  AttachLimits limits_;
  std::map<Key, Entry> entries_;
  std::map<Symbol, Stored> volumes_;
  HashMap<model::DeviceId, Symbol> offered_;
  // The volumes whose claimRef names a claim, and the claims that name a volume.
  std::set<std::pair<Key, Symbol>> promises_;
  std::set<std::pair<Symbol, Key>> bindings_;
  std::map<Symbol, dialect::volumes::StorageClass> classes_;
  std::map<Key, dialect::volumes::Capacity> capacities_;
  std::set<Symbol> driversWithCapacity_;
  std::map<std::pair<Symbol, int64_t>, NodeTerms> provisionable_;
  // Stand-ins for the claims that pod templates will bring, by their text.
  std::map<Symbol, Entry> templates_;
  std::set<Key> changed_;
  std::set<Key> unbound_;
  // Something changed that bears on every unbound claim.
  bool offersChanged_ = false;
};

}  // namespace muster::control::attachments
