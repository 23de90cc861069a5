// This part of Inventory keeps the list of devices.
#include "dialect/dra/inventory.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "dialect/dra/drivers.h"
#include "dialect/dra/extended.h"

namespace muster::dialect::dra {

using model::DeviceId;

namespace {

using Slices = std::span<const std::shared_ptr<const Slice>>;

// Kubernetes 1.34 keeps a set in the slice of its devices, and later versions anywhere in their pool.
const Slice* sliceDefining(const Symbol& set, const Slice& own, Slices slices) {
  if (own.counters.contains(set)) return &own;
  const auto found = std::ranges::find_if(slices, [&](const auto& it) { return it->counters.contains(set); });
  return found == slices.end() ? nullptr : found->get();
}

// The result is absent if a set is missing. A counter that its set lacks has nothing to give.
std::optional<std::vector<model::CounterUse>> countersOf(const Device& device, const Slice& own, Slices slices) {
  std::vector<model::CounterUse> uses;
  for (const auto& [set, amounts] : device.consumes) {
    const Slice* slice = sliceDefining(set, own, slices);
    if (slice == nullptr) return std::nullopt;
    const Symbol name = fmt::format("{}/{}", slice->name.view(), set.view());
    for (const auto& [counter, amount] : amounts) {
      uses.push_back({name, fmt::format("{}/{}", name.view(), counter.view()), amount,
                      model::amountOf(slice->counters.at(set), counter.view())});
    }
  }
  return uses;
}

// The part that takes least of its hardware rules out the fewest others. One that must be waited for goes last.
int64_t rankOf(const Device& device, std::span<const model::CounterUse> counters) {
  double rank = device.bindingConditions.isNull() ? 0 : 1e9;
  for (const model::CounterUse& use : counters)
    rank += 1000 * static_cast<double>(std::min(use.amount, use.limit)) /
            static_cast<double>(std::max<int64_t>(use.limit, 1));
  return static_cast<int64_t>(rank);
}

}  // namespace

void Inventory::setSlice(const Symbol& name, std::optional<Slice> slice) {
  if (const auto known = poolOfSlice_.find(name); known != poolOfSlice_.end()) {
    pools_[known->second].slices.erase(name);
    changedPools_.insert(known->second);
    poolOfSlice_.erase(known);
  }
  if (!slice) return;
  const PoolName pool = poolOfSlice_[name] = {slice->driver, slice->pool};
  pools_[pool].slices[name] = std::make_shared<const Slice>(std::move(*slice));
  changedPools_.insert(pool);
}

void Inventory::setClass(const Symbol& name, std::optional<DeviceClass> deviceClass) {
  classes_.erase(name);
  if (deviceClass) classes_.emplace(name, std::move(*deviceClass));
  classesChanged_ = true;
  parsed_.clear();
  if (!offered_.empty() || !queueResources_.empty() || !rules_.empty()) relistAll();
}

void Inventory::setRule(const Symbol& name, std::optional<TaintRule> rule) {
  const auto relistReached = [&](const TaintRule& it) {
    for (const auto& [key, pool] : pools_) {
      if ((it.driver.empty() || it.driver == key.first) && (it.pool.empty() || it.pool == key.second))
        changedPools_.insert(key);
    }
  };
  if (const auto known = rules_.extract(name)) relistReached(known.mapped());
  if (rule && !rule->taints.empty()) relistReached(rules_[name] = std::move(*rule));
}

void Inventory::setQueueResources(std::set<Symbol> resources) {
  queueResources_ = std::move(resources);
  relistAll();
}

void Inventory::relistAll() {
  for (const auto& [key, pool] : pools_) changedPools_.insert(key);
}

const DeviceClass* Inventory::findClass(const Symbol& name) const {
  const auto found = classes_.find(name);
  return found == classes_.end() ? nullptr : &found->second;
}

// Of several classes that declare one resource, the newest wins, and then the first by name.
bool Inventory::nameExtendedResources() {
  std::map<Symbol, Symbol> serving;
  for (const auto& [name, deviceClass] : classes_) {
    serving[fmt::format("{}{}", kImplicitResourcePrefix, name.view())] = name;
    if (deviceClass.extendedResource.empty()) continue;
    Symbol& winner = serving[deviceClass.extendedResource];
    if (winner.empty() || classes_.at(winner).created < deviceClass.created) winner = name;
  }
  return std::exchange(servingClasses_, serving) != serving;
}

Symbol Inventory::classServing(const Symbol& resource) const {
  const auto found = servingClasses_.find(resource);
  return found == servingClasses_.end() ? Symbol() : found->second;
}

void Inventory::offerAs(const Symbol& resource) {
  if (!offered_.insert(resource).second) return;
  Relisting unused;
  for (auto& [key, pool] : pools_) {
    if (!changedPools_.contains(key)) relist(pool, unused);
  }
}

Inventory::Relisting Inventory::commit() {
  Relisting changes{.extendedResources = classesChanged_ && nameExtendedResources()};
  if (classesChanged_ || !changedPools_.empty()) ++version_;
  for (const PoolName& key : std::exchange(changedPools_, {})) {
    relist(pools_[key], changes);
    if (pools_[key].slices.empty()) pools_.erase(key);
  }
  changes.extendedResources |= std::exchange(wasEmpty_, pools_.empty()) != pools_.empty();
  changes.offers = stock_.commit();
  changes.offers |= std::exchange(classesChanged_, false);
  return changes;
}

// Only a pool's newest generation counts.
void Inventory::relist(DevicePool& pool, Relisting& changes) {
  std::vector<std::shared_ptr<const Slice>> newest;
  for (const auto& [name, slice] : pool.slices) {
    if (!newest.empty() && slice->generation > newest.front()->generation) newest.clear();
    if (newest.empty() || slice->generation == newest.front()->generation) newest.push_back(slice);
  }
  const std::vector<DeviceId> before = std::exchange(pool.devices, {});
  for (const DeviceId id : before) entries_.at(id).listing = {};
  bool ambiguous = false;
  for (const auto& slice : newest) {
    for (const Device& device : slice->devices) {
      const DeviceId id = retain(deviceKey(slice->driver.view(), slice->pool.view(), device.name.view()));
      ambiguous |= std::exchange(entries_.at(id).listing, {slice, &device}).device != nullptr;
      pool.devices.push_back(id);
    }
  }
  for (const DeviceId id : pool.devices) {
    if (ambiguous) entries_.at(id).listing.fault = "is in a pool that lists a device twice";
    offer(id, newest);
  }
  changes.devices.insert(changes.devices.end(), pool.devices.begin(), pool.devices.end());
  for (const DeviceId id : before) {
    if (listingOf(id).device == nullptr) {
      stock_.offer(id, std::nullopt);
      changes.devices.push_back(id);
    }
    release(id);
  }
}

// `inDoubt` is the answer for selectors that cannot be evaluated.
bool Inventory::passes(const std::vector<std::string>& expressions, const Listing& listing, bool inDoubt) {
  const auto [known, added] = parsed_.try_emplace(expressions);
  try {
    if (added) known->second.emplace(expressions);
    return known->second ? known->second->matches(*listing.slice, *listing.device) : inDoubt;
  } catch (const Error&) {
    return inDoubt && !known->second;
  }
}

// A rule that muster cannot read may be about this device, so it counts.
bool Inventory::reaches(const TaintRule& rule, const Listing& listing) {
  const auto allows = [](const Symbol& named, const Symbol& name) { return named.empty() || named == name; };
  if (!allows(rule.driver, listing.slice->driver) || !allows(rule.pool, listing.slice->pool) ||
      !allows(rule.device, listing.device->name) || !passes(rule.selectors, listing, true))
    return false;
  const DeviceClass* deviceClass = findClass(rule.className);
  return rule.className.empty() || (deviceClass != nullptr && passes(deviceClass->selectors, listing, true));
}

void Inventory::offer(DeviceId id, Slices slices) {
  KnownDevice& known = entries_.at(id);
  Listing& listing = known.listing;
  const Device& device = *listing.device;
  known.provisional = std::ssize(slices) != listing.slice->slicesInPool;
  listing.taints = device.taints;
  for (const auto& [name, rule] : rules_) {
    if (reaches(rule, listing)) std::ranges::copy(rule.taints, std::back_inserter(listing.taints));
  }
  std::optional<std::vector<model::CounterUse>> counters = countersOf(device, *listing.slice, slices);
  // The slices that are missing may list parts that are in use.
  if (!counters || (known.provisional && !counters->empty()))
    listing.fault = "draws on counters that are not all listed";
  if (!device.unsupported.empty())
    listing.fault = fmt::format("has {}, which is not supported", device.unsupported.view());

  model::Device offered{.node = device.place.node,
                        .reach = device.place.reach,
                        .attributes = device.attributes,
                        .provisional = known.provisional,
                        .shareable = device.shareable};
  if (listing.fault.empty()) offered.counters = std::move(*counters);
  if (device.shareable) offered.capacities = device.capacities;
  offered.size = rankOf(device, offered.counters);
  if (!offered.node.empty()) offered.chargedAs = resourceOf(listing.slice->driver);
  // A GPU and all its possible parts are listed side by side, and are one GPU.
  const auto takesAll = [](const model::CounterUse& use) { return use.amount >= use.limit; };
  const auto ofWholeSet = [&](const auto& set) {
    const Slice* slice = sliceDefining(set.first, *listing.slice, slices);
    return slice != nullptr && set.second.size() >= slice->counters.at(set.first).size();
  };
  if (std::ranges::all_of(offered.counters, takesAll) && std::ranges::all_of(device.consumes, ofWholeSet))
    offered.countsAs = offered.chargedAs;
  known.plain = !offered.countsAs.empty() && !offered.entangled();
  const auto offerAsMember = [&](const Symbol& resource, const Symbol& className) {
    const DeviceClass* deviceClass = findClass(className);
    if (deviceClass != nullptr && passes(deviceClass->selectors, listing, false)) offered.offers.push_back(resource);
  };
  for (const Symbol& resource : offered_) offerAsMember(resource, classServing(resource));
  for (const Symbol& resource : queueResources_) {
    if (!model::isOnlyLimited(resource.view())) offerAsMember(resource, classCountedBy(resource.view()));
  }
  stock_.offer(id, std::move(offered), listing.fault.empty());
}

DeviceId Inventory::retain(const Symbol& key) {
  const auto [known, added] = ids_.try_emplace(key);
  if (added) entries_[known->second = stock_.add()].key = key;
  ++entries_.at(known->second).uses;
  return known->second;
}

void Inventory::release(DeviceId id) {
  if (--entries_.at(id).uses > 0) return;
  ids_.erase(entries_.at(id).key);
  entries_.erase(id);
  stock_.release(id);
}

}  // namespace muster::dialect::dra
