// This part of DeviceClaims follows the objects and their pods.
#include "control/attachments/device_claims.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"

namespace muster::control::attachments {
namespace {

namespace dra = dialect::dra;
using manifest::Value;

// A claim keeps its devices this long for a pod that is not being bound, as one may be after a restart.
constexpr Duration kKeptForWaitingPod = 30 * kSecond;

const TrackedPod* findUser(const Users& users, const dra::Consumer& consumer) {
  for (const auto& [serial, record] : users) {
    if (record->pod.name == consumer.pod && dra::Consumer::of(record->pod).is(consumer)) return record;
  }
  return nullptr;
}

bool hasDeparted(const DeviceClaims::ResourceClaim& entry, const dra::Consumer& consumer) {
  return std::ranges::any_of(entry.departed, [&](const dra::Consumer& it) { return it.is(consumer); });
}

// Returns the last waiting user, in order of arrival, for whom the claim's list of consumers has room.
uint64_t lastWithRoom(const DeviceClaims::ResourceClaim& entry) {
  constexpr uint64_t kEveryone = std::numeric_limits<uint64_t>::max();
  if (!entry.claim || entry.claim->reservedFor.size() + entry.users.size() <= dra::kMostConsumers) return kEveryone;
  size_t taken = std::ranges::count_if(entry.claim->reservedFor,
                                       [&](const dra::Consumer& it) { return findUser(entry.users, it) == nullptr; });
  taken += std::ranges::count_if(entry.users, [](const auto& it) { return isSeated(*it.second); });
  for (const auto& [serial, record] : entry.users) {
    if (!isSeated(*record) && ++taken > dra::kMostConsumers) return serial - 1;
  }
  return kEveryone;
}

}  // namespace

const dra::Allocation* DeviceClaims::ResourceClaim::allocation() const {
  if (claim && claim->allocation) return &*claim->allocation;
  return plan ? &*plan : nullptr;
}

DeviceClaims::ResourceClaim& DeviceClaims::touch(const QualifiedName& key) {
  ResourceClaim& entry = entries_[key];
  entry.key = key;
  if (!std::exchange(entry.changed, true)) changed_.push_back(&entry);
  return entry;
}

bool DeviceClaims::observe(const ObjectRef& ref, const Value* object) {
  const std::string_view kind = ref.kind->name;
  const QualifiedName key(ref.namespaceName, ref.name);
  // Each is removed first, so that a malformed one counts as absent.
  if (kind == "ResourceSlice") {
    inventory_.setSlice(key.second, std::nullopt);
    if (object != nullptr) inventory_.setSlice(key.second, dra::decodeSlice(*object));
  } else if (kind == "DeviceClass") {
    inventory_.setClass(key.second, std::nullopt);
    if (object != nullptr) inventory_.setClass(key.second, dra::decodeDeviceClass(*object));
  } else if (kind == "DeviceTaintRule") {
    inventory_.setRule(key.second, std::nullopt);
    if (object != nullptr) inventory_.setRule(key.second, dra::decodeTaintRule(*object));
  } else if (kind == "ResourceClaimTemplate") {
    templates_.erase(key);
    if (object == nullptr) return true;
    templates_.emplace(
        key, ClaimTemplate{std::make_shared<const dra::ClaimSpec>(dra::decodeClaimSpec((*object)["spec"]["spec"]))});
  } else if (kind == "ResourceClaim") {
    setClaim(key, object);
  } else {
    return false;
  }
  return true;
}

bool DeviceClaims::isForOnePod(const ObjectRef& ref, const Value* object) const {
  if (ref.kind != &claimKind()) return false;
  if (object != nullptr) return dialect::decodeController((*object)["metadata"]).kind.view() == "Pod";
  const auto found = entries_.find({ref.namespaceName, ref.name});
  return found != entries_.end() && found->second.claim && found->second.claim->owner.kind.view() == "Pod";
}

void DeviceClaims::setClaim(const QualifiedName& key, const Value* object) {
  ResourceClaim& entry = touch(key);
  host_.wakeAll(entry.users);
  entry.problem.clear();
  try {
    std::optional<dra::Claim> claim = object != nullptr ? std::optional(dra::decodeClaim(*object)) : std::nullopt;
    const bool madeForPlan = entry.forExtendedResources && claim && !entry.claim;
    if (!madeForPlan && (!claim || !entry.claim || claim->uid != entry.claim->uid)) entry.plan.reset();
    entry.claim = std::move(claim);
  } catch (const InputError& error) {
    // The claim keeps whatever devices it had.
    entry.problem = error.what();
    throw;
  }
}

DeviceClaims::ResourceClaim* DeviceClaims::entryFor(const dialect::Pod& pod, const dialect::ClaimUse& use) {
  const Symbol* given = use.claim.empty() ? model::findLabel(pod.claimNames, use.name) : &use.claim;
  if (given == nullptr || given->empty()) return nullptr;
  const QualifiedName key(pod.namespaceName, *given);
  const auto known = entries_.find(key);
  return known != entries_.end() ? &known->second : &touch(key);
}

void DeviceClaims::enter(ResourceClaim& entry, TrackedPod& record) {
  touch(entry.key).users.emplace(record.serial, &record);
}

void DeviceClaims::leave(ResourceClaim& entry, const TrackedPod& record, bool ended) {
  touch(entry.key).users.erase(record.serial);
  if (!ended) return;
  entry.departed.push_back(dra::Consumer::of(record.pod));
  entry.departedAt = host_.now;
}

std::shared_ptr<const dra::ClaimSpec> DeviceClaims::specOf(const Symbol& namespaceName,
                                                           const dialect::ClaimUse& use) const {
  if (use.claim.empty()) {
    const auto found = templates_.find({namespaceName, use.claimTemplate});
    return found == templates_.end() ? nullptr : found->second.spec;
  }
  const auto found = entries_.find({namespaceName, use.claim});
  return found == entries_.end() || !found->second.claim ? nullptr : found->second.claim->spec;
}

bool DeviceClaims::setQueueResources(std::set<Symbol> resources) {
  if (resources == queueResources_) return false;
  queueResources_ = resources;
  inventory_.setQueueResources(std::move(resources));
  return chargesChanged_ = true;
}

void DeviceClaims::commitInventory() {
  const dra::Inventory::Relisting changes = inventory_.commit();
  for (const model::DeviceId device : changes.devices) {
    const auto found = owners_.find(device);
    for (const ResourceClaim* owner : found == owners_.end() ? std::span<ResourceClaim*>() : found->second)
      host_.wakeAll(owner->users);
  }
  extendedChanged_ |= changes.extendedResources || std::exchange(chargesChanged_, false);
  if (changes.offers) {
    for (const auto& [key, entry] : entries_) host_.wakeWaiting(entry.users);
  }
}

void DeviceClaims::commit() {
  while (deadlines_.next() <= host_.now) touch(deadlines_.takeNext());
  commitInventory();
  for (ResourceClaim* entry : std::exchange(changed_, {})) {
    refresh(*entry);
    entry->changed = false;
    if (!entry->claim && entry->users.empty() && !entry->writes.inFlight) entries_.erase(entries_.find(entry->key));
  }
}

void DeviceClaims::refresh(ResourceClaim& entry) {
  const auto seenByUsers = [&] {
    return std::tuple(entry.allocated, entry.allocation() != nullptr, entry.releasing, entry.payer, entry.lastAdmitted,
                      entry.reclaimAt <= host_.now);
  };
  const auto before = seenByUsers();
  const auto seated = std::ranges::find_if(entry.users, [](const auto& it) { return isSeated(*it.second); });
  const TrackedPod* firstSeated = seated == entry.users.end() ? nullptr : seated->second;
  if (!entry.writes.inFlight) {
    if (firstSeated == nullptr || (entry.claim ? entry.claim->allocation.has_value() : !entry.forExtendedResources)) {
      entry.plan.reset();
      entry.planned = {};
    }
    std::erase_if(entry.departed, [&](const dra::Consumer& gone) {
      return !entry.claim ||
             std::ranges::none_of(entry.claim->reservedFor, [&](const auto& it) { return it.is(gone); });
    });
  }
  judge(entry, firstSeated);
  own(entry, entry.allocation() != nullptr ? entry.allocation()->devices : std::vector<dra::AllocatedDevice>());
  entry.payer = firstSeated != nullptr ? firstSeated->serial : 0;
  entry.lastAdmitted = lastWithRoom(entry);
  // Until one user has a node, what each of them needs depends on who the others are.
  if (seenByUsers() != before || firstSeated == nullptr) host_.wakeAll(entry.users);
}

// Works out what would free an allocated claim.
void DeviceClaims::judge(ResourceClaim& entry, const TrackedPod* firstSeated) {
  const Time reclaimAt = std::exchange(entry.reclaimAt, kNever);
  entry.pinned = entry.releasing = false;
  if (entry.allocation() == nullptr || !entry.claim) return;
  int forWaiting = 0;
  int forOthers = 0;
  for (const dra::Consumer& consumer : entry.claim->reservedFor) {
    const TrackedPod* user = findUser(entry.users, consumer);
    if (user != nullptr ? isSeated(*user) : hasDeparted(entry, consumer)) continue;
    ++(user != nullptr && user->ours ? forWaiting : forOthers);
  }
  const bool freedWithItsPods = forOthers == 0 && (entry.claim->protectedByFinalizer || entry.plan);
  if (firstSeated != nullptr) {
    // A gang that waits to join the claim must not evict the pods that keep it allocated.
    entry.pinned = !freedWithItsPods || forWaiting > 0 || std::ranges::any_of(entry.users, [&](const auto& it) {
      return !isSeated(*it.second) && it.second->group != firstSeated->group;
    });
    return;
  }
  entry.releasing =
      freedWithItsPods && forWaiting == 0 && !entry.departed.empty() && host_.now < entry.departedAt + kCleanUpTime;
  entry.pinned = !entry.releasing;
  if (entry.releasing) return deadlines_.add(entry.departedAt + kCleanUpTime, entry.key);
  if (entry.forExtendedResources) return;
  if (!freedWithItsPods || std::ranges::none_of(entry.users, [](const auto& it) { return it.second->ours; })) return;
  entry.reclaimAt = std::min(reclaimAt, host_.now + kKeptForWaitingPod);
  if (entry.reclaimAt > host_.now) return deadlines_.add(entry.reclaimAt, entry.key);
  toDeallocate_.insert(entry.key);
}

// Makes the claim an owner of exactly these devices.
void DeviceClaims::own(ResourceClaim& entry, const std::vector<dra::AllocatedDevice>& allocated) {
  std::vector<model::DeviceId> former;
  if (allocated != entry.allocated) {
    entry.allocated = allocated;
    former = std::exchange(entry.devices, {});
    for (const model::DeviceId device : former) std::erase(owners_[device], &entry);
    for (const dra::AllocatedDevice& it : allocated)
      owners_[entry.devices.emplace_back(inventory_.retain(it.key))].push_back(&entry);
  }
  for (const auto* devices : {&entry.devices, &former}) {
    for (const model::DeviceId device : *devices) {
      const std::vector<ResourceClaim*>& owners = owners_[device];
      markTaken(device);
      for (const ResourceClaim* other : owners) {
        if (other != &entry) host_.wakeAll(other->users);
      }
      if (owners.empty()) owners_.erase(device);
    }
  }
  for (const model::DeviceId device : former) inventory_.release(device);
}

void DeviceClaims::markTaken(model::DeviceId device) {
  bool whole = false;
  std::vector<model::Portion> portions;
  for (const ResourceClaim* owner : owners_[device]) {
    for (size_t index = 0; owner->pinned && index < owner->devices.size(); ++index) {
      if (owner->devices[index] != device) continue;
      const std::optional<model::Portion>& portion = owner->allocated[index].portion;
      whole |= !portion;
      if (portion) portions.push_back(*portion);
    }
  }
  inventory_.setTaken(device, whole, std::move(portions));
}

Time DeviceClaims::nextStep() const {
  return toDeallocate_.empty() && toDiscard_.empty() && changed_.empty() && !chargesChanged_ ? deadlines_.next() : 0;
}

}  // namespace muster::control::attachments
