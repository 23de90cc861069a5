#pragma once

#include "control/attachments/attach_limits.h"
#include "dialect/core/storage_classes.h"

namespace muster::control::attachments {

// Knows where each PersistentVolumeClaim lets a pod go, and has it bound or provisioned.
class Storage {
 public:
  struct VolumeClaim {
    QualifiedName key;
    std::optional<dialect::volumes::Claim> claim;
    std::string problem;
    Users users;
    bool shared = false;
    // This counts its users on each node.
    HashMap<Symbol, int> seats;
    Stock::KindHandle kind;

    // These hold the engine's choice until it is written: a node to provision for, or else a volume.
    Symbol plannedNode;
    Symbol plannedVolume;
    ClaimWrites writes;
  };

  explicit Storage(Host& host);

  // Null removes the object. Throws InputError.
  void observe(const ObjectRef& ref, const manifest::Value* object);
  VolumeClaim& entryFor(const dialect::Pod& pod, const dialect::VolumeUse& use);
  // The node is empty for a pod that waits.
  void enter(VolumeClaim& entry, TrackedPod& record, const Symbol& node);
  void leave(VolumeClaim& entry, const TrackedPod& record, const Symbol& node, bool ended);
  void commit();
  Time nextStep() const { return changed_.empty() ? limits_.nextStep() : 0; }

  // Each returns why the pod must wait, if it must.
  std::string addNeeds(VolumeClaim& entry, const TrackedPod& record, const dialect::VolumeUse& use,
                       model::Needs& needs);
  bool lacksClaim(const Symbol& namespaceName, const dialect::VolumeUse& use) const;
  std::string addTemplateNeeds(const Symbol& namespaceName, const dialect::VolumeUse& use, model::Needs& needs);
  // A claim that is unknown may have only one.
  bool hasOneWriter(const QualifiedName& claim) const;
  // Returns whether the volume ties its pod to some nodes.
  bool addHoldings(const VolumeClaim& entry, model::Needs& needs) const;

  // These are for a pod that has just been given a node.
  void begin(VolumeClaim& entry, const Symbol& node, std::span<const model::DevicePick> picks);
  Progress advance(VolumeClaim& entry, const TrackedPod& record);

 private:
  struct KnownVolume {
    dialect::volumes::Volume volume;
    // The volume has this id while it is on offer.
    model::DeviceId device = model::kNone;
    bool planned = false;
  };

  // These are in storage.cpp.
  VolumeClaim& touch(const QualifiedName& key);
  void setClaim(const QualifiedName& key, std::optional<dialect::volumes::Claim> claim);
  void setVolume(const Symbol& name, std::optional<dialect::volumes::Volume> volume);
  void offer(const Symbol& name, KnownVolume& stored);
  void dropPlan(VolumeClaim& entry);
  void refresh(VolumeClaim& entry);
  bool isMounted(const Symbol& volume, const Symbol& node) const;
  static bool isBound(const VolumeClaim& entry);
  // Returns the volume that the claim has or is promised, or an empty name.
  Symbol volumeNameOf(const VolumeClaim& entry) const;
  const dialect::volumes::Volume* findVolume(const Symbol& name) const;

  // These are in storage_binding.cpp.
  std::string addClaimNeeds(VolumeClaim& entry, const Symbol& of, bool shared, model::Needs& needs);
  std::string addChoice(VolumeClaim& entry, model::DeviceClaim choice, model::Needs& needs);
  void sendPlan(VolumeClaim& entry);

  Host& host_;
  Stock stock_;
  AttachLimits limits_;
  std::map<QualifiedName, VolumeClaim> entries_;
  std::map<Symbol, KnownVolume> volumes_;
  HashMap<model::DeviceId, Symbol> offered_;
  // These hold the volumes whose claimRef names a claim, and the claims that name a volume.
  std::set<std::pair<QualifiedName, Symbol>> promises_;
  std::set<std::pair<Symbol, QualifiedName>> bindings_;
  dialect::volumes::StorageClasses classes_;
  // These stand for the claims that pod templates will bring, and are keyed by their terms.
  std::map<Symbol, VolumeClaim> templates_;
  std::set<QualifiedName> changed_;
  std::set<QualifiedName> unbound_;
  // Something changed that bears on every unbound claim.
  bool offersChanged_ = false;
};

}  // namespace muster::control::attachments
