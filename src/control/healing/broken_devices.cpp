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
constexpr const char* kHasBrokenDevice = "has an accelerator that is unhealthy";

bool mayMove(const TrackedPod& record) {
  return record.ours && record.currentWhereabouts() == Whereabouts::Placed && !record.pod.owner.kind.empty() &&
         !record.setAside && record.group != nullptr && record.group->recovery().heals;
}

bool isReportedBroken(const TrackedPod& record) {
  return record.pod.health && record.pod.health->hasBrokenDevice && mayMove(record);
}

}  // namespace

void BrokenDevices::noteNode(const Symbol& name, Time now) {
  const model::Node* node = context_.topologies.findNode(name);
  const bool anyHealthy = node != nullptr && model::acceleratorsIn(node->allocatable) > 0;
  if (node == nullptr || !node->ready || node->outside || node->brokenDevices == 0 ||
      (!anyHealthy && node->brokenDevices > 1))
    return void(nodes_.erase(name));
  Ailment& ailing = nodes_.try_emplace(name, Ailment{now, kNever}).first->second;
  if (ailing.lookAt == kNever) ailing = {now, now + (anyHealthy ? kBrokenFor : kOnlyDeviceBrokenFor)};
}

void BrokenDevices::notePod(TrackedPod& record, Time now) {
  if (isReportedBroken(record)) {
    pods_.try_emplace(record.serial, record.shared_from_this(), Ailment{now, now + kBrokenFor});
  } else {
    pods_.erase(record.serial);
  }
}

std::map<uint64_t, Casualties> BrokenDevices::reportedCasualties(Time now) {
  std::erase_if(pods_, [](const auto& entry) { return !isReportedBroken(*entry.second.first); });
  std::map<uint64_t, Casualties> byGroup;
  for (auto& [serial, reported] : pods_) {
    auto& [record, ailment] = reported;
    if (ailment.lookAt > now) continue;
    ailment.lookAt = now + kMoveAgainAfter;
    // The last word of a silent node may be out of date, and it has rules of its own.
    const model::Node* node = context_.topologies.findNode(record->pod.node);
    if (node == nullptr || !node->ready) continue;
    const Casualties first{record->group->shared_from_this(), {}, kHasBrokenDevice, ailment.since};
    byGroup.try_emplace(record->group->serial, first).first->second.pods.push_back(record);
  }
  return byGroup;
}

Casualties BrokenDevices::casualtiesOn(const model::Node& node) const {
  Casualties ailing{.cause = kHasBrokenDevice};
  int64_t used = 0;
  for (const model::PodId id : context_.engine.untimed().podsOn(node.name)) {
    TrackedPod& record = context_.pods.byId(id);
    const model::Needs& needs = *record.pod.spec->needs;
    if (!model::usesAccelerators(needs) || record.pod.node != node.name) continue;
    // Nothing tells whose the broken one is.
    if (!mayMove(record) || (ailing.group && ailing.group.get() != record.group)) return {};
    ailing.group = record.group->shared_from_this();
    ailing.pods.push_back(record.shared_from_this());
    used += model::acceleratorsIn(needs.requests);
  }
  const bool separate = ailing.pods.size() > 1 && rescue_.cohesionOf(*ailing.pods[0]) != dialect::Cohesion::Always;
  return used > model::acceleratorsIn(node.allocatable) && !separate ? ailing : Casualties();
}

bool BrokenDevices::move(const Casualties& ailing, Time now) {
  if (!rescue_.move(ailing, now)) return false;
  for (const PodHandle& record : ailing.pods) pods_.erase(record->serial);
  for (const Symbol& node : ailing.nodes()) faults_.add(node, ailing.since, now);
  return true;
}

void BrokenDevices::moveGangs(Time now) {
  // The controller learns of a move only after this step, and must not make it twice.
  std::set<const Group*> moved;
  for (const auto& [serial, casualties] : reportedCasualties(now)) {
    if (move(casualties, now)) moved.insert(casualties.group.get());
  }
  for (auto& [name, ailing] : nodes_) {
    if (ailing.lookAt > now) continue;
    Casualties casualties = casualtiesOn(*context_.topologies.findNode(name));
    casualties.since = ailing.since;
    const bool done = casualties.pods.empty() || (!moved.contains(casualties.group.get()) && move(casualties, now));
    if (done && casualties.group) moved.insert(casualties.group.get());
    ailing.lookAt = done ? kNever : now + kMoveAgainAfter;
  }
}

Time BrokenDevices::next() const {
  Time next = kNever;
  for (const auto& [name, ailing] : nodes_) next = std::min(next, ailing.lookAt);
  for (const auto& [serial, reported] : pods_) next = std::min(next, reported.second.lookAt);
  return next;
}

}  // namespace muster::control
