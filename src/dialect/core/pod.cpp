#include "dialect/core/pod.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <ranges>

#include "base/error.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "dialect/core/constraints.h"
#include "dialect/core/fields.h"
#include "dialect/core/gpu_share.h"
#include "dialect/core/requests.h"
#include "dialect/core/volumes.h"
#include "manifest/json.h"

namespace muster::dialect {
namespace {

using manifest::Value;

// These attach a disk that no storage object describes.
constexpr std::array<std::string_view, 8> kInlineDisks{
    "gcePersistentDisk", "awsElasticBlockStore", "azureDisk", "cinder", "iscsi", "rbd",
    "portworxVolume",    "vsphereVolume"};

std::vector<VolumeUse> decodeVolumeUses(const Value& spec) {
  std::vector<VolumeUse> uses;
  for (const Value& volume : spec["volumes"].items()) {
    const Value& named = volume["persistentVolumeClaim"];
    const Value& ephemeral = volume["ephemeral"];
    if (named.isNull() && ephemeral.isNull() && volume[kStatefulSetClaimSource].isNull()) continue;
    const std::string_view name = volume["name"].text();
    VolumeUse use{.name = name, .field = fmt::format("spec.volumes[{}]", name), .claim = named["claimName"].text()};
    if (named.isNull()) {
      use.origin = ephemeral.isNull() ? VolumeUse::Origin::StatefulSet : VolumeUse::Origin::Ephemeral;
      const Value& source = ephemeral.isNull() ? volume[kStatefulSetClaimSource] : ephemeral["volumeClaimTemplate"];
      // Read now, while a mistake still has its line.
      volumes::decodeClaim(source);
      if (!source.isNull()) use.claimTemplate = manifest::toJson(source);
    } else if (use.claim.empty()) {
      refuseAt(named.line(), "{}.persistentVolumeClaim has no claimName", use.field.view());
    }
    uses.push_back(std::move(use));
  }
  return uses;
}

std::vector<ClaimUse> decodeClaimUses(const Value& spec) {
  std::vector<ClaimUse> uses;
  for (const Value& claim : spec["resourceClaims"].items()) {
    const std::string_view name = claim["name"].text();
    uses.push_back({name, fmt::format("spec.resourceClaims[{}]", name), claim["resourceClaimName"].text(),
                    claim["resourceClaimTemplateName"].text()});
    if (uses.back().claim.empty() == uses.back().claimTemplate.empty()) {
      refuseAt(claim.line(), "{} must have one of resourceClaimName and resourceClaimTemplateName",
               uses.back().field.view());
    }
  }
  return uses;
}

std::vector<ExtendedUse> decodeExtendedUses(const Value& spec) {
  std::vector<ExtendedUse> uses;
  for (const std::string_view list : {"initContainers", "containers"}) {
    for (const Value& container : spec[list].items()) {
      // The API server wants a limit on each, and takes no other amount as the request.
      const Value& resources = container["resources"];
      for (const auto& [name, amount] : resources[resources["limits"].isNull() ? "requests" : "limits"].members()) {
        if (!name.contains('/')) continue;
        const int64_t count =
            amount.isText() ? parseQuantity(amount.text()).value_or(0) : std::llround(amount.number());
        if (count > 0)
          uses.push_back({container["name"].text(), name, count, list != "containers" && !isSidecar(container)});
      }
    }
  }
  return uses;
}

// The result is the field of the first one, or is empty.
std::string inlineDiskOf(const Value& spec) {
  for (const Value& volume : spec["volumes"].items()) {
    for (const auto& [source, settings] : volume.members()) {
      if (settings.isNull() || std::ranges::find(kInlineDisks, source) == kInlineDisks.end()) continue;
      return fmt::format("spec.volumes[{}].{}", volume["name"].text(), source);
    }
  }
  return {};
}

std::string unsupportedNeed(const Value& spec, const std::string& inlineDisk) {
  if (!inlineDisk.empty()) return inlineDisk + " is not supported: use a PersistentVolumeClaim";
  if (!spec["workloadRef"].isNull()) return "spec.workloadRef is not supported: name a PodGroup instead";
  if (!spec["schedulingGroup"].isNull() && spec["schedulingGroup"]["podGroupName"].text().empty())
    return "spec.schedulingGroup without podGroupName is not supported";
  return {};
}

std::string describeGates(const Value& gates) {
  return "held by spec.schedulingGates: " +
         joined(gates.items(), ", ", [](const Value& gate) { return gate["name"].text(); });
}

bool areFull(const Value& annotations) {
  constexpr size_t kMostBytes = size_t{256} << 10;
  constexpr size_t kAddedByBind = 128;
  size_t bytes = kAddedByBind;
  for (const auto& [key, value] : annotations.members())
    bytes += key.size() + (value.isText() ? value.text().size() : 0);
  return bytes > kMostBytes;
}

// Each of the decoded tolerations came of the stated one at its index.
std::vector<std::pair<model::Toleration, Duration>> timeTolerations(std::span<const Value> stated,
                                                                    const std::vector<model::Toleration>& decoded) {
  std::vector<std::pair<model::Toleration, Duration>> timed;
  if (std::ranges::all_of(stated, [](const Value& it) { return it["tolerationSeconds"].isNull(); })) return timed;
  timed.reserve(stated.size());
  for (size_t index = 0; index < stated.size(); ++index) {
    const int64_t seconds = stated[index]["tolerationSeconds"].integer(kNever);
    timed.emplace_back(decoded[index], seconds >= kNever / kSecond ? kNever : std::max<int64_t>(seconds, 0) * kSecond);
  }
  return timed;
}

PodSpec decodePodSpec(const Value& object, const Symbol& namespaceName, const model::Labels& labels) {
  const Value& spec = object["spec"];
  const std::string_view schedulerName = spec["schedulerName"].text();
  const std::string inlineDisk = inlineDiskOf(spec);
  PodSpec decoded{
      .annotations = decodeSchedulingAnnotations(object["metadata"]["annotations"]),
      .schedulerName = schedulerName.empty() ? "default-scheduler" : schedulerName,
      .priorityClassName = spec["priorityClassName"].text(),
      .gracePeriod =
          decodeSeconds(spec["terminationGracePeriodSeconds"], "terminationGracePeriodSeconds", 30 * kSecond),
      .timeLimit = decodeSeconds(spec["activeDeadlineSeconds"], "activeDeadlineSeconds", kNever),
      .restartsAlways = spec["restartPolicy"].text() != "Never" && spec["restartPolicy"].text() != "OnFailure",
      .gated = !spec["schedulingGates"].items().empty(),
      .annotationsFull = areFull(object["metadata"]["annotations"]),
      .namesDisk = !inlineDisk.empty(),
      .volumes = decodeVolumeUses(spec),
      .claims = decodeClaimUses(spec),
      .schedulingGroup = spec["schedulingGroup"]["podGroupName"].text()};
  if (!spec["priority"].isNull()) decoded.priority = static_cast<int>(spec["priority"].integer());
  if (!spec["preemptionPolicy"].isNull()) decoded.mayPreempt = spec["preemptionPolicy"].text() != "Never";

  model::Needs needs{.requests = decodeRequests(object)};
  decoded.extendedUses = decodeExtendedUses(spec);
  decodeConstraints(spec, namespaceName, labels, needs);
  decoded.timedTolerations = timeTolerations(spec["tolerations"].items(), needs.nodes.tolerations);
  decoded.obstacle = kai::readGpuShare(decoded.annotations, needs);
  decoded.invalid = !decoded.obstacle.empty();
  if (!decoded.invalid)
    decoded.obstacle = decoded.gated ? describeGates(spec["schedulingGates"]) : unsupportedNeed(spec, inlineDisk);
  // The shares on its device account for it.
  if (kai::isGpuReservation(namespaceName, labels)) model::amountFor(needs.requests, model::kGpu) = 0;
  decoded.needs = model::intern(std::move(needs));
  return decoded;
}

PodPhase decodePhase(std::string_view phase) {
  if (phase == "Running" || phase == "Unknown") return PodPhase::Running;
  if (phase == "Succeeded") return PodPhase::Succeeded;
  return phase == "Failed" ? PodPhase::Failed : PodPhase::Pending;
}

// Empty unless it is a list of distinct small numbers: anyone who may edit the pod can write it.
std::vector<int> parseDevices(std::string_view list) {
  constexpr int kMostDevices = 1024;
  std::vector<int> devices;
  for (const auto part : std::views::split(list, ',')) {
    const auto device = parseInteger(std::string_view(part.begin(), part.end()));
    if (!device || *device < 0 || *device >= kMostDevices || std::ranges::count(devices, *device) > 0) return {};
    devices.push_back(*device);
  }
  return devices;
}

// The kubelet gives whole seconds. The launcher's wrapper leaves a finer time as the container's message.
Time containerEndOf(const Value& terminated) {
  constexpr std::string_view kPrefix = "muster.dev/ended-at=";
  const Time coarse = decodeTime(terminated["finishedAt"], 0);
  const std::string_view message = terminated["message"].text();
  if (!message.starts_with(kPrefix)) return coarse;
  const double fine = std::strtod(std::string(message.substr(kPrefix.size())).c_str(), nullptr);
  const bool plausible = fine > toSeconds(coarse - 5 * kSecond) && fine < toSeconds(coarse + kSecond);
  return plausible ? static_cast<Time>(fine * kSecond) : coarse;
}

PodEnd decodeEnd(const Value& status, bool failed) {
  const std::string_view reason = status["reason"].text();
  PodEnd end{.rejected = status["message"].text().starts_with("Pod was rejected") || reason.starts_with("OutOf") ||
                         reason == "UnexpectedAdmissionError",
             .disrupted = findCondition(status["conditions"], "DisruptionTarget")["status"].text() == "True"};
  bool foundFailure = false;
  for (const std::string_view list : {"containerStatuses", "initContainerStatuses"}) {
    for (const Value& container : status[list].items()) {
      const Value& stop = container["state"]["terminated"];
      if (stop.isNull()) continue;
      const Time at = containerEndOf(stop);
      const int code = static_cast<int>(stop["exitCode"].integer());
      const bool failure = failed && code != 0;
      if (foundFailure ? !failure || at >= end.at : !failure && at < end.at) continue;
      foundFailure = failure;
      end.at = at;
      end.exitCode = code;
      end.reason = stop["reason"].text();
    }
    // A sidecar is killed when the rest has ended, so its exit code says nothing.
    if (end.exitCode) break;
  }
  if (!reason.empty()) end.reason = reason;
  return end;
}

void readIdentity(const Value& object, std::string_view defaultNamespace, Pod& pod) {
  const Value& metadata = object["metadata"];
  pod.namespaceName = metadata["namespace"].text().empty() ? defaultNamespace : metadata["namespace"].text();
  pod.name = metadata["name"].text();
  pod.uid = metadata["uid"].text();
  pod.resourceVersion = metadata["resourceVersion"].text();
  pod.node = object["spec"]["nodeName"].text();
  pod.phase = decodePhase(object["status"]["phase"].text());
  pod.created = decodeTime(metadata["creationTimestamp"], 0);
  pod.goneBy = decodeTime(metadata["deletionTimestamp"], kNever);
  pod.owner = decodeController(metadata);
  if (!metadata["labels"].members().empty()) {
    pod.labels = std::make_shared<const model::Labels>(decodeLabels(metadata["labels"]));
  }
}

void readProgress(const Value& object, Pod& pod) {
  const Value& status = object["status"];
  const Value& scheduled = findCondition(status["conditions"], "PodScheduled");
  for (const Value& claim : status["resourceClaimStatuses"].items())
    pod.claimNames.push_back({claim["name"].text(), claim["resourceClaimName"].text()});
  if (const Value& made = status["extendedResourceClaimStatus"]; !made.isNull())
    pod.claimNames.push_back({kExtendedClaimUse, made["resourceClaimName"].text()});
  if (pod.finished()) pod.end = std::make_shared<const PodEnd>(decodeEnd(status, pod.phase == PodPhase::Failed));
  if (pod.node.empty()) {
    pod.nominatedNode = status["nominatedNodeName"].text();
    if (scheduled["status"].text() == "False") pod.unschedulableMessage = scheduled["message"].text();
    return;
  }
  const Value& annotations = object["metadata"]["annotations"];
  const auto boundAt = parseTimestamp(annotations[kBoundAtAnnotation].text());
  pod.boundByMuster = boundAt.has_value();
  pod.started =
      boundAt ? *boundAt : decodeTime(scheduled["lastTransitionTime"], decodeTime(status["startTime"], pod.created));
  pod.gpus = parseDevices(annotations[kGpusAnnotation].text());
  pod.health = decodeHealth(object);
}

}  // namespace

Symbol VolumeUse::claimOf(std::string_view pod) const {
  if (origin == Origin::Named) return claim;
  return origin == Origin::Ephemeral ? fmt::format("{}-{}", pod, name.view()) : fmt::format("{}-{}", name.view(), pod);
}

Pod decodePod(const Value& object, std::string_view defaultNamespace) {
  Pod pod;
  readIdentity(object, defaultNamespace, pod);
  readProgress(object, pod);
  static const model::Labels kNoLabels;
  pod.spec =
      std::make_shared<const PodSpec>(decodePodSpec(object, pod.namespaceName, pod.labels ? *pod.labels : kNoLabels));
  if (std::cmp_not_equal(pod.gpus.size(), pod.spec->needs->gpuShare.devices)) pod.gpus.clear();
  return pod;
}

Pod salvagePod(const Value& object, std::string_view problem) {
  Pod pod;
  PodSpec spec{
      .needs = model::intern({.requests = salvageRequests(object)}), .invalid = true, .obstacle = std::string(problem)};
  try {
    readIdentity(object, "default", pod);
    spec.schedulerName = object["spec"]["schedulerName"].text("default-scheduler");
    spec.annotations = decodeSchedulingAnnotations(object["metadata"]["annotations"]);
    readProgress(object, pod);
  } catch (const InputError&) {
    pod.started = pod.created;
  }
  pod.gpus.clear();
  pod.spec = std::make_shared<const PodSpec>(std::move(spec));
  return pod;
}

}  // namespace muster::dialect
