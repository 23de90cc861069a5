#pragma once

#include <unordered_map>

#include "control/attachments/host.h"
#include "dialect/dra/inventory.h"

namespace muster::control::attachments {

// Knows which devices each ResourceClaim has and whether evicting its pods would free them, and allocates it.
class DeviceClaims {
 public:
  struct ResourceClaim {
    QualifiedName key;
    std::optional<dialect::dra::Claim> claim;
    std::string problem;
    Users users;
    bool changed = false;
    std::vector<Stock::KindHandle> kinds;

    // These hold the engine's choice until the claim shows it.
    manifest::Value planned;
    std::optional<dialect::dra::Allocation> plan;
    ClaimWrites writes;
    // muster makes this claim itself. Its pod's ordinary request pays for it.
    bool forExtendedResources = false;
    Time discardAgainAt = 0;
    // These pods were seen to end while the claim may still be reserved for them. The last ended at departedAt.
    std::vector<dialect::dra::Consumer> departed;
    Time departedAt = 0;
    // The claim is deallocated at this time, since its pods have no node.
    Time reclaimAt = kNever;

    // These follow from the rest, in commit().
    std::vector<dialect::dra::AllocatedDevice> allocated;
    std::vector<model::DeviceId> devices;
    // No eviction would free its devices.
    bool pinned = false;
    // Its devices are free but for Kubernetes' clean-up.
    bool releasing = false;
    // These are the serials of the placed user whose queue pays for it, or 0, and of the last that it has room for.
    uint64_t payer = 0;
    uint64_t lastAdmitted = 0;

    const dialect::dra::Allocation* allocation() const;
  };

  explicit DeviceClaims(Host& host) : host_(host), inventory_(host.deviceListener()) {}

  // Null removes the object. Returns false for a kind that is not its own. Throws InputError.
  bool observe(const ObjectRef& ref, const manifest::Value* object);
  // Says whether the object, or the one that is removed, is a claim that a pod owns.
  bool isForOnePod(const ObjectRef& ref, const manifest::Value* object) const;
  // Returns null if the pod needs no claim for this, or has none yet.
  ResourceClaim* entryFor(const dialect::Pod& pod, const dialect::ClaimUse& use);
  void enter(ResourceClaim& entry, TrackedPod& record);
  void leave(ResourceClaim& entry, const TrackedPod& record, bool ended);
  // The second includes the first.
  void commitInventory();
  void commit();
  // Says whether, since the last call, other extended resources have come to stand for devices.
  bool takeExtendedChange() { return std::exchange(extendedChanged_, false); }
  // This returns whether they are others than before.
  bool setQueueResources(std::set<Symbol> resources);
  dialect::dra::Inventory& inventory() { return inventory_; }
  // Returns null if the claim or the template does not exist.
  std::shared_ptr<const dialect::dra::ClaimSpec> specOf(const Symbol& namespaceName,
                                                        const dialect::ClaimUse& use) const;
  void sendDeallocations();
  Time nextStep() const;

  // Each returns why the pod must wait, if it must.
  std::string addNeeds(ResourceClaim* entry, const TrackedPod& record, const dialect::ClaimUse& use,
                       model::Needs& needs);
  std::string addTemplateNeeds(const Symbol& namespaceName, const dialect::ClaimUse& use, model::Needs& needs);
  void addHoldings(const ResourceClaim& entry, const TrackedPod& record, model::Needs& needs,
                   std::vector<model::DevicePick>& devices) const;

  // These are for a pod that has just been given a node.
  void begin(ResourceClaim& entry, std::span<const model::DevicePick> picks, const TrackedPod& record);
  void plan(ResourceClaim& entry, const dialect::dra::ClaimSpec& spec, std::span<const model::DevicePick> picks,
            const TrackedPod& record);
  Progress advance(ResourceClaim& entry, const TrackedPod& record);
  // The pod lost its node before it was bound.
  void abandon(ResourceClaim& entry);
  // Takes the next step towards deleting the claim, and wakes its users once that is done.
  void discard(const ResourceClaim& entry);
  void send(ResourceClaim& entry, decltype(Write::action) action);
  static const Kind& claimKind();

 private:
  struct ClaimTemplate {
    std::shared_ptr<const dialect::dra::ClaimSpec> spec;
    std::vector<Stock::KindHandle> kinds;
  };

  ResourceClaim& touch(const QualifiedName& key);
  void setClaim(const QualifiedName& key, const manifest::Value* object);
  void refresh(ResourceClaim& entry);
  void judge(ResourceClaim& entry, const TrackedPod* firstSeated);
  void own(ResourceClaim& entry, const std::vector<dialect::dra::AllocatedDevice>& allocated);
  void markTaken(model::DeviceId device);
  static bool wouldPay(const ResourceClaim& entry, const TrackedPod& record);
  void addCharge(const ResourceClaim& entry, model::Needs& needs) const;
  std::string addClaimNeeds(ResourceClaim& entry, const Symbol& of, bool shared, bool charged, model::Needs& needs);
  void sendPatch(ResourceClaim& entry, manifest::Value patch, bool status);
  void sendDiscard(ResourceClaim& entry);
  Progress checkPlannedDevices(const ResourceClaim& entry) const;

  Host& host_;
  dialect::dra::Inventory inventory_;
  // Pods point at these, so they must not move.
  std::unordered_map<QualifiedName, ResourceClaim, boost::hash<QualifiedName>> entries_;
  std::map<QualifiedName, ClaimTemplate> templates_;
  HashMap<model::DeviceId, std::vector<ResourceClaim*>> owners_;
  std::vector<ResourceClaim*> changed_;
  std::set<QualifiedName> toDeallocate_;
  std::set<QualifiedName> toDiscard_;
  std::set<Symbol> queueResources_;
  bool extendedChanged_ = false;
  bool chargesChanged_ = false;
  Deadlines<QualifiedName> deadlines_;
};

}  // namespace muster::control::attachments
