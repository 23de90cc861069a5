#pragma once

#include "control/attachments/inventory.h"

namespace muster::control::attachments {

// Resource claims: which devices each has, whether evicting its pods would free them, and the writes that allocate it.
class DeviceClaims {
 public:
  struct Entry {
    Key key;
    std::optional<dialect::dra::Claim> claim;
    std::string problem;
    Users users;
    std::vector<Stock::KindHandle> kinds;

    // The engine's choice, until the claim shows it.
    manifest::Value planned;
    std::optional<dialect::dra::Allocation> plan;
    Errand errand;
    // Pods that were seen to end while it may still be reserved for them, and when the last did.
    std::vector<dialect::dra::Consumer> departed;
    Time departedAt = 0;
    // When to deallocate it, since its pods have no node.
    Time reclaimAt = kNever;

    // These follow from the rest, in commit().
    std::vector<Symbol> deviceKeys;
    std::vector<model::DeviceId> devices;
    // No eviction would free its devices.
    bool pinned = false;
    // Its devices are free but for Kubernetes' clean-up.
    bool releasing = false;
    // The placed user whose queue pays for it, or 0, and the last that it has room for.
    uint64_t payer = 0;
    uint64_t lastAdmitted = 0;

    const dialect::dra::Allocation* allocation() const;
  };

  explicit DeviceClaims(Host& host) : host_(host), inventory_(host.engine) {}

  // With null it removes the object. Returns false for a kind that is not its own. Throws InputError.
  bool observe(const ObjectRef& ref, const manifest::Value* object);
  // Null if the pod needs no claim for this, or has none yet.
  Entry* entryFor(const dialect::Pod& pod, const dialect::ClaimUse& use);
  void enter(Entry& entry, TrackedPod& record);
  void leave(Entry& entry, const TrackedPod& record, bool ended);
  void commit();
  void sendDeallocations();
  Time nextStep() const;

  // Each returns why the pod must wait, if it must.
  std::string addNeeds(Entry* entry, const TrackedPod& record, const dialect::ClaimUse& use, model::Needs& needs);
  std::string addTemplateNeeds(const Symbol& namespaceName, const dialect::ClaimUse& use, model::Needs& needs);
  void addHoldings(const Entry& entry, const TrackedPod& record, model::Needs& needs,
                   std::vector<model::DevicePick>& devices) const;

  // For a pod that has just been given a node.
  void begin(Entry& entry, std::span<const model::DevicePick> picks);
  Progress advance(Entry& entry, const TrackedPod& record);
  // The pod lost its node before it was bound.
  void abandon(Entry& entry);

 private:
  struct Template {
    std::shared_ptr<const dialect::dra::ClaimSpec> spec;
    std::vector<Stock::KindHandle> kinds;
  };

  Entry& touch(const Key& key);
  void setClaim(const Key& key, const manifest::Value* object);
  void refresh(Entry& entry);
  void judge(Entry& entry, const TrackedPod* firstSeated);
  void own(Entry& entry, const std::vector<Symbol>& keys);
  static bool wouldPay(const Entry& entry, const TrackedPod& record);
  void addCharge(const Entry& entry, model::Needs& needs) const;
  std::string addClaimNeeds(Entry& entry, const Symbol& of, bool shared, bool charged, model::Needs& needs);
  void send(Entry& entry, manifest::Value patch, bool status);

  Host& host_;
  Inventory inventory_;
  std::map<Key, Entry> entries_;
  std::map<Key, Template> templates_;
  HashMap<model::DeviceId, std::vector<Entry*>> owners_;
  std::set<Key> changed_;
  std::set<Key> toDeallocate_;
  Deadlines<Key> deadlines_;
};

}  // namespace muster::control::attachments
