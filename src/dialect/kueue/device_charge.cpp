#include "dialect/kueue/device_charge.h"

#include <algorithm>

#include "base/error.h"
#include "base/quantity.h"
#include "dialect/dra/drivers.h"

namespace muster::dialect::kueue {
namespace {

const DeviceClassMapping* mappingOf(const Symbol& className, const Config& config) {
  const auto found = std::ranges::find_if(config.deviceClassMappings, [&](const DeviceClassMapping& it) {
    return std::ranges::count(it.classes, className.view()) > 0;
  });
  return found == config.deviceClassMappings.end() ? nullptr : &*found;
}

// The result is empty for a class that costs nothing.
std::string resourceOfUnmapped(const dra::Option& option, dra::Inventory& inventory) {
  const dra::DeviceClass* deviceClass = inventory.findClass(option.className);
  if (deviceClass != nullptr && !deviceClass->extendedResource.empty()) return deviceClass->extendedResource.str();
  std::set<std::string_view> names{option.className.view()};
  // Anyone may make up a class's name, so its devices speak too.
  if (deviceClass == nullptr && !dra::namesAccelerator(option.className.view()))
    refuse("DeviceClass {} does not exist, and is not mapped in resources.deviceClassMappings",
           option.className.view());
  if (deviceClass != nullptr) {
    for (const auto* listing : inventory.devicesFor({.className = option.className}))
      names.insert(listing->slice->driver.view());
  }
  for (const std::string_view name : names) {
    if (!dra::pluginResourceOf(name).empty()) return std::string(dra::pluginResourceOf(name));
  }
  if (std::ranges::any_of(names, dra::namesAccelerator))
    refuse("DeviceClass {} is not mapped in resources.deviceClassMappings", option.className.view());
  return {};
}

// The result is in thousandths, and absent if the device has no such thing to give.
std::optional<int64_t> measure(const DeviceSource& source, const dra::Option& option, const dra::Device& device) {
  if (source.isCounter) {
    std::optional<int64_t> drawn;
    for (const auto& [set, counters] : device.consumes) {
      if (std::ranges::count(counters, Symbol(source.name), &model::Amount::resource) > 0)
        drawn = drawn.value_or(0) + model::amountOf(counters, source.name);
    }
    return drawn;
  }
  for (const model::Capacity& capacity : device.capacities) {
    if (capacity.name.view() != source.name && capacity.alias.view() != source.name) continue;
    for (const auto& [name, asked] : option.amounts) {
      if (name == capacity.name || name == capacity.alias) return model::roundedRequest(capacity, asked);
    }
    return capacity.byDefault;
  }
  return std::nullopt;
}

// Which device the pod gets is decided later, so it pays for the dearest that it could get.
int64_t costOfOneDevice(const DeviceClassMapping& mapping, const dra::Option& option, dra::Inventory& inventory) {
  if (mapping.sources.empty()) return 1;
  std::optional<int64_t> dearest;
  for (const DeviceSource& source : mapping.sources) {
    dra::Option narrowed = option;
    if (!source.selector.empty()) narrowed.selectors.push_back(source.selector);
    for (const auto* listing : inventory.devicesFor(narrowed)) {
      if (listing->slice->driver.view() == source.driver)
        dearest = std::max(dearest, measure(source, option, *listing->device));
    }
  }
  if (!dearest) {
    refuse("no device in a complete pool matches requests[{}] and can give it the {} {}", option.name,
           mapping.sources[0].isCounter ? "counter" : "capacity", mapping.sources[0].name);
  }
  return dra::wholeUnits(*dearest);
}

}  // namespace

model::Resources chargeOfClaim(const dra::ClaimSpec& spec, bool shared, const Config& config,
                               dra::Inventory& inventory) {
  model::Resources charge;
  for (const std::vector<dra::Option>& options : spec.requests) {
    for (const dra::Option& option : options) {
      if (option.adminAccess) continue;
      const DeviceClassMapping* mapping = mappingOf(option.className, config);
      const std::string resource = mapping != nullptr ? mapping->name : resourceOfUnmapped(option, inventory);
      if (resource.empty()) continue;
      if (shared) refuse("a resourceClaimName cannot be charged to a quota: use a resourceClaimTemplateName");
      if (options.size() > 1) refuse("firstAvailable cannot be charged to a quota");
      if (option.count == model::kAllDevices) refuse("allocationMode All cannot be charged to a quota");
      const int64_t each = mapping != nullptr ? costOfOneDevice(*mapping, option, inventory) : 1;
      model::amountFor(charge, resource) += std::min(each, kMaxQuantity / option.count) * option.count;
    }
  }
  return charge;
}

void mapExtendedResources(model::Resources& charge, const Config& config, const dra::Inventory& inventory) {
  if (config.deviceClassMappings.empty()) return;
  model::Resources mapped;
  for (const auto& [resource, amount] : charge) {
    const Symbol className = inventory.classServing(resource);
    const DeviceClassMapping* mapping = className.empty() ? nullptr : mappingOf(className, config);
    if (mapping != nullptr && !mapping->sources.empty()) {
      refuse("{} stands for DeviceClass {}, which is charged by a counter or a capacity: ask for it by a claim",
             resource.view(), className.view());
    }
    model::amountFor(mapped, mapping != nullptr ? Symbol(mapping->name) : resource) += amount;
  }
  charge = std::move(mapped);
}

}  // namespace muster::dialect::kueue
