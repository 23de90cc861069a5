#include "install/users_objects.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "dialect/core/autoscalers.h"
#include "dialect/core/node.h"
#include "dialect/jobs/job.h"
#include "dialect/jobs/suspension.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/pod_additions.h"
#include "install/crds.h"
#include "install/install.h"
#include "serve/webhook/definitions.h"

namespace muster::install {
namespace {

using manifest::Value;
namespace kueue = dialect::kueue;

// A merge patch, or null to leave the object alone.
using PatchFor = std::function<Value(const Value& object)>;

// Empty if the cluster lacks it.
std::optional<kube::Resource> servedResource(kube::Client& client, std::string_view group, std::string_view kind,
                                             const std::string& plural) {
  if (!group.contains('.')) return kube::Resource{fmt::format("{}/v1", group), std::string(kind), plural};
  const auto definition = client.find(serve::definitionResource().path({}, fmt::format("{}.{}", plural, group)));
  return definition ? std::optional(storedResourceOf(*definition)) : std::nullopt;
}

// Returns how many it patched. Those that change meanwhile get another try, and one refusal stops no other object.
size_t patchEach(kube::Client& client, const kube::Resource& resource, bool dryRun, const PatchFor& patchFor,
                 bool guarded = true) {
  constexpr int kMostPasses = 5;
  size_t patched = 0;
  for (int pass = 1;; ++pass) {
    std::vector<kube::Request> requests;
    client.forEach(resource.path(), [&](const Value& object) {
      Value patch = patchFor(object);
      if (patch.isNull()) return;
      const Value& metadata = object["metadata"];
      if (guarded) patch.at("metadata").at("resourceVersion") = metadata["resourceVersion"];
      requests.push_back(
          kube::Request::patch(resource.path(metadata["namespace"].text(), metadata["name"].text()), patch));
    });
    if (dryRun) return requests.size();
    bool conflicted = false;
    std::string refusal;
    client.sendAll(
        requests.size(), [&](size_t index) { return requests[index]; },
        [&](size_t /*index*/, const kube::Response& response) {
          if (response.ok()) {
            ++patched;
          } else if (response.conflict() && pass < kMostPasses) {
            conflicted = true;
          } else if (!response.notFound()) {
            refusal = response.message;
          }
        });
    if (conflicted) continue;
    if (!refusal.empty()) fail("cannot change all {}: {}", resource.plural, refusal);
    return patched;
  }
}

void patchAndCount(const Changes& changes, const std::optional<kube::Resource>& resource, std::string_view outcome,
                   const PatchFor& patchFor) {
  const size_t count = resource ? patchEach(changes.client, *resource, changes.dryRun, patchFor) : 0;
  if (count > 0) changes.progress(fmt::format("{} ({})", resource->plural, count), outcome);
}

Value withoutFinalizer(const Value& object, std::string_view finalizer) {
  if (!kueue::hasFinalizer(object, finalizer)) return {};
  Value after = Value::object({{"metadata", object["metadata"]}});
  kueue::removeFinalizer(after, finalizer);
  return Value::object({{"metadata", Value::object({{"finalizers", after["metadata"]["finalizers"]}})}});
}

constexpr std::array kQueueGates{kueue::kAdmissionGate, kueue::kTopologyGate, kueue::kElasticGate};

bool losesGates(const Value& pod, Lift lift) {
  const bool gated = std::ranges::any_of(kQueueGates, [&](std::string_view gate) { return kueue::hasGate(pod, gate); });
  return gated && (lift == Lift::All || pod["spec"]["schedulerName"].text() == kName);
}

Value podRelease(const Value& pod, Lift lift) {
  Value patch = withoutFinalizer(pod, kueue::kPodFinalizer);
  if (!losesGates(pod, lift)) return patch;
  Value after = pod;
  for (const std::string_view gate : kQueueGates) kueue::removeGate(after, gate);
  patch.at("spec").at("schedulingGates") = after["spec"]["schedulingGates"];
  return patch;
}

// A cordon stays: someone may be at work on that node.
Value nodeRelease(const Value& node) {
  Value patch;
  if (const Value& annotations = node["metadata"]["annotations"]; !annotations[dialect::kHeldAnnotation].isNull())
    patch.at("metadata").at("annotations") = dialect::annotationsToRelease(annotations);
  for (const std::string_view key : {dialect::kDrainByAnnotation, dialect::kBackfillAnnotation,
                                     dialect::kSkippedUntilAnnotation, dialect::kSkippedBecauseAnnotation}) {
    if (!node["metadata"]["annotations"][key].isNull()) patch.at("metadata").at("annotations").at(key);
  }
  return patch;
}

bool namesMuster(const Value& value) {
  if (value.isArray()) return std::ranges::any_of(value.items(), namesMuster);
  return value.isObject() && std::ranges::any_of(value.members(), [](const manifest::Member& member) {
           // Nobody would lift the gates of its new pods.
           if (member.key == kueue::kParentAnnotation) return true;
           return member.key == "schedulerName" ? member.value == Value(kName) : namesMuster(member.value);
         });
}

// Empty for one that has finished, or that its owner answers for.
std::string_view stateOfPodMaker(const Value& object) {
  const auto isController = [](const Value& owner) { return owner["controller"].boolean(); };
  if (std::ranges::any_of(object["metadata"]["ownerReferences"].items(), isController)) return {};
  const dialect::JobKind* kind = dialect::findQueueableKind(object["apiVersion"].text(), object["kind"].text());
  if (kind != nullptr && (dialect::holds(kind->succeeded, object) || dialect::holds(kind->failed, object))) return {};
  return kind != nullptr && dialect::isSuspended(*kind, object) ? "Suspended" : "Active";
}

}  // namespace

std::vector<GatedPod> podsLosingGates(kube::Client& client, Lift lift) {
  std::vector<GatedPod> found;
  if (lift == Lift::Nothing) return found;
  const std::string pending = kube::withQuery(kube::resources::pods().path(), "fieldSelector", "status.phase=Pending");
  client.forEach(pending, [&](const Value& pod) {
    const Value& metadata = pod["metadata"];
    if (!losesGates(pod, lift) || !metadata["deletionTimestamp"].isNull()) return;
    found.push_back({.space = std::string(metadata["namespace"].text()),
                     .name = std::string(metadata["name"].text()),
                     .wouldStart = pod["spec"]["schedulerName"].text() != kName});
  });
  return found;
}

void releaseUsersObjects(const Changes& changes, Lift lift) {
  kube::Client& client = changes.client;
  for (const dialect::JobKind& kind : dialect::jobKinds()) {
    if (!kind.suspendedToEvict) continue;
    patchAndCount(changes, servedResource(client, kind.group, kind.name, kind.plural), "resumed after an eviction",
                  [&](const Value& job) {
                    return dialect::isSuspendedForEviction(job)
                               ? dialect::resumptionAfterEviction(kind, /*leftToQueue=*/false)
                               : Value();
                  });
  }
  patchAndCount(changes, kube::resources::nodes(), "freed of muster's annotations", nodeRelease);
  // An autoscaler would keep their nodes for ever.
  const std::string placeholders = kube::withQuery(kube::resources::pods().path(dialect::kPlaceholderNamespace),
                                                   "labelSelector", dialect::kPlaceholderLabel);
  for (const Value& pod : client.list(placeholders)) {
    if (!changes.dryRun) client.remove(client.pathOf(pod));
  }
  if (lift == Lift::Nothing) return;
  patchAndCount(changes, kube::resources::pods(), "freed of gates and finalizers",
                [&](const Value& pod) { return podRelease(pod, lift); });
  for (const char* plural : {"workloads", "clusterqueues", "resourceflavors", "admissionchecks", "topologies"}) {
    patchAndCount(changes, servedResource(client, kueue::kApiGroup, "", plural), "freed of finalizers",
                  [](const Value& object) { return withoutFinalizer(object, kueue::kInUseFinalizer); });
  }
}

std::vector<Dependent> findDependents(kube::Client& client) {
  std::vector<Dependent> found;
  const auto add = [&](const Value& object, std::string_view state) {
    if (state.empty() || !object["metadata"]["deletionTimestamp"].isNull()) return;
    found.push_back({std::string(object["metadata"]["namespace"].text()), nameOf(object), std::string(state)});
  };
  const std::string_view unfinished = "spec.schedulerName=muster,status.phase!=Succeeded,status.phase!=Failed";
  client.forEach(kube::withQuery(kube::resources::pods().path(), "fieldSelector", unfinished),
                 [&](const Value& pod) { add(pod, pod["status"]["phase"].text()); });
  std::vector<std::pair<std::string_view, std::string_view>> makers{{"batch", "CronJob"}};
  for (const dialect::JobKind& kind : dialect::integratedKinds()) makers.emplace_back(kind.group, kind.name);
  for (const auto& [group, kind] : makers) {
    const auto resource = servedResource(client, group, kind, lowerCase(kind) + "s");
    if (!resource) continue;
    client.forEach(resource->path(), [&](const Value& object) {
      if (namesMuster(object["spec"])) add(object, stateOfPodMaker(object));
    });
  }
  return found;
}

void rewriteStored(kube::Client& client, const Value& definition) {
  patchEach(
      client, storedResourceOf(definition), false, [](const Value& /*object*/) { return Value::object(); }, false);
}

}  // namespace muster::install
