#include "dialect/kueue/effective_template.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/quantity.h"
#include "dialect/core/fields.h"
#include "dialect/core/requests.h"
#include "dialect/kueue/pod_additions.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;
using model::Resources;

void fillAbsent(Value& resources, std::string_view field, const Value& defaults) {
  for (const auto& [name, quantity] : defaults.members()) {
    if (resources[field][name].isNull()) resources.at(field).at(name) = quantity;
  }
}

void checkRange(const Resources& amounts, const Value& range, std::string_view rangeName) {
  const auto complain = [&](const Symbol& resource, std::string_view side, int64_t bound) {
    refuse("resources didn't satisfy LimitRange constraints: {} of a {} is {} the {} that {} allows", resource.view(),
           range["type"].text(), side, encodeQuantity(resource.view(), static_cast<double>(bound)), rangeName);
  };
  for (const auto& [resource, most] : decodeResources(range["max"])) {
    if (model::amountOf(amounts, resource.view()) > most) complain(resource, "above", most);
  }
  for (const auto& [resource, least] : decodeResources(range["min"])) {
    if (model::amountOf(amounts, resource.view()) < least) complain(resource, "below", least);
  }
}

template <typename Visit>
void forEachRange(const ObjectsByName& limitRanges, std::string_view type, const Visit& visit) {
  for (const auto& [name, limitRange] : limitRanges) {
    for (const Value& range : limitRange["spec"]["limits"].items()) {
      if (range["type"].text() == type) visit(range, name);
    }
  }
}

void completeContainer(Value& container, const ObjectsByName& limitRanges) {
  Value& resources = container.at("resources");
  fillAbsent(resources, "requests", Value(resources["limits"]));
  // The later of each list stand in for the earlier, as in the API server's defaults for a LimitRange.
  forEachRange(limitRanges, "Container", [&](const Value& range, std::string_view /*name*/) {
    for (const auto* field : {"default", "max"}) fillAbsent(resources, "limits", range[field]);
    for (const auto* field : {"defaultRequest", "default", "max", "min"})
      fillAbsent(resources, "requests", range[field]);
  });
  const Resources requests = decodeResources(resources["requests"]);
  for (const auto& [resource, limit] : decodeResources(resources["limits"])) {
    if (model::amountOf(requests, resource.view()) <= limit) continue;
    refuse("resources validation failed: container {} requests more {} than its limit", container["name"].text(),
           resource.view());
  }
  forEachRange(limitRanges, "Container",
               [&](const Value& range, std::string_view name) { checkRange(requests, range, name); });
}

double unitOf(std::string_view resource) { return resource == model::kCpu ? 1000 : 1; }

}  // namespace

Value effectiveTemplate(Value podTemplate, const ObjectsByName& limitRanges, const ObjectsByName& runtimeClasses) {
  for (const auto* list : {"initContainers", "containers"}) {
    if (podTemplate["spec"][list].isNull()) continue;
    for (Value& container : podTemplate.at("spec").at(list).editItems()) completeContainer(container, limitRanges);
  }
  forEachRange(limitRanges, "Pod", [&](const Value& range, std::string_view name) {
    checkRange(decodeRequests(podTemplate), range, name);
  });

  const auto runtime = runtimeClasses.find(podTemplate["spec"]["runtimeClassName"].text());
  if (runtime == runtimeClasses.end()) return podTemplate;
  addTo(podTemplate, Value::object({{"spec", runtime->second["scheduling"]}}));
  if (podTemplate["spec"]["overhead"].members().empty()) {
    podTemplate.at("spec").at("overhead") = runtime->second["overhead"]["podFixed"];
  }
  return podTemplate;
}

Resources chargeFor(const Resources& requests, const Config& config) {
  const auto wholeUnits = [&](std::string_view name) {
    return static_cast<double>(model::amountOf(requests, name)) / unitOf(name);
  };
  std::map<std::string, double> amounts;
  for (const auto& [resource, value] : requests) {
    const std::string_view name = resource.view();
    const auto excludes = [&](const std::string& prefix) { return name.starts_with(prefix); };
    if (std::ranges::any_of(config.excludeResourcePrefixes, excludes)) continue;
    const auto rule = std::ranges::find(config.transformations, name, &ResourceTransformation::input);
    if (rule == config.transformations.end() || !rule->replace) amounts[resource.str()] += static_cast<double>(value);
    if (rule == config.transformations.end()) continue;
    const double multiplier = wholeUnits(rule->multiplyBy) > 0 ? wholeUnits(rule->multiplyBy) : 1;
    for (const auto& [output, factor] : rule->outputs) {
      amounts[output] += wholeUnits(name) * multiplier * factor * unitOf(output);
    }
  }
  Resources charge;
  for (const auto& [name, amount] : amounts) {
    // Rounded up, but not for the last bit of a product.
    const double rounded = std::clamp(std::ceil(amount - 1e-6), 0.0, static_cast<double>(kMaxQuantity));
    charge.push_back({name, static_cast<int64_t>(rounded)});
  }
  return charge;
}

}  // namespace muster::dialect::kueue
