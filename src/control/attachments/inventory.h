#pragma once

#include "control/attachments/stock.h"
#include "dialect/dra/claim.h"

namespace muster::control::attachments {

// Knows the devices that drivers publish, and the classes that select among them.
class Inventory {
 public:
  struct Listing {
    std::shared_ptr<const dialect::dra::Slice> slice;
    // This is null while no current slice lists it.
    const dialect::dra::Device* device = nullptr;
  };
  struct Relisting {
    // A request would now be offered something else.
    bool offers = false;
    // These devices came or went.
    std::vector<model::DeviceId> devices;
  };

  explicit Inventory(TimedEngine& engine) : stock_(engine, Stock::Ids::Even) {}

  // With no object, these remove the name.
  void setSlice(const Symbol& name, std::optional<dialect::dra::Slice> slice);
  void setClass(const Symbol& name, std::optional<dialect::dra::DeviceClass> deviceClass);
  Relisting commit();

  // A device keeps its id while it is listed or retained.
  model::DeviceId retain(const Symbol& key);
  void release(model::DeviceId id);
  void setTaken(model::DeviceId id, bool taken) { stock_.setTaken(id, taken); }
  const Listing& listingOf(model::DeviceId id) const { return entries_.at(id).listing; }

  // Adds the claim, and with `charged` what it is sure to take. Returns why it cannot be allocated anywhere, if so.
  std::string addNeeds(const dialect::dra::ClaimSpec& spec, model::DeviceClaim claim, bool charged, model::Needs& needs,
                       std::vector<Stock::KindHandle>& kinds);
  manifest::Value allocationOf(const dialect::dra::ClaimSpec& spec, std::span<const model::DevicePick> picks) const;

 private:
  struct KnownDevice {
    Symbol key;
    int uses = 0;
    Listing listing;
  };
  struct DevicePool {
    std::map<Symbol, std::shared_ptr<const dialect::dra::Slice>> slices;
    std::vector<model::DeviceId> devices;
  };

  void relist(DevicePool& pool, Relisting& changes);
  Stock::KindHandle kindOf(const dialect::dra::Option& option);

  Stock stock_;
  HashMap<Symbol, model::DeviceId> ids_;
  HashMap<model::DeviceId, KnownDevice> entries_;
  // The key is a driver and a name.
  std::map<QualifiedName, DevicePool> pools_;
  HashMap<Symbol, QualifiedName> poolOfSlice_;
  std::set<QualifiedName> changedPools_;
  HashMap<Symbol, dialect::dra::DeviceClass> classes_;
  bool classesChanged_ = false;
};

}  // namespace muster::control::attachments
