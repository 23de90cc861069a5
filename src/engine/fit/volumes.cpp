#include "engine/fit/volumes.h"

#include <algorithm>

namespace muster::engine {

void Volumes::setLimits(const Symbol& node, model::Resources limits) {
  limits_.erase(node);
  if (!limits.empty()) limits_.emplace(node, std::move(limits));
}

void Volumes::count(const std::vector<model::Volume>& volumes, NodeId node, int sign) {
  std::vector<const model::Volume*>& mounted = mounted_[node];
  for (const model::Volume& volume : volumes) {
    if (sign > 0) {
      mounted.push_back(&volume);
    } else {
      mounted.erase(std::ranges::find(mounted, &volume));
    }
    if (!volume.exclusive || volume.sharedAs.empty()) continue;
    exclusiveUsers_[volume.sharedAs] += sign;
    if (exclusiveUsers_[volume.sharedAs] == 0) exclusiveUsers_.erase(volume.sharedAs);
  }
  if (mounted.empty()) mounted_.erase(node);
}

Refusal Volumes::check(const std::vector<model::Volume>& volumes, NodeId node) const {
  for (const model::Volume& volume : volumes) {
    if (exclusiveUsers_.contains(volume.sharedAs)) return Refusal::VolumeInUse;
  }
  const auto limits = limits_.find(nodes_[node].spec.name);
  if (limits == limits_.end()) return Refusal::None;
  const auto mounted = mounted_.find(node);
  for (const model::Amount& limit : limits->second) {
    std::vector<Symbol> shared;
    int64_t attached = 0;
    const auto attach = [&](const model::Volume& volume) {
      if (volume.driver != limit.resource || std::ranges::count(shared, volume.sharedAs) > 0) return;
      if (!volume.sharedAs.empty()) shared.push_back(volume.sharedAs);
      ++attached;
    };
    if (mounted != mounted_.end()) {
      for (const model::Volume* volume : mounted->second) attach(*volume);
    }
    const int64_t before = attached;
    std::ranges::for_each(volumes, attach);
    if (attached > before && attached > limit.value) return Refusal::VolumeLimit;
  }
  return Refusal::None;
}

}  // namespace muster::engine
