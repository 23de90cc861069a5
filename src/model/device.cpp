#include "model/device.h"

#include <algorithm>

namespace muster::model {

std::optional<int64_t> roundedRequest(const Capacity& capacity, int64_t asked) {
  if (!capacity.sizes.empty()) {
    const auto found = std::ranges::lower_bound(capacity.sizes, asked);
    return found == capacity.sizes.end() ? std::nullopt : std::optional(*found);
  }
  const int64_t steps = (std::max<int64_t>(asked - capacity.least, 0) + capacity.step - 1) / capacity.step;
  const int64_t rounded = capacity.least + steps * capacity.step;
  return rounded <= capacity.most ? std::optional(rounded) : std::nullopt;
}

std::optional<Resources> portionFor(const std::vector<Capacity>& capacities, const Resources& asked) {
  Resources portion;
  size_t named = 0;
  for (const Capacity& capacity : capacities) {
    const auto request = std::ranges::find_if(
        asked, [&](const Amount& it) { return it.resource == capacity.name || it.resource == capacity.alias; });
    named += request != asked.end() ? 1 : 0;
    const auto amount = request != asked.end() ? roundedRequest(capacity, request->value) : capacity.byDefault;
    if (!amount || *amount > capacity.total) return std::nullopt;
    portion.push_back({capacity.name, *amount});
  }
  return named == asked.size() ? std::optional(std::move(portion)) : std::nullopt;
}

}  // namespace muster::model
