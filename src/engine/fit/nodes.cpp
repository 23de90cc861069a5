#include "engine/fit/nodes.h"

#include <algorithm>

#include "base/mix.h"

namespace muster::engine {

void ChangeLog::append(NodeId node, size_t keep) {
  if (nodes_.size() >= 2 * keep + 64) {
    const size_t dropped = nodes_.size() - keep;
    nodes_.erase(nodes_.begin(), nodes_.begin() + dropped);
    start_ += dropped;
  }
  nodes_.push_back(node);
}

std::optional<std::span<const NodeId>> ChangeLog::since(uint64_t position, size_t most) const {
  if (position < start_ || end() - position > most) return std::nullopt;
  return std::span(nodes_).subspan(position - start_);
}

void Level::assign(NodeId node, const model::Labels& labels) {
  if (static_cast<size_t>(node) >= domains_.size()) domains_.resize(node + 1);
  domains_[node] = kNone;
  std::string values;
  for (const Symbol& key : keys_) {
    const Symbol* value = model::findLabel(labels, key);
    if (value == nullptr) return;
    values.append(value->view()).push_back('\n');
  }
  const auto [entry, added] = byValues_.try_emplace(std::move(values), domainCount());
  if (added) samples_.emplace_back();
  domains_[node] = entry->second;
  samples_[entry->second] = node;
}

NodeId Nodes::find(const Symbol& name) const {
  const auto found = byName_.find(name);
  return found == byName_.end() ? kNone : found->second;
}

NodeId Nodes::findOrAdd(const Symbol& name) {
  const auto [entry, added] = byName_.try_emplace(name, kNone);
  if (added) {
    entry->second = nodes_.add();
    versions_.resize(end());
    nodes_[entry->second].spec.name = name;
    for (auto& [keys, level] : levels_) level.assign(entry->second, {});
  }
  return entry->second;
}

void Nodes::describe(NodeId id, const model::Node* spec) {
  NodeState& node = nodes_[id];
  indexLabels(id, /*add=*/false);
  presentCount_ += static_cast<int>(spec != nullptr) - static_cast<int>(node.present);
  node.present = spec != nullptr;
  if (!node.present) node.spareOf = kNone;
  node.spec = node.present ? *spec : model::Node{.name = node.spec.name};
  indexLabels(id, /*add=*/true);
  for (auto& [keys, level] : levels_) level.assign(id, node.spec.labels);

  node.whole = {};
  node.whole.setGpuMemory(node.spec.gpuMemoryMib);
  for (const auto& [resource, value] : node.spec.allocatable) {
    const Dim dim = dimensions.of(resource);
    node.whole.add(dim, value, dimensions.isExtended(dim));
  }
  node.room = node.whole;
  node.sizeFingerprint = mix(node.whole.fingerprint(), node.spec.countsTowardsShares);
  noteRoomChange(id);
  specChanges_.append(id, end());
}

void Nodes::forgetIfUnused(NodeId id) {
  NodeState& node = nodes_[id];
  if (node.present || !node.pods.empty() || node.spec.name.empty()) return;
  byName_.erase(node.spec.name);
  nodes_.remove(id);
}

void Nodes::noteRoomChange(NodeId id) {
  ++versions_[id];
  roomChanges_.append(id, end());
}

uint64_t Nodes::fingerprint(NodeId id) {
  NodeState& node = nodes_[id];
  if (node.fingerprintVersion != versions_[id]) node.fingerprint = mix(node.room.fingerprint(), node.sizeFingerprint);
  node.fingerprintVersion = versions_[id];
  return node.fingerprint;
}

const Level& Nodes::level(std::span<const Symbol> keys) {
  const std::vector<Symbol> owned(keys.begin(), keys.end());
  const auto [entry, added] = levels_.try_emplace(owned, owned);
  for (NodeId id{}; added && id < end(); ++id) entry->second.assign(id, nodes_[id].spec.labels);
  return entry->second;
}

std::span<const NodeId> Nodes::withLabel(const Symbol& key, const Symbol& value) {
  const auto [entry, added] = byLabel_.try_emplace(key);
  auto& byValue = entry->second;
  for (NodeId id{}; added && id < end(); ++id) {
    if (const Symbol* actual = model::findLabel(nodes_[id].spec.labels, key)) byValue[*actual].push_back(id);
  }
  const auto found = byValue.find(value);
  return found == byValue.end() ? std::span<const NodeId>() : found->second;
}

void Nodes::indexLabels(NodeId id, bool add) {
  for (const auto& [key, value] : nodes_[id].spec.labels) {
    const auto indexed = byLabel_.find(key);
    if (indexed == byLabel_.end()) continue;
    std::vector<NodeId>& holders = indexed->second[value];
    if (add) {
      holders.push_back(id);
    } else if (std::erase(holders, id); holders.empty()) {
      indexed->second.erase(value);
    }
  }
}

model::Node withImpliedTaints(model::Node node) {
  // These go first, so that a message names the cordon and not the taint that mirrors it.
  if (!node.ready) node.taints.insert(node.taints.begin(), {.key = kNotReadyTaint});
  if (node.cordoned) node.taints.insert(node.taints.begin(), {.key = kCordonTaint});
  return node;
}

}  // namespace muster::engine
