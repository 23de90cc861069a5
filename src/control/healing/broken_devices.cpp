#include "control/healing/broken_devices.h"

#include <algorithm>

namespace muster::control {
namespace {

// A device plugin may take its word back.
constexpr Duration kBrokenFor = kMinute;
// All of a node's devices are unhealthy while their plugin restarts. With several that says nothing, and with one it
// takes longer to be sure.
constexpr Duration kOnlyDeviceBrokenFor = 3 * kMinute;
constexpr Duration kMoveAgainAfter = 30 * kSecond;

}  // namespace

void BrokenDevices::noteNode(const Symbol& name, Time now) {
  const model::Node* node = context_.topologies.findNode(name);
  const bool anyHealthy = node != nullptr && model::acceleratorsIn(node->allocatable) > 0;
  if (node == nullptr || !node->ready || node->outside || node->brokenDevices == 0 ||
      (!anyHealthy && node->brokenDevices > 1))
    return void(nodes_.erase(name));
  AilingNode& ailing = nodes_.try_emplace(name, AilingNode{now, kNever}).first->second;
  if (ailing.lookAt == kNever) ailing = {now, now + (anyHealthy ? kBrokenFor : kOnlyDeviceBrokenFor)};
}

Casualties BrokenDevices::casualtiesOn(const model::Node& node) const {
  Casualties ailing{.cause = "has an accelerator that is unhealthy"};
  int64_t used = 0;
  for (const model::PodId id : context_.engine.untimed().podsOn(node.name)) {
    TrackedPod& record = context_.pods.byId(id);
    const model::Needs& needs = *record.pod.spec->needs;
    if (!model::usesAccelerators(needs) || record.pod.node != node.name) continue;
    const bool mayMove = record.ours && record.whereabouts == Whereabouts::Placed && !record.pod.owner.kind.empty() &&
                         !record.setAside && record.group->recovery().heals;
    // Nothing tells whose the broken one is.
    if (!mayMove || (ailing.group && ailing.group.get() != record.group)) return {};
    ailing.group = record.group->shared_from_this();
    ailing.pods.push_back(record.shared_from_this());
    used += model::acceleratorsIn(needs.requests);
  }
  const bool separate = ailing.pods.size() > 1 && rescue_.cohesionOf(*ailing.pods[0]) != dialect::Cohesion::Always;
  return used > model::acceleratorsIn(node.allocatable) && !separate ? ailing : Casualties();
}

void BrokenDevices::moveGangs(Time now) {
  for (auto& [name, ailing] : nodes_) {
    if (ailing.lookAt > now) continue;
    Casualties casualties = casualtiesOn(*context_.topologies.findNode(name));
    casualties.since = ailing.since;
    const bool refused = !casualties.pods.empty() && !rescue_.move(casualties, now);
    ailing.lookAt = refused ? now + kMoveAgainAfter : kNever;
    if (!casualties.pods.empty() && !refused) faults_.add(name, ailing.since, now);
  }
}

Time BrokenDevices::next() const {
  Time next = kNever;
  for (const auto& [name, ailing] : nodes_) next = std::min(next, ailing.lookAt);
  return next;
}

}  // namespace muster::control
