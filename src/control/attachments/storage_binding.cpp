// This part of Storage tells the engine what a pod needs, and writes down what the engine chose.
#include <algorithm>

#include "base/error.h"
#include "base/quantity.h"
#include "control/attachments/storage.h"
#include "engine/fit/filter.h"
#include "manifest/json.h"

namespace muster::control::attachments {
namespace {

namespace volumes = dialect::volumes;

std::string aboutClaim(const Storage::VolumeClaim& entry, std::string_view what) {
  return fmt::format("the PersistentVolumeClaim {} {}", entry.key.second.view(), what);
}

Symbol sharedNameOf(const Storage::VolumeClaim& entry) {
  return fmt::format("volume {}/{}", entry.key.first.view(), entry.key.second.view());
}

}  // namespace

// The pod gets an existing volume if one suits, or else a new one.
std::string Storage::addChoice(VolumeClaim& entry, model::DeviceClaim choice, model::Needs& needs) {
  const volumes::Claim& claim = *entry.claim;
  const Symbol kind = claim.key();
  entry.kind = stock_.find(kind);
  if (!entry.kind) {
    entry.kind = stock_.define(kind, [this, claim](model::DeviceId id, std::string& /*note*/) {
      return findVolume(offered_.at(id))->suits(claim);
    });
  }
  const volumes::NodeTerms& provisioned = classes_.whereProvisioned(*claim.terms.className, claim.terms.bytes);
  const bool mayProvision = !provisioned || !provisioned->empty();
  if (entry.kind->summary.any) {
    choice.requests = {{{.kind = kind}}};
    if (mayProvision) choice.requests.front().push_back({.count = 0, .nodes = provisioned});
    needs.claims.push_back(std::move(choice));
  } else if (!mayProvision) {
    return aboutClaim(
        entry,
        fmt::format("has no PersistentVolume to take, and its StorageClass {} {}", claim.terms.className->view(),
                    classes_.of(claim)->provisioner.empty()
                        ? "makes none"
                        : "has no CSIStorageCapacity of " + formatBytes(static_cast<double>(claim.terms.bytes))));
  } else if (provisioned) {
    needs.nodes.reaches.push_back({choice.of, *provisioned});
  }
  return {};
}

std::string Storage::addClaimNeeds(VolumeClaim& entry, const Symbol& of, bool shared, model::Needs& needs) {
  if (!entry.problem.empty()) return aboutClaim(entry, "is invalid: " + entry.problem);
  if (!entry.claim) return aboutClaim(entry, "does not exist");
  const volumes::Claim& claim = *entry.claim;
  if (claim.deleting) return aboutClaim(entry, "is being deleted");
  if (claim.lost) return aboutClaim(entry, "has lost its volume");
  const volumes::StorageClass* storageClass = classes_.of(claim);
  if (!isBound(entry) && (!claim.volume.empty() || storageClass == nullptr || !storageClass->waitsForConsumer)) {
    const Symbol className = claim.terms.className.value_or(Symbol());
    if (storageClass != nullptr || className.empty() || !claim.volume.empty())
      return aboutClaim(entry, "is not bound yet");
    return aboutClaim(entry, fmt::format("is not bound, and its StorageClass {} does not exist", className.view()));
  }
  if (const Symbol name = volumeNameOf(entry); !name.empty()) {
    const volumes::Volume* volume = findVolume(name);
    if (volume == nullptr)
      return aboutClaim(entry, fmt::format("names the PersistentVolume {}, which does not exist", name.view()));
    if (volume->reach) needs.nodes.reaches.push_back({of, *volume->reach});
    return {};
  }
  const Symbol& node = claim.selectedNode.empty() ? entry.plannedNode : claim.selectedNode;
  if (node.empty()) return addChoice(entry, {of, shared ? sharedNameOf(entry) : Symbol()}, needs);
  // The new volume may serve other nodes too, so a gang must not be squeezed onto this one.
  if (shared) return aboutClaim(entry, "is being provisioned");
  needs.nodes.reaches.push_back({of, {{.name = {{.values = {node}}}}}});
  return {};
}

std::string Storage::addNeeds(VolumeClaim& entry, const TrackedPod& record, const dialect::VolumeUse& use,
                              model::Needs& needs) {
  if (use.origin == dialect::VolumeUse::Origin::Ephemeral) {
    if (!entry.claim)
      return fmt::format("waiting for Kubernetes to make the PersistentVolumeClaim {}", entry.key.second.view());
    if (entry.claim->owner.uid.view() != record.pod.uid) return aboutClaim(entry, "was not made for this pod");
  }
  addHoldings(entry, needs);
  return addClaimNeeds(entry, use.field, entry.shared, needs);
}

bool Storage::lacksClaim(const Symbol& namespaceName, const dialect::VolumeUse& use) const {
  if (use.origin != dialect::VolumeUse::Origin::Named) return false;
  const auto found = entries_.find({namespaceName, use.claim});
  return found == entries_.end() || !found->second.claim;
}

bool Storage::hasOneWriter(const QualifiedName& claim) const {
  const auto found = entries_.find(claim);
  if (found == entries_.end() || !found->second.claim) return true;
  const int modes = found->second.claim->terms.accessModes;
  return (modes & dialect::volumes::kReadWriteMany) == 0 && modes != dialect::volumes::kReadOnlyMany;
}

std::string Storage::addTemplateNeeds(const Symbol& namespaceName, const dialect::VolumeUse& use, model::Needs& needs) {
  if (use.origin == dialect::VolumeUse::Origin::Named) {
    const auto found = entries_.find({namespaceName, use.claim});
    // A claim that is not bound yet says nothing of where its pods can go.
    return found != entries_.end() && isBound(found->second)
               ? addClaimNeeds(found->second, use.field, /*shared=*/true, needs)
               : "";
  }
  if (use.claimTemplate.empty()) return {};
  volumes::Claim claim = volumes::decodeClaim(manifest::parseJson(use.claimTemplate.view()));
  classes_.applyDefault(claim);
  if (classes_.of(claim) == nullptr || !classes_.of(claim)->waitsForConsumer) return {};
  VolumeClaim& entry = templates_[claim.key()];
  entry.key = {namespaceName, use.name};
  entry.claim = std::move(claim);
  return addChoice(entry, {use.field}, needs);
}

bool Storage::addHoldings(const VolumeClaim& entry, model::Needs& needs) const {
  if (!entry.claim) return false;
  const volumes::Volume* volume = findVolume(volumeNameOf(entry));
  const volumes::StorageClass* storageClass = classes_.of(*entry.claim);
  Symbol driver = storageClass != nullptr ? storageClass->driver : Symbol();
  if (volume != nullptr) driver = volume->driver;
  const bool exclusive = entry.shared && (entry.claim->terms.accessModes & volumes::kReadWriteOncePod) != 0;
  if (exclusive || limits_.limits(driver))
    needs.volumes.push_back({driver, entry.shared ? sharedNameOf(entry) : Symbol(), exclusive});
  return volume == nullptr || volume->reach.has_value();
}

void Storage::begin(VolumeClaim& entry, const Symbol& node, std::span<const model::DevicePick> picks) {
  if (entry.writes.inFlight) return;
  entry.writes = {};
  if (!entry.claim || !volumeNameOf(entry).empty() || !entry.claim->selectedNode.empty() || !entry.plannedNode.empty())
    return;
  host_.wakeWaiting(touch(entry.key).users);
  if (picks.empty()) {
    entry.plannedNode = node;
    return;
  }
  entry.plannedVolume = offered_.at(picks.front().device);
  KnownVolume& stored = volumes_.at(entry.plannedVolume);
  stored.planned = true;
  offer(entry.plannedVolume, stored);
}

Progress Storage::advance(VolumeClaim& entry, const TrackedPod& record) {
  const auto failed = [&](std::string_view why) { return Progress{.failure = aboutClaim(entry, why)}; };
  if (!entry.claim || entry.claim->deleting) return failed("was deleted");
  if (entry.claim->lost) return failed("has lost its volume");
  if (!entry.writes.refusal.empty()) return failed(entry.writes.refusal);
  if (entry.writes.inFlight) return {};
  if (!isBound(entry)) {
    const volumes::Volume* chosen = findVolume(entry.plannedVolume);
    const bool overtaken = !entry.claim->selectedNode.empty() || volumeNameOf(entry) != entry.plannedVolume;
    if (overtaken || (!entry.plannedVolume.empty() && (chosen == nullptr || !chosen->available))) dropPlan(entry);
    if (!entry.plannedNode.empty() || !entry.plannedVolume.empty()) sendPlan(entry);
  }
  if (!isBound(entry)) {
    const bool underWay = entry.writes.inFlight || !entry.claim->selectedNode.empty() || !volumeNameOf(entry).empty();
    // A provisioner that cannot make the volume there takes the selected node off the claim.
    return underWay ? Progress{} : failed("did not get the volume that was chosen for it");
  }
  const volumes::Volume* volume = findVolume(entry.claim->volume);
  if (volume == nullptr) return {};
  if (volume->reach && !engine::matchesAny(*volume->reach, *host_.topologies.findNode(record.pod.node)))
    return failed(fmt::format("has a volume that node {} cannot reach", record.pod.node.view()));
  return {.ready = true};
}

void Storage::sendPlan(VolumeClaim& entry) {
  const bool provisions = entry.plannedVolume.empty();
  const auto& [namespaceName, name] = entry.key;
  Patch patch;
  if (provisions) {
    patch = {{findKind("v1", "PersistentVolumeClaim"), namespaceName, name.str(), entry.claim->uid},
             volumes::selectNodePatch(*entry.claim, entry.plannedNode)};
  } else {
    const volumes::Volume& volume = *findVolume(entry.plannedVolume);
    patch = {{findKind("v1", "PersistentVolume"), {}, entry.plannedVolume.str(), volume.uid},
             volumes::claimRefPatch(volume, namespaceName, name, *entry.claim)};
  }
  entry.writes.inFlight = true;
  host_.outbox.send(std::move(patch), [this, key = entry.key](WriteOutcome outcome, std::string_view detail) {
    VolumeClaim& written = touch(key);
    written.writes.settle(outcome, detail);
    if (outcome == WriteOutcome::Done) dropPlan(written);
    host_.wakeAll(written.users);
  });
}

}  // namespace muster::control::attachments
