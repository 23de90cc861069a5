// This part of Inventory says what a claim asks of the devices.
#include <algorithm>

#include "base/error.h"
#include "dialect/dra/drivers.h"
#include "dialect/dra/inventory.h"
#include "manifest/json.h"

namespace muster::dialect::dra {
namespace {

// A device that is given out whole needs only to have that much.
bool hasEnough(const Device& device, const model::Resources& amounts) {
  if (device.shareable) return model::portionFor(device.capacities, amounts).has_value();
  return std::ranges::all_of(amounts, [&](const model::Amount& asked) {
    return std::ranges::any_of(device.capacities, [&](const model::Capacity& it) {
      return (it.name == asked.resource || it.alias == asked.resource) && it.total >= asked.value;
    });
  });
}

}  // namespace

// Throws InputError.
std::vector<std::string> Inventory::selectorsOf(const Option& option) const {
  const DeviceClass* deviceClass = findClass(option.className);
  if (deviceClass == nullptr) refuse("the DeviceClass {} does not exist", option.className.view());
  if (!deviceClass->problem.empty()) refuse("in the DeviceClass {}, {}", option.className.view(), deviceClass->problem);
  std::vector<std::string> expressions = deviceClass->selectors;
  expressions.insert(expressions.end(), option.selectors.begin(), option.selectors.end());
  return expressions;
}

std::vector<const Inventory::Listing*> Inventory::devicesFor(const Option& option) {
  const std::vector<std::string> expressions = selectorsOf(option);
  std::vector<const Listing*> found;
  for (const auto& [name, pool] : pools_) {
    for (const model::DeviceId id : pool.devices) {
      const KnownDevice& known = entries_.at(id);
      if (!known.provisional && passes(expressions, known.listing, false)) found.push_back(&known.listing);
    }
  }
  return found;
}

// Throws InputError.
Stock::KindHandle Inventory::kindOf(const Option& option, Taints taints) {
  const std::vector<std::string> expressions = selectorsOf(option);
  std::string name = taints == Taints::Tolerated ? "devices" : "tainted";
  for (const std::string& expression : expressions) name += fmt::format(" {} {}", expression.size(), expression);
  for (const auto& [capacity, amount] : option.amounts) name += fmt::format(" {}={}", capacity.view(), amount);
  if (!option.tolerations.isNull()) manifest::appendJson(name, option.tolerations);
  if (Stock::KindHandle known = stock_.find(name)) return known;

  const auto accepts = [=, this, selector = DeviceSelector(expressions)](model::DeviceId id, std::string& note) {
    const Listing& listing = listingOf(id);
    const std::string_view key = entries_.at(id).key.view();
    try {
      if (!selector.matches(*listing.slice, *listing.device)) return false;
    } catch (const Error& error) {
      note = fmt::format("for {}, {}", key, error.what());
      return false;
    }
    if (!hasEnough(*listing.device, option.amounts)) {
      note = fmt::format("{} cannot give what capacity.requests asks for", key);
      return false;
    }
    const DeviceTaint* taint = untolerated(listing.taints, option.tolerations);
    if (taint != nullptr) note = fmt::format("{} has the taint {}, which is not tolerated", key, taint->key.view());
    if (!listing.fault.empty()) note = fmt::format("{} {}", key, listing.fault.view());
    return (taint == nullptr) == (taints == Taints::Tolerated);
  };
  return stock_.define(name, accepts);
}

// Only what a pod is sure to take on its own node can be a request, which lets its queue reclaim for it.
void Inventory::addClassCharge(const Option& option, int count, bool sure, model::Needs& needs) const {
  if (queueResources_.empty()) return;
  if (const Symbol resource = countResourceOf(option.className); queueResources_.contains(resource))
    model::amountFor(sure ? needs.requests : needs.surcharge, resource) += count;
  for (const auto& [capacity, thousandths] : option.amounts) {
    const Symbol resource = capacityResourceOf(option.className, capacity);
    if (queueResources_.contains(resource))
      model::amountFor(needs.surcharge, resource) += wholeUnits(thousandths) * count;
  }
}

void Inventory::addCharge(const Option* option, model::DeviceId device, model::Needs& needs) const {
  const KnownDevice& known = entries_.at(device);
  if (option != nullptr) addClassCharge(*option, 1, known.plain && known.listing.device != nullptr, needs);
  if (known.listing.device == nullptr || known.listing.device->place.node.empty()) return;
  ++model::amountFor(known.plain ? needs.requests : needs.surcharge, resourceOf(known.listing.slice->driver));
}

std::string Inventory::addNeeds(const ClaimSpec& spec, model::DeviceClaim claim, bool charged, model::Needs& needs,
                                std::vector<Stock::KindHandle>& kinds) {
  if (!spec.problem.empty()) return spec.problem;
  claim.sameAttributes = spec.matchAttributes;
  claim.distinctAttributes = spec.distinctAttributes;
  const auto keep = [&](Stock::KindHandle kind) {
    if (std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
    return kind;
  };
  for (const std::vector<Option>& options : spec.requests) {
    std::vector<model::DeviceOption>& offered = claim.requests.emplace_back();
    std::optional<model::Amount> least;
    model::Resources most;
    std::string note;
    for (const Option& option : options) {
      Stock::KindHandle kind;
      try {
        kind = keep(kindOf(option, Taints::Tolerated));
      } catch (const InputError& error) {
        return fmt::format("requests[{}]: {}", option.name, error.what());
      }
      const bool all = option.count == model::kAllDevices;
      offered.push_back({.kind = kind->name,
                         .count = option.count,
                         .matches = option.matches,
                         .differs = option.differs,
                         .amounts = option.amounts,
                         .barredBy = all ? keep(kindOf(option, Taints::Untolerated))->name : Symbol()});
      if (!kind->note.empty()) note = ": " + kind->note;
      const Stock::Summary& summary = kind->summary;
      if (!summary.any) continue;
      const int fewest = all ? summary.fewestOnNode : option.count;
      const int largest = all ? summary.mostOnNode : option.count;
      if (!least) least = {summary.resource, fewest};
      least->value = least->resource == summary.resource ? std::min<int64_t>(least->value, fewest) : 0;
      for (const Symbol& resource : summary.resources) {
        int64_t& amount = model::amountFor(most, resource);
        amount = std::max<int64_t>(amount, largest);
      }
      if (charged) addClassCharge(option, largest, options.size() == 1 && !all && !summary.resource.empty(), needs);
    }
    // Another node may have the resource from its device plugin.
    if (!least && claim.serves.empty())
      return fmt::format("no ResourceSlice has a device for requests[{}]{}", options.front().name, note);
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

std::vector<Grant> Inventory::grantsOf(const ClaimSpec& spec, std::span<const model::DevicePick> picks) const {
  std::vector<Grant> grants;
  for (const model::DevicePick& pick : picks) {
    const Option& option = spec.requests[pick.request][pick.option];
    const Listing& listing = listingOf(pick.device);
    grants.push_back({&option, findClass(option.className), listing.slice.get(), listing.device, &pick.portion});
  }
  return grants;
}

}  // namespace muster::dialect::dra
