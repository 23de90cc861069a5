#include "dialect/kueue/charge.h"

#include <algorithm>
#include <cmath>

#include "base/quantity.h"

namespace muster::dialect::kueue {
namespace {

using model::Resources;

double unitOf(std::string_view resource) { return resource == model::kCpu ? 1000 : 1; }

}  // namespace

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
