#pragma once

#include <set>
#include <span>

#include "dialect/core/stock.h"
#include "dialect/dra/claim.h"
#include "dialect/dra/taints.h"

namespace muster::dialect::dra {

// Knows the devices that drivers publish, the classes that select among them and the rules that taint them.
class Inventory {
 public:
  struct Listing {
    std::shared_ptr<const Slice> slice;
    // This is null while no current slice lists it.
    const Device* device = nullptr;
    // These are its own, and those of the rules that reach it.
    std::vector<DeviceTaint> taints;
    // This says why it cannot be allocated to anyone, or is empty.
    Symbol fault;
  };
  struct Relisting {
    // A request would now be offered something else.
    bool offers = false;
    // classServing() has other answers.
    bool extendedResources = false;
    // These devices came or went.
    std::vector<model::DeviceId> devices;
  };

  explicit Inventory(Stock::Listener listener) : stock_(std::move(listener), Stock::Ids::Even) {}

  // With no object, these remove the name.
  void setSlice(const Symbol& name, std::optional<Slice> slice);
  void setClass(const Symbol& name, std::optional<DeviceClass> deviceClass);
  void setRule(const Symbol& name, std::optional<TaintRule> rule);
  // Some queue names each of these, as countResourceOf() and capacityResourceOf() give them.
  void setQueueResources(std::set<Symbol> resources);
  Relisting commit();
  // This grows with every change that commit() has taken in.
  uint64_t version() const { return version_; }

  // A device keeps its id while it is listed or retained.
  model::DeviceId retain(const Symbol& key);
  void release(model::DeviceId id);
  void setTaken(model::DeviceId id, bool taken, std::vector<model::Portion> portions) {
    stock_.setTaken(id, taken, std::move(portions));
  }
  const Listing& listingOf(model::DeviceId id) const { return entries_.at(id).listing; }
  // The result is null if there is none.
  const DeviceClass* findClass(const Symbol& name) const;
  // These are the devices of the option's class that pass its selectors, in complete pools. This throws InputError.
  std::vector<const Listing*> devicesFor(const Option& option);

  // The result is the class whose devices stand for that extended resource, or is empty.
  Symbol classServing(const Symbol& resource) const;
  bool isEmpty() const { return pools_.empty(); }
  // From now on, a node that lacks the resource has as much of it as it has devices of that class.
  void offerAs(const Symbol& resource);

  // Adds the claim, and with `charged` what it is sure to take. Returns why it cannot be allocated anywhere, if so.
  std::string addNeeds(const ClaimSpec& spec, model::DeviceClaim claim, bool charged, model::Needs& needs,
                       std::vector<Stock::KindHandle>& kinds);
  // Adds what a queue pays for a device that the option was given.
  void addCharge(const Option* option, model::DeviceId device, model::Needs& needs) const;
  std::vector<Grant> grantsOf(const ClaimSpec& spec, std::span<const model::DevicePick> picks) const;

 private:
  // This is a driver and a name.
  using PoolName = std::pair<Symbol, Symbol>;
  struct KnownDevice {
    Symbol key;
    int uses = 0;
    Listing listing;
    bool provisional = false;
    // Nodes count it, and it is given out whole.
    bool plain = false;
  };
  struct DevicePool {
    std::map<Symbol, std::shared_ptr<const Slice>> slices;
    std::vector<model::DeviceId> devices;
  };
  enum class Taints { Tolerated, Untolerated };

  // inventory.cpp
  void relistAll();
  void relist(DevicePool& pool, Relisting& changes);
  void offer(model::DeviceId id, std::span<const std::shared_ptr<const Slice>> slices);
  bool passes(const std::vector<std::string>& expressions, const Listing& listing, bool inDoubt);
  bool reaches(const TaintRule& rule, const Listing& listing);
  bool nameExtendedResources();

  // inventory_needs.cpp
  std::vector<std::string> selectorsOf(const Option& option) const;
  Stock::KindHandle kindOf(const Option& option, Taints taints);
  void addClassCharge(const Option& option, int count, bool sure, model::Needs& needs) const;

  Stock stock_;
  HashMap<Symbol, model::DeviceId> ids_;
  HashMap<model::DeviceId, KnownDevice> entries_;
  std::map<PoolName, DevicePool> pools_;
  HashMap<Symbol, PoolName> poolOfSlice_;
  std::set<PoolName> changedPools_;
  std::map<Symbol, DeviceClass> classes_;
  std::map<Symbol, TaintRule> rules_;
  // The classes' and the rules' selectors are parsed once. One that cannot be is absent.
  std::map<std::vector<std::string>, std::optional<DeviceSelector>> parsed_;
  // These are by the extended resource that each declares.
  std::map<Symbol, Symbol> servingClasses_;
  std::set<Symbol> offered_;
  std::set<Symbol> queueResources_;
  bool classesChanged_ = false;
  bool wasEmpty_ = true;
  uint64_t version_ = 0;
};

}  // namespace muster::dialect::dra
