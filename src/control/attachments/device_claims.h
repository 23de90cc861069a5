#pragma once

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
    std::vector<Stock::KindHandle> kinds;

    // These hold the engine's choice until the claim shows it.
    manifest::Value planned;
    std::optional<dialect::dra::Allocation> plan;
    ClaimWrites writes;
    // These pods were seen to end while the claim may still be reserved for them. The last ended at departedAt.
    std::vector<dialect::dra::Consumer> departed;
    Time departedAt = 0;
    // The claim is deallocated at this time, since its pods have no node.
    Time reclaimAt = kNever;

    // These follow from the rest, in commit().
    std::vector<Symbol> deviceKeys;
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
  // Returns null if the pod needs no claim for this, or has none yet.
  ResourceClaim* entryFor(const dialect::Pod& pod, const dialect::ClaimUse& use);
  void enter(ResourceClaim& entry, TrackedPod& record);
  void leave(ResourceClaim& entry, const TrackedPod& record, bool ended);
  void commit();
  void sendDeallocations();
  Time nextStep() const;

  // Each returns why the pod must wait, if it must.
  std::string addNeeds(ResourceClaim* entry, const TrackedPod& record, const dialect::ClaimUse& use,
                       model::Needs& needs);
  std::string addTemplateNeeds(const Symbol& namespaceName, const dialect::ClaimUse& use, model::Needs& needs);
  void addHoldings(const ResourceClaim& entry, const TrackedPod& record, model::Needs& needs,
                   std::vector<model::DevicePick>& devices) const;

  // These are for a pod that has just been given a node.
  void begin(ResourceClaim& entry, std::span<const model::DevicePick> picks);
  Progress advance(ResourceClaim& entry, const TrackedPod& record);
  // The pod lost its node before it was bound.
  void abandon(ResourceClaim& entry);

 private:
  struct ClaimTemplate {
    std::shared_ptr<const dialect::dra::ClaimSpec> spec;
    std::vector<Stock::KindHandle> kinds;
  };

  ResourceClaim& touch(const QualifiedName& key);
  void setClaim(const QualifiedName& key, const manifest::Value* object);
  void refresh(ResourceClaim& entry);
  void judge(ResourceClaim& entry, const TrackedPod* firstSeated);
  void own(ResourceClaim& entry, const std::vector<Symbol>& keys);
  static bool wouldPay(const ResourceClaim& entry, const TrackedPod& record);
  void addCharge(const ResourceClaim& entry, model::Needs& needs) const;
  std::string addClaimNeeds(ResourceClaim& entry, const Symbol& of, bool shared, bool charged, model::Needs& needs);
  void send(ResourceClaim& entry, manifest::Value patch, bool status);

  Host& host_;
  dialect::dra::Inventory inventory_;
  std::map<QualifiedName, ResourceClaim> entries_;
  std::map<QualifiedName, ClaimTemplate> templates_;
  HashMap<model::DeviceId, std::vector<ResourceClaim*>> owners_;
  std::set<QualifiedName> changed_;
  std::set<QualifiedName> toDeallocate_;
  Deadlines<QualifiedName> deadlines_;
};

}  // namespace muster::control::attachments
