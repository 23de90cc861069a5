#include "dialect/dra/inventory.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace muster::dialect::dra {

using model::DeviceId;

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
}

Inventory::Relisting Inventory::commit() {
  Relisting changes;
  for (const PoolName& key : std::exchange(changedPools_, {})) {
    relist(pools_[key], changes);
    if (pools_[key].slices.empty()) pools_.erase(key);
  }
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
    const auto& [slice, device] = listingOf(id);
    stock_.offer(id,
                 model::Device{.node = slice->node,
                               .reach = slice->reach,
                               .countsAs = slice->node.empty() ? Symbol() : resourceOf(slice->driver),
                               .attributes = device->attributes,
                               .provisional = std::ssize(newest) != slice->slicesInPool},
                 device->unsupported.empty() && !ambiguous);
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

// Throws InputError.
Stock::KindHandle Inventory::kindOf(const Option& option) {
  const auto deviceClass = classes_.find(option.className);
  if (deviceClass == classes_.end()) refuse("the DeviceClass {} does not exist", option.className.view());
  if (!deviceClass->second.problem.empty())
    refuse("in the DeviceClass {}, {}", option.className.view(), deviceClass->second.problem);
  std::vector<std::string> expressions = deviceClass->second.selectors;
  expressions.insert(expressions.end(), option.selectors.begin(), option.selectors.end());
  std::string name = "devices";
  for (const std::string& expression : expressions) name += fmt::format(" {} {}", expression.size(), expression);
  if (Stock::KindHandle known = stock_.find(name)) return known;

  return stock_.define(name, [this, selector = DeviceSelector(expressions)](DeviceId id, std::string& note) {
    const auto& [slice, device] = listingOf(id);
    try {
      if (!selector.matches(*slice, *device)) return false;
    } catch (const Error& error) {
      note = fmt::format("for {}, {}", entries_.at(id).key.view(), error.what());
      return false;
    }
    if (!device->unsupported.empty())
      note = fmt::format("{} has {}, which is not supported", entries_.at(id).key.view(), device->unsupported.view());
    return true;
  });
}

std::string Inventory::addNeeds(const ClaimSpec& spec, model::DeviceClaim claim, bool charged, model::Needs& needs,
                                std::vector<Stock::KindHandle>& kinds) {
  if (!spec.problem.empty()) return spec.problem;
  claim.sameAttributes = spec.matchAttributes;
  for (const std::vector<Option>& options : spec.requests) {
    std::vector<model::DeviceOption>& offered = claim.requests.emplace_back();
    std::optional<model::Amount> least;
    model::Resources most;
    std::string note;
    for (const Option& option : options) {
      Stock::KindHandle kind;
      try {
        kind = kindOf(option);
      } catch (const InputError& error) {
        return fmt::format("requests[{}]: {}", option.name, error.what());
      }
      if (std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
      offered.push_back({kind->name, option.count, option.matches});
      if (!kind->note.empty()) note = ": " + kind->note;
      if (!kind->summary.any) continue;
      const int count = option.count == model::kAllDevices ? kind->summary.fewestOnNode : option.count;
      if (!least) least = {kind->summary.resource, count};
      least->value = least->resource == kind->summary.resource ? std::min<int64_t>(least->value, count) : 0;
      for (const Symbol& resource : kind->summary.resources) {
        int64_t& amount = model::amountFor(most, resource);
        amount = std::max<int64_t>(amount, option.count == model::kAllDevices ? kind->summary.mostOnNode : count);
      }
    }
    if (!least) return fmt::format("no ResourceSlice has a device for requests[{}]{}", options.front().name, note);
    if (!charged) continue;
    if (!least->resource.empty()) model::amountFor(needs.requests, least->resource) += least->value;
    for (const auto& [resource, amount] : most) {
      const int64_t beyond = amount - (resource == least->resource ? least->value : 0);
      if (beyond > 0) model::amountFor(needs.surcharge, resource) += beyond;
    }
  }
  needs.claims.push_back(std::move(claim));
  return {};
}

manifest::Value Inventory::allocationOf(const ClaimSpec& spec, std::span<const model::DevicePick> picks) const {
  std::vector<Grant> grants;
  for (const model::DevicePick& pick : picks) {
    const Option& option = spec.requests[pick.request][pick.option];
    const Listing& listing = listingOf(pick.device);
    grants.push_back({&option, &classes_.at(option.className), listing.slice.get(), listing.device});
  }
  return encodeAllocation(spec, grants);
}

}  // namespace muster::dialect::dra
