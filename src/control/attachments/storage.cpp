// This part of Storage follows the objects and their pods.
#include "control/attachments/storage.h"

#include <algorithm>

#include "base/error.h"

namespace muster::control::attachments {

namespace volumes = dialect::volumes;

Storage::Storage(Host& host)
    : host_(host),
      stock_(host.deviceListener(), Stock::Ids::Odd),
      limits_(host, [this](const Symbol& volume, const Symbol& node) { return isMounted(volume, node); }) {}

Storage::VolumeClaim& Storage::touch(const QualifiedName& key) {
  changed_.insert(key);
  VolumeClaim& entry = entries_[key];
  entry.key = key;
  return entry;
}

void Storage::observe(const ObjectRef& ref, const manifest::Value* object) {
  const std::string_view kind = ref.kind->name;
  const QualifiedName key(ref.namespaceName, ref.name);
  const Symbol& name = key.second;
  const auto decoded = [&](auto decode) { return object != nullptr ? std::optional(decode(*object)) : std::nullopt; };
  if (kind == "CSINode") return limits_.setCsiNode(name, object);
  if (kind == "VolumeAttachment") return limits_.setAttachment(name, object);
  if (kind == "PersistentVolume") return setVolume(name, decoded(volumes::decodeVolume));
  if (kind == "PersistentVolumeClaim") {
    try {
      return setClaim(key, decoded(volumes::decodeClaim));
    } catch (const InputError& error) {
      setClaim(key, std::nullopt);
      touch(key).problem = error.what();
      throw;
    }
  }

  offersChanged_ = true;
  classes_.observe(kind, key, object);
}

void Storage::setClaim(const QualifiedName& key, std::optional<volumes::Claim> claim) {
  VolumeClaim& entry = touch(key);
  if (entry.claim) bindings_.erase({entry.claim->volume, key});
  if (!claim || !entry.claim || claim->uid != entry.claim->uid) dropPlan(entry);
  entry.claim = std::move(claim);
  entry.problem.clear();
  if (entry.claim && !entry.claim->volume.empty()) bindings_.emplace(entry.claim->volume, key);
  host_.wakeAll(entry.users);
}

void Storage::setVolume(const Symbol& name, std::optional<volumes::Volume> volume) {
  KnownVolume& stored = volumes_[name];
  const auto notePromise = [&](bool holds) {
    const QualifiedName claim(stored.volume.claimNamespace, stored.volume.claimName);
    if (claim.second.empty()) return;
    promises_.erase({claim, name});
    if (holds) promises_.emplace(claim, name);
    host_.wakeAll(touch(claim).users);
  };
  const bool exists = volume.has_value();
  notePromise(/*holds=*/false);
  stored.volume = std::move(volume).value_or(volumes::Volume());
  notePromise(/*holds=*/true);
  offer(name, stored);
  if (!exists) volumes_.erase(name);
  for (auto bound = bindings_.lower_bound({name, {}}); bound != bindings_.end() && bound->first == name; ++bound)
    host_.wakeAll(touch(bound->second).users);
}

// To the engine, a volume that waits for a claim is a device.
void Storage::offer(const Symbol& name, KnownVolume& stored) {
  if (stored.volume.available && !stored.planned) {
    if (stored.device == model::kNone) offered_[stored.device = stock_.add()] = name;
    stock_.offer(stored.device, model::Device{.reach = stored.volume.reach, .size = stored.volume.terms.bytes});
  } else if (stored.device != model::kNone) {
    offered_.erase(stored.device);
    stock_.release(std::exchange(stored.device, model::kNone));
  }
}

void Storage::dropPlan(VolumeClaim& entry) {
  entry.plannedNode = {};
  const auto stored = volumes_.find(std::exchange(entry.plannedVolume, {}));
  if (stored == volumes_.end()) return;
  stored->second.planned = false;
  offer(stored->first, stored->second);
}

Storage::VolumeClaim& Storage::entryFor(const dialect::Pod& pod, const dialect::VolumeUse& use) {
  const QualifiedName key(pod.namespaceName, use.claimOf(pod.name));
  const auto known = entries_.find(key);
  return known != entries_.end() ? known->second : touch(key);
}

void Storage::enter(VolumeClaim& entry, TrackedPod& record, const Symbol& node) {
  touch(entry.key).users.emplace(record.serial, &record);
  if (!node.empty() && ++entry.seats[node] == 1 && entry.claim)
    limits_.noteUse(entry.claim->volume, node, /*ended=*/false);
}

void Storage::leave(VolumeClaim& entry, const TrackedPod& record, const Symbol& node, bool ended) {
  touch(entry.key).users.erase(record.serial);
  if (node.empty() || --entry.seats[node] > 0) return;
  entry.seats.erase(node);
  if (entry.claim) limits_.noteUse(entry.claim->volume, node, ended);
}

void Storage::commit() {
  if (offersChanged_) {
    offersChanged_ = false;
    for (const QualifiedName& key : unbound_) host_.wakeWaiting(touch(key).users);
  }
  while (!changed_.empty()) {
    const auto found = entries_.find(changed_.extract(changed_.begin()).value());
    if (found == entries_.end()) continue;
    VolumeClaim& entry = found->second;
    refresh(entry);
    if (!entry.claim && entry.users.empty() && entry.problem.empty() && !entry.writes.inFlight) entries_.erase(found);
  }
  if (stock_.commit()) {
    for (const QualifiedName& key : unbound_) host_.wakeWaiting(entries_.at(key).users);
  }
  if (limits_.commit()) {
    for (const auto& [key, entry] : entries_) host_.wakeAll(entry.users);
  }
}

void Storage::refresh(VolumeClaim& entry) {
  const bool planned = !entry.plannedNode.empty() || !entry.plannedVolume.empty();
  const bool planIsOver = planned && !entry.writes.inFlight && (entry.seats.empty() || isBound(entry));
  if (planIsOver) dropPlan(entry);
  if (entry.claim && entry.claim->volume.empty()) {
    unbound_.insert(entry.key);
  } else {
    unbound_.erase(entry.key);
    entry.kind = nullptr;
  }
  const bool shared = entry.users.size() > 1;
  if (entry.shared != shared || planIsOver) host_.wakeAll(entry.users);
  entry.shared = shared;
}

bool Storage::isMounted(const Symbol& volume, const Symbol& node) const {
  if (findVolume(volume) == nullptr || findVolume(volume)->driver.empty()) return true;
  for (auto bound = bindings_.lower_bound({volume, {}}); bound != bindings_.end() && bound->first == volume; ++bound) {
    if (entries_.at(bound->second).seats.contains(node)) return true;
  }
  return false;
}

bool Storage::isBound(const VolumeClaim& entry) {
  return entry.claim && !entry.claim->volume.empty() && entry.claim->bindCompleted;
}

const volumes::Volume* Storage::findVolume(const Symbol& name) const {
  const auto found = volumes_.find(name);
  return found == volumes_.end() ? nullptr : &found->second.volume;
}

Symbol Storage::volumeNameOf(const VolumeClaim& entry) const {
  if (!entry.claim->volume.empty()) return entry.claim->volume;
  for (auto it = promises_.lower_bound({entry.key, {}}); it != promises_.end() && it->first == entry.key; ++it) {
    const volumes::Volume& volume = *findVolume(it->second);
    const bool sameClaim = volume.claimUid.empty() || volume.claimUid == entry.claim->uid;
    if (sameClaim && volume.holds(*entry.claim)) return it->second;
  }
  return entry.plannedVolume;
}

}  // namespace muster::control::attachments
