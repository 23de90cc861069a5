#include "dialect/core/pod.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/error.h"
#include "dialect/core/constraints.h"
#include "dialect/core/fields.h"
#include "dialect/core/requests.h"
#include "dialect/kai/gpu_share.h"

namespace muster::dialect {
namespace {

using manifest::Value;

// Where these may be mounted depends on storage objects, or on the other volumes of a node.
constexpr std::array<std::string_view, 10> kPlacedVolumes{"persistentVolumeClaim",
                                                          "ephemeral",
                                                          "gcePersistentDisk",
                                                          "awsElasticBlockStore",
                                                          "azureDisk",
                                                          "cinder",
                                                          "iscsi",
                                                          "rbd",
                                                          "portworxVolume",
                                                          "vsphereVolume"};

std::string unsupportedNeed(const Value& spec) {
  for (const Value& volume : spec["volumes"].items()) {
    for (const auto& [source, settings] : volume.members()) {
      if (settings.isNull() || std::ranges::find(kPlacedVolumes, source) == kPlacedVolumes.end()) continue;
      return fmt::format("spec.volumes[{}].{} is not supported: muster does not place volumes", volume["name"].text(),
                         source);
    }
  }
  if (!spec["resourceClaims"].items().empty()) {
    return "spec.resourceClaims is not supported: muster does not allocate resource claims";
  }
  for (const std::string_view field : {"schedulingGroup", "workloadRef"}) {
    if (!spec[field].isNull()) return fmt::format("spec.{} is not supported: name a PodGroup instead", field);
  }
  return {};
}

std::string describeGates(const Value& gates) {
  std::string names;
  for (const Value& gate : gates.items()) names += fmt::format("{}{}", names.empty() ? "" : ", ", gate["name"].text());
  return fmt::format("held by spec.schedulingGates: {}", names);
}

PodSpec decodePodSpec(const Value& object, const Symbol& namespaceName, const model::Labels& labels) {
  const Value& spec = object["spec"];
  const std::string_view schedulerName = spec["schedulerName"].text();
  PodSpec decoded{
      .annotations = decodeSchedulingAnnotations(object["metadata"]["annotations"]),
      .schedulerName = schedulerName.empty() ? "default-scheduler" : schedulerName,
      .priorityClassName = spec["priorityClassName"].text(),
      .gracePeriod =
          decodeSeconds(spec["terminationGracePeriodSeconds"], "terminationGracePeriodSeconds", 30 * kSecond),
      .timeLimit = decodeSeconds(spec["activeDeadlineSeconds"], "activeDeadlineSeconds", kNever),
      .restartsAlways = spec["restartPolicy"].text() != "Never" && spec["restartPolicy"].text() != "OnFailure",
      .gated = !spec["schedulingGates"].items().empty()};
  if (!spec["priority"].isNull()) decoded.priority = static_cast<int>(spec["priority"].integer());
  if (!spec["preemptionPolicy"].isNull()) decoded.mayPreempt = spec["preemptionPolicy"].text() != "Never";

  model::Needs needs{.requests = decodeRequests(object)};
  decodeConstraints(spec, namespaceName, labels, needs);
  decoded.obstacle = kai::readGpuShare(decoded.annotations, needs);
  decoded.invalid = !decoded.obstacle.empty();
  if (!decoded.invalid)
    decoded.obstacle = decoded.gated ? describeGates(spec["schedulingGates"]) : unsupportedNeed(spec);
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
}

}  // namespace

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
