#include "dialect/group.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"

namespace muster::dialect {

bool LeafPattern::operator==(const LeafPattern& other) const {
  return keys == other.keys && leaf == other.leaf &&
         model::keyOf(model::PodMatcher{.labels = selector}) ==
             model::keyOf(model::PodMatcher{.labels = other.selector});
}

int Shape::add(SubgroupSpec subgroup) {
  constexpr size_t kMaxSubgroups = 100'000;
  if (subgroups.size() > kMaxSubgroups) refuse("a gang can have at most {} subgroups", kMaxSubgroups);
  subgroups.push_back(std::move(subgroup));
  return static_cast<int>(subgroups.size()) - 1;
}

GroupName groupNamedBy(const Pod& pod) {
  if (const auto name = annotationOf(pod, "pod-group-name"); !name.empty()) return {Dialect::Kai, name};
  for (const std::string_view key : {"scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"}) {
    if (const auto name = annotationOf(pod, key); !name.empty()) return {Dialect::Volcano, name};
  }
  if (const auto name = labelOf(pod, "scheduling.x-k8s.io/pod-group"); !name.empty()) {
    return {Dialect::Coscheduling, name};
  }
  return {};
}

void addRequests(const model::Needs& needs, std::vector<ResourceTotal>& totals) {
  const auto add = [&](const Symbol& resource, double amount) {
    const auto found = std::ranges::find(totals, resource, &ResourceTotal::resource);
    (found != totals.end() ? *found : totals.emplace_back(resource)).amount += amount;
  };
  for (const auto& [resource, value] : needs.requests) add(resource, static_cast<double>(value));
  const model::GpuShare& share = needs.gpuShare;
  if (share.thousandths > 0)
    add(model::kGpu, static_cast<double>(share.devices) * share.thousandths / model::kWholeDevice);
}

manifest::Value encodeTotals(const std::vector<ResourceTotal>& totals) {
  manifest::Value encoded;
  for (const auto& [resource, amount] : totals) {
    if (amount > 0) encoded.at(resource.view()) = encodeQuantity(resource.view(), amount);
  }
  return encoded;
}

void setOrErase(manifest::Value& status, std::string_view key, manifest::Value value) {
  if (value.isNull()) {
    status.erase(key);
  } else {
    status.at(key) = std::move(value);
  }
}

}  // namespace muster::dialect
