#pragma once

#include <set>
#include <span>

#include "dialect/core/stock.h"
#include "dialect/dra/claim.h"

namespace muster::dialect::dra {

// Knows the devices that drivers publish, and the classes that select among them.
class Inventory {
 public:
  struct Listing {
    std::shared_ptr<const Slice> slice;
    // This is null while no current slice lists it.
    const Device* device = nullptr;
  };
  struct Relisting {
    // A request would now be offered something else.
    bool offers = false;
    // These devices came or went.
    std::vector<model::DeviceId> devices;
  };

  explicit Inventory(Stock::Listener listener) : stock_(std::move(listener), Stock::Ids::Even) {}

  // With no object, these remove the name.
  void setSlice(const Symbol& name, std::optional<Slice> slice);
  void setClass(const Symbol& name, std::optional<DeviceClass> deviceClass);
  Relisting commit();

  // A device keeps its id while it is listed or retained.
  model::DeviceId retain(const Symbol& key);
  void release(model::DeviceId id);
  void setTaken(model::DeviceId id, bool taken) { stock_.setTaken(id, taken); }
  const Listing& listingOf(model::DeviceId id) const { return entries_.at(id).listing; }

  // Adds the claim, and with `charged` what it is sure to take. Returns why it cannot be allocated anywhere, if so.
  std::string addNeeds(const ClaimSpec& spec, model::DeviceClaim claim, bool charged, model::Needs& needs,
                       std::vector<Stock::KindHandle>& kinds);
  manifest::Value allocationOf(const ClaimSpec& spec, std::span<const model::DevicePick> picks) const;

 private:
  // This is a driver and a name.
  using PoolName = std::pair<Symbol, Symbol>;
  struct KnownDevice {
    Symbol key;
    int uses = 0;
    Listing listing;
  };
  struct DevicePool {
    std::map<Symbol, std::shared_ptr<const Slice>> slices;
    std::vector<model::DeviceId> devices;
  };

  void relist(DevicePool& pool, Relisting& changes);
  Stock::KindHandle kindOf(const Option& option);

  Stock stock_;
  HashMap<Symbol, model::DeviceId> ids_;
  HashMap<model::DeviceId, KnownDevice> entries_;
  std::map<PoolName, DevicePool> pools_;
  HashMap<Symbol, PoolName> poolOfSlice_;
  std::set<PoolName> changedPools_;
  HashMap<Symbol, DeviceClass> classes_;
  bool classesChanged_ = false;
};

}  // namespace muster::dialect::dra
