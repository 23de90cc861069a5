// This part of DeviceClaims tells the engine what a pod needs, and writes down what the engine chose.
#include <algorithm>

#include "base/error.h"
#include "control/attachments/device_claims.h"
#include "engine/fit/filter.h"

namespace muster::control::attachments {
namespace {

namespace dra = dialect::dra;

bool isReservedFor(const dra::Claim& claim, const dialect::Pod& pod) {
  return std::ranges::any_of(claim.reservedFor,
                             [consumer = dra::Consumer::of(pod)](const auto& it) { return it.is(consumer); });
}

Symbol sharedNameOf(const DeviceClaims::ResourceClaim& entry) {
  return fmt::format("devices {}/{}", entry.key.first.view(), entry.key.second.view());
}

}  // namespace

void DeviceClaims::addCharge(const ResourceClaim& entry, model::Needs& needs) const {
  for (size_t index = 0; index < entry.devices.size() && !entry.forExtendedResources; ++index) {
    const dra::Option* option =
        entry.claim ? dra::findOption(*entry.claim->spec, entry.allocated[index].request) : nullptr;
    inventory_.addCharge(option, entry.devices[index], needs);
  }
}

void DeviceClaims::addHoldings(const ResourceClaim& entry, const TrackedPod& record, model::Needs& needs,
                               std::vector<model::DevicePick>& devices) const {
  for (size_t index = 0; index < entry.devices.size(); ++index)
    devices.push_back({.device = entry.devices[index], .portion = entry.allocated[index].portion});
  if (entry.payer == record.serial) addCharge(entry, needs);
}

std::string DeviceClaims::addClaimNeeds(ResourceClaim& entry, const Symbol& of, bool shared, bool charged,
                                        model::Needs& needs) {
  const std::string_view name = entry.key.second.view();
  if (!entry.problem.empty()) return fmt::format("the ResourceClaim {} is invalid: {}", name, entry.problem);
  if (!entry.claim) return fmt::format("the ResourceClaim {} does not exist", name);
  if (entry.claim->deleting) return fmt::format("the ResourceClaim {} is being deleted", name);
  const dra::Allocation* allocation = entry.allocation();
  if (allocation == nullptr) {
    return inventory_.addNeeds(*entry.claim->spec, {of, shared ? sharedNameOf(entry) : Symbol()}, charged, needs,
                               entry.kinds);
  }
  if (entry.releasing || entry.reclaimAt <= host_.now)
    return fmt::format("waiting for the ResourceClaim {} to be deallocated", name);
  if (allocation->nodes) needs.nodes.reaches.push_back({of, *allocation->nodes});
  if (charged) addCharge(entry, needs);
  return {};
}

std::string DeviceClaims::addNeeds(ResourceClaim* entry, const TrackedPod& record, const dialect::ClaimUse& use,
                                   model::Needs& needs) {
  if (entry == nullptr && model::findLabel(record.pod.claimNames, use.name) != nullptr) return {};
  if (entry == nullptr) {
    const std::string_view source = use.claimTemplate.view();
    if (!templates_.contains({record.pod.namespaceName, source}))
      return fmt::format("the ResourceClaimTemplate {} does not exist", source);
    return fmt::format("waiting for Kubernetes to make its claim from the ResourceClaimTemplate {}", source);
  }
  const std::string_view name = entry->key.second.view();
  if (entry->claim && use.claim.empty() && entry->claim->owner.uid.view() != record.pod.uid)
    return fmt::format("the ResourceClaim {} was not made for this pod", name);
  if (record.serial > entry->lastAdmitted && !isReservedFor(*entry->claim, record.pod))
    return fmt::format("the ResourceClaim {} can serve no more than {} pods", name, dra::kMostConsumers);
  const bool shared = entry->users.size() > 1;
  const bool pays = wouldPay(*entry, record);
  // Only one pod pays at a time, or the devices would count twice. The others follow as soon as it has its node.
  if (shared && pays) needs.volumes.push_back({.sharedAs = sharedNameOf(*entry), .exclusive = true});
  return addClaimNeeds(*entry, use.field, shared, pays, needs);
}

// Whichever gang comes first pays for the claim, through its first user.
bool DeviceClaims::wouldPay(const ResourceClaim& entry, const TrackedPod& record) {
  const auto inGang = [&](const auto& it) { return it.second->group == record.group; };
  return entry.payer == 0 &&
         (record.group->minimumPods == 1 || std::ranges::find_if(entry.users, inGang)->second == &record);
}

std::string DeviceClaims::addTemplateNeeds(const Symbol& namespaceName, const dialect::ClaimUse& use,
                                           model::Needs& needs) {
  if (!use.claim.empty()) {
    const auto found = entries_.find({namespaceName, use.claim});
    if (found == entries_.end()) return fmt::format("the ResourceClaim {} does not exist", use.claim.view());
    return addClaimNeeds(found->second, use.field, /*shared=*/true, /*charged=*/false, needs);
  }
  const auto found = templates_.find({namespaceName, use.claimTemplate});
  if (found == templates_.end())
    return fmt::format("the ResourceClaimTemplate {} does not exist", use.claimTemplate.view());
  return inventory_.addNeeds(*found->second.spec, {use.field}, /*charged=*/true, needs, found->second.kinds);
}

void DeviceClaims::begin(ResourceClaim& entry, std::span<const model::DevicePick> picks, const TrackedPod& record) {
  if (!entry.writes.inFlight) entry.writes = {};
  if (!entry.claim || entry.allocation() != nullptr || picks.size() < entry.claim->spec->requests.size()) return;
  plan(entry, *entry.claim->spec, picks, record);
}

void DeviceClaims::plan(ResourceClaim& entry, const dra::ClaimSpec& spec, std::span<const model::DevicePick> picks,
                        const TrackedPod& record) {
  const std::string identity = fmt::format("{} {} {}", sharedNameOf(entry).view(), record.pod.uid, host_.now);
  touch(entry.key).planned =
      dra::encodeAllocation(spec, inventory_.grantsOf(spec, picks), record.pod.node, identity, host_.now);
  entry.plan = dra::decodeAllocation(entry.planned);
}

// The engine counts what a departed pod had as free, while its claim may show otherwise for a moment.
Progress DeviceClaims::checkPlannedDevices(const ResourceClaim& entry) const {
  for (size_t index = 0; entry.plan && index < entry.devices.size(); ++index) {
    const dra::Inventory::Listing& listing = inventory_.listingOf(entry.devices[index]);
    if (listing.device == nullptr) return {.failure = "was to have a device that is gone"};
    const dra::Option* option = dra::findOption(*entry.claim->spec, entry.allocated[index].request);
    if (option != nullptr && dra::untolerated(listing.taints, option->tolerations) != nullptr)
      return {.failure = "was to have a device that has been tainted"};
    for (const ResourceClaim* other : owners_.at(entry.devices[index])) {
      if (other == &entry) continue;
      if (other->releasing) return {};
      if (!entry.allocated[index].portion) return {.failure = "was to have a device that another claim took"};
    }
  }
  return {.ready = true};
}

Progress DeviceClaims::advance(ResourceClaim& entry, const TrackedPod& record) {
  const auto failed = [&](std::string_view why) {
    return Progress{.failure = fmt::format("the ResourceClaim {} {}", entry.key.second.view(), why)};
  };
  if (!entry.claim || entry.claim->deleting) return failed("was deleted");
  if (!entry.writes.refusal.empty()) return failed(entry.writes.refusal);
  if (entry.writes.inFlight) return {};
  const dra::Allocation* allocation = entry.allocation();
  if (allocation == nullptr) return failed("lost its devices");
  if (allocation->nodes && !engine::matchesAny(*allocation->nodes, *host_.topologies.findNode(record.pod.node)))
    return failed("has devices on another node");
  if (const Progress planned = checkPlannedDevices(entry); !planned.ready)
    return planned.failure.empty() ? planned : failed(planned.failure);
  const dra::Claim& claim = *entry.claim;
  if (!claim.failedCondition.empty()) return failed(fmt::format("has a device that reports {}", claim.failedCondition));
  if (!entry.plan && isReservedFor(claim, record.pod))
    return {.ready = claim.awaitedCondition.empty(), .slow = !claim.awaitedCondition.empty()};
  std::vector<dra::Consumer> consumers;
  for (const auto& [serial, user] : entry.users) {
    if (user->bindAssumed && !isReservedFor(claim, user->pod)) consumers.push_back(dra::Consumer::of(user->pod));
  }
  if (entry.plan && !claim.protectedByFinalizer) {
    sendPatch(entry, dra::finalizerPatch(claim), /*status=*/false);
  } else {
    sendPatch(entry, dra::reservationPatch(claim, entry.plan ? entry.planned : manifest::Value(), consumers),
              /*status=*/true);
  }
  return {};
}

void DeviceClaims::abandon(ResourceClaim& entry) { touch(entry.key).reclaimAt = host_.now; }

void DeviceClaims::sendDeallocations() {
  for (const QualifiedName& key : std::exchange(toDiscard_, {})) {
    if (const auto found = entries_.find(key); found != entries_.end()) sendDiscard(found->second);
  }
  for (const QualifiedName& key : std::exchange(toDeallocate_, {})) {
    const auto found = entries_.find(key);
    if (found == entries_.end()) continue;
    ResourceClaim& entry = found->second;
    if (entry.reclaimAt > host_.now || entry.writes.inFlight || !entry.claim || !entry.claim->allocation) continue;
    if (!entry.writes.refusal.empty()) {
      // The write is tried again after the usual wait.
      entry.writes = {};
      touch(key).reclaimAt = kNever;
      host_.wakeAll(entry.users);
    } else {
      sendPatch(entry, dra::deallocationPatch(*entry.claim), /*status=*/true);
    }
  }
}

void DeviceClaims::discard(const ResourceClaim& entry) {
  if (entry.discardAgainAt <= host_.now) toDiscard_.insert(entry.key);
}

void DeviceClaims::sendDiscard(ResourceClaim& entry) {
  constexpr Duration kPauseAfterRefusal = 30 * kSecond;
  const auto seated = [](const auto& user) { return isSeated(*user.second); };
  if (entry.writes.inFlight || !entry.claim || std::ranges::any_of(entry.users, seated)) return;
  if (!entry.writes.refusal.empty()) {
    entry.writes = {};
    deadlines_.add(entry.discardAgainAt = host_.now + kPauseAfterRefusal, entry.key);
  } else if (entry.claim->allocation) {
    sendPatch(entry, dra::deallocationPatch(*entry.claim), /*status=*/true);
  } else if (!entry.claim->deleting) {
    // Kubernetes takes the finalizer off a claim that has no devices.
    send(entry, Delete{{&claimKind(), entry.key.first, entry.key.second.str(), entry.claim->uid}});
  }
}

const Kind& DeviceClaims::claimKind() {
  static const Kind& kind = *findKind("resource.k8s.io/v1", "ResourceClaim");
  return kind;
}

void DeviceClaims::sendPatch(ResourceClaim& entry, manifest::Value patch, bool status) {
  const ObjectRef ref{&claimKind(), entry.key.first, entry.key.second.str(), entry.claim->uid};
  send(entry, Patch{.object = ref, .patch = std::move(patch), .status = status, .strategic = true});
}

void DeviceClaims::send(ResourceClaim& entry, decltype(Write::action) action) {
  entry.writes.inFlight = true;
  host_.outbox.send(std::move(action), [this, key = entry.key](WriteOutcome outcome, std::string_view detail) {
    ResourceClaim& written = touch(key);
    written.writes.settle(outcome, detail);
    host_.wakeAll(written.users);
  });
}

}  // namespace muster::control::attachments
