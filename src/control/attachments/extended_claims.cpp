#include "control/attachments/extended_claims.h"

#include <fmt/core.h>

#include <algorithm>

namespace muster::control::attachments {

namespace dra = dialect::dra;

std::vector<Symbol> ExtendedClaims::servedResourcesOf(const dialect::PodSpec& spec) const {
  std::vector<Symbol> served;
  for (const auto& [resource, amount] : spec.needs->requests) {
    if (!inventory_.classServing(resource).empty()) served.push_back(resource);
  }
  return served;
}

bool ExtendedClaims::concerns(const dialect::PodSpec& spec) const {
  if (inventory_.isEmpty()) return false;
  if (spec.needs->gpuShare.devices > 0) return !inventory_.classServing(model::kGpu).empty();
  return !servedResourcesOf(spec).empty();
}

ExtendedClaims::ResourceClaim& ExtendedClaims::entryFor(const dialect::Pod& pod) {
  ResourceClaim& entry = *claims_.entryFor(pod, {.claim = dra::extendedClaimNameOf(pod)});
  entry.forExtendedResources = true;
  return entry;
}

void ExtendedClaims::offerResourcesOf(const dialect::PodSpec& spec) {
  for (const Symbol& resource : servedResourcesOf(spec)) inventory_.offerAs(resource);
}

void ExtendedClaims::addTemplateNeeds(const dialect::PodSpec& spec, model::Needs& needs) {
  // No device is of this kind, so the pod is left with the nodes that have a device plugin.
  const auto ruleOutDevices = [&](model::DeviceClaim claim) {
    claim.requests = {{model::DeviceOption{.kind = "nothing"}}};
    needs.claims.push_back(std::move(claim));
  };
  if (spec.needs->gpuShare.devices > 0) ruleOutDevices({.of = "a share of a GPU", .serves = model::kGpu});
  for (const Symbol& resource : servedResourcesOf(spec)) {
    inventory_.offerAs(resource);
    const model::DeviceClaim claim{.of = resource, .serves = resource};
    const dra::ClaimSpec asked =
        dra::claimSpecOf(dra::extendedRequestsOf(spec, resource, inventory_.classServing(resource)));
    if (!inventory_.addNeeds(asked, claim, /*charged=*/false, needs, kinds_[resource]).empty()) ruleOutDevices(claim);
  }
}

std::string ExtendedClaims::addNeeds(ResourceClaim& entry, const TrackedPod& record, model::Needs& needs) {
  if (!entry.claim) {
    addTemplateNeeds(*record.pod.spec, needs);
    return {};
  }
  const std::string_view name = entry.key.second.view();
  if (entry.claim->owner.uid.view() != record.pod.uid)
    return fmt::format("the ResourceClaim {} was not made for this pod", name);
  // It was made for a node that the pod did not get, and the next may need another or none.
  claims_.discard(entry);
  return fmt::format("waiting for the ResourceClaim {} of an earlier placement to be deleted", name);
}

void ExtendedClaims::begin(ResourceClaim& entry, const TrackedPod& record, const model::Pod& placed) {
  Draft& draft = drafts_[record.serial] = {};
  std::vector<model::DevicePick> picks;
  for (int index = 0; index < std::ssize(placed.needs->claims); ++index) {
    const Symbol& resource = placed.needs->claims[index].serves;
    if (resource.empty() || std::ranges::count(placed.devices, index, &model::DevicePick::claim) == 0) continue;
    for (const model::DevicePick& pick : placed.devices) {
      if (pick.claim == index) picks.emplace_back(pick).request += static_cast<int>(draft.requests.size());
    }
    std::ranges::move(dra::extendedRequestsOf(*record.pod.spec, resource, inventory_.classServing(resource)),
                      std::back_inserter(draft.requests));
  }
  if (!entry.writes.inFlight) entry.writes = {};
  if (!picks.empty()) claims_.plan(entry, dra::claimSpecOf(draft.requests), picks, record);
}

Progress ExtendedClaims::advance(ResourceClaim& entry, const TrackedPod& record) {
  const auto found = drafts_.find(record.serial);
  if (found == drafts_.end()) return {.ready = true};
  Draft& draft = found->second;
  const bool needsClaim = !draft.requests.empty();
  if (needsClaim && !std::exchange(draft.created, true)) {
    const ObjectRef ref{&DeviceClaims::claimKind(), entry.key.first, entry.key.second.str()};
    claims_.send(entry, Create{ref, dra::extendedClaimFor(record.pod, draft.requests)});
  }
  if (entry.writes.inFlight) return {};
  if (!entry.writes.refusal.empty())
    return {.failure = fmt::format("the claim for its extended resources {}", entry.writes.refusal)};
  if (Progress progress = needsClaim ? claims_.advance(entry, record) : Progress{.ready = true}; !progress.ready)
    return progress;
  // The kubelet finds the devices only through the pod's status, and waits for any claim that this names.
  const bool named = model::findLabel(record.pod.claimNames, dialect::kExtendedClaimUse) != nullptr;
  if (named == needsClaim && (draft.shownInStatus || !needsClaim)) return {.ready = true};
  if (std::exchange(draft.shownInStatus, true))
    return {.failure = "the API server does not keep status.extendedResourceClaimStatus"};
  claims_.send(
      entry,
      Patch{.object = record.ref(), .patch = dra::extendedStatusPatch(record.pod, draft.requests), .status = true});
  return {};
}

}  // namespace muster::control::attachments
