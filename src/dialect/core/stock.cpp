#include "dialect/core/stock.h"

#include <algorithm>
#include <span>
#include <utility>

namespace muster::dialect {

using model::DeviceId;

DeviceId Stock::add() {
  if (unused_.empty()) {
    items_.emplace_back();
    return static_cast<DeviceId>(2 * (items_.size() - 1) + parity_);
  }
  const DeviceId id = unused_.back();
  unused_.pop_back();
  return id;
}

void Stock::release(DeviceId id) {
  offer(id, std::nullopt);
  item(id) = {};
  unused_.push_back(id);
}

void Stock::offer(DeviceId id, std::optional<model::Device> device, bool usable) {
  StockItem& offered = item(id);
  if (!offered.device && !device) return;
  for (const Symbol& kind : offered.device ? offered.device->kinds : std::span<const Symbol>())
    count(offered, *kinds_.at(kind), -1);
  offered.device = std::move(device);
  offered.usable = usable;
  if (offered.device) {
    for (const auto& [name, kind] : kinds_) enrol(id, *kind);
  }
  offered_ = true;
  announce(id);
}

void Stock::setTaken(DeviceId id, bool taken, std::vector<model::Portion> portions) {
  if (item(id).taken == taken && item(id).takenPortions == portions) return;
  item(id).takenPortions = std::move(portions);
  item(id).taken = taken;
  if (item(id).device) announce(id);
}

void Stock::announce(DeviceId id) {
  StockItem& told = item(id);
  if (told.device) told.device->taken = told.taken || !told.usable;
  if (told.device) told.device->takenPortions = told.takenPortions;
  listener_(id, told.device ? &*told.device : nullptr);
}

bool Stock::enrol(DeviceId id, DeviceKind& kind) {
  if (!kind.accepts(id, kind.note)) return false;
  item(id).device->kinds.push_back(kind.name);
  count(item(id), kind, 1);
  return true;
}

void Stock::count(const StockItem& counted, DeviceKind& kind, int sign) {
  if (!counted.usable) return;
  const model::Device& device = *counted.device;
  const auto add = [&](auto& counts, const Symbol& key) {
    counts[key] += sign;
    if (counts[key] == 0) counts.erase(key);
  };
  // A node's count of entangled devices says nothing of how many claims they serve.
  add(kind.byResource, device.entangled() ? Symbol() : device.countsAs);
  add(kind.byCharge, device.chargedAs);
  add(kind.byNode, device.node);
  kind.recount = true;
}

bool Stock::summarise(DeviceKind& kind) {
  if (!kind.recount) return false;
  kind.recount = false;
  Summary summary{!kind.byResource.empty()};
  if (kind.byResource.size() == 1) summary.resource = kind.byResource.begin()->first;
  if (!summary.resource.empty())
    summary.fewestOnNode = std::ranges::min_element(kind.byNode, {}, [](const auto& it) { return it.second; })->second;
  for (const auto& [resource, devices] : kind.byCharge) {
    if (!resource.empty()) summary.resources.push_back(resource);
  }
  for (const auto& [node, devices] : kind.byNode)
    summary.mostOnNode = std::max(summary.mostOnNode, node.empty() ? 0 : devices);
  return std::exchange(kind.summary, summary) != summary;
}

Stock::KindHandle Stock::find(const Symbol& name) const {
  const auto found = kinds_.find(name);
  return found == kinds_.end() ? nullptr : found->second;
}

Stock::KindHandle Stock::define(const Symbol& name, decltype(DeviceKind::accepts) accepts) {
  constexpr size_t kSpareKinds = 32;
  if (kinds_.size() >= 2 * kindsKept_ + kSpareKinds) forgetIdleKinds();
  const auto kind = kinds_[name] = std::make_shared<DeviceKind>(DeviceKind{name, std::move(accepts)});
  for (DeviceId id{parity_}; id / 2 < std::ssize(items_); id = DeviceId{id + 2}) {
    if (item(id).device && enrol(id, *kind)) announce(id);
  }
  summarise(*kind);
  return kind;
}

void Stock::forgetIdleKinds() {
  std::erase_if(kinds_, [](const auto& entry) { return entry.second.use_count() == 1; });
  kindsKept_ = kinds_.size();
  const auto forgotten = [&](const Symbol& kind) { return !kinds_.contains(kind); };
  for (DeviceId id{parity_}; id / 2 < std::ssize(items_); id = DeviceId{id + 2}) {
    if (item(id).device && std::erase_if(item(id).device->kinds, forgotten) > 0) announce(id);
  }
}

bool Stock::commit() {
  if (!offered_) return false;
  offered_ = false;
  bool changed = false;
  for (const auto& [name, kind] : kinds_) changed |= summarise(*kind);
  return changed;
}

}  // namespace muster::dialect
