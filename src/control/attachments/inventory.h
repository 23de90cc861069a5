#pragma once

#include "control/attachments/stock.h"
#include "dialect/dra/claim.h"

namespace muster::control::attachments {

// The devices that drivers publish, and the classes that select among them.
class Inventory {
 public:
  struct Listing {
    std::shared_ptr<const dialect::dra::Slice> slice;
    // Null while no current slice lists it.
    const dialect::dra::Device* device = nullptr;
  };
  struct Changes {
    // What a request would be offered.
    bool offers = false;
    // The devices that came or went.
    std::vector<model::DeviceId> devices;
  };

  explicit Inventory(TimedEngine& engine) : stock_(engine, Stock::Ids::Even) {}

  // With no object, these remove the name.
  void setSlice(const Symbol& name, std::optional<dialect::dra::Slice> slice);
  void setClass(const Symbol& name, std::optional<dialect::dra::DeviceClass> deviceClass);
  Changes commit();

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
  struct Entry {
    Symbol key;
    int uses = 0;
    Listing listing;
  };
  struct Pool {
    std::map<Symbol, std::shared_ptr<const dialect::dra::Slice>> slices;
    std::vector<model::DeviceId> devices;
  };

  void relist(Pool& pool, Changes& changes);
  Stock::KindHandle kindOf(const dialect::dra::Option& option);

  Stock stock_;
  HashMap<Symbol, model::DeviceId> ids_;
  HashMap<model::DeviceId, Entry> entries_;
  // By driver and name.
  std::map<Key, Pool> pools_;
  HashMap<Symbol, Key> poolOfSlice_;
  std::set<Key> changedPools_;
  HashMap<Symbol, dialect::dra::DeviceClass> classes_;
  bool classesChanged_ = false;
};

}  // namespace muster::control::attachments
