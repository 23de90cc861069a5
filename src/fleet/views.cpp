#include "fleet/views.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>

#include "base/error.h"
#include "dialect/core/pod_health.h"
#include "dialect/jobset/in_place.h"
#include "fleet/spec.h"

// Field numbers are those of generated.proto in k8s.io/api/core/v1 and k8s.io/apimachinery/pkg/apis/meta/v1.
namespace muster::fleet {
namespace {

struct Field {
  uint32_t number = 0;
  std::string_view bytes;
  int64_t integer = 0;
};

template <typename Visit>
void forEachField(std::string_view message, const Visit& visit) try {
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next()) {
    Field field{reader.tag()};
    if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
      const protozero::data_view bytes = reader.get_view();
      field.bytes = {bytes.data(), bytes.size()};
    } else if (reader.wire_type() == protozero::pbf_wire_type::varint) {
      field.integer = reader.get_int64();
    } else {
      reader.skip();
    }
    visit(field);
  }
} catch (const protozero::exception& error) {
  fail("the server sent malformed protobuf: {}", error.what());
}

Duration fromSeconds(int64_t seconds) { return std::clamp(seconds, -kNever / kSecond, kNever / kSecond) * kSecond; }

Field fieldOf(std::string_view message, uint32_t number) {
  Field found;
  forEachField(message, [&](const Field& field) {
    if (field.number == number) found = field;
  });
  return found;
}

// A map entry, a condition or an address: a name in field 1, and its value in field 2.
std::optional<std::string_view> valueIfNamed(const Field& pair, std::string_view name) {
  return fieldOf(pair.bytes, 1).bytes == name ? std::optional(fieldOf(pair.bytes, 2).bytes) : std::nullopt;
}

enum ObjectField : uint8_t { Metadata = 1, ObjectSpec = 2, ObjectStatus = 3 };

enum MetadataField : uint8_t {
  Name = 1,
  Namespace = 3,
  Uid = 5,
  ResourceVersion = 6,
  DeletionTimestamp = 9,
  DeletionGracePeriod = 10,
  Label = 11,
  Annotation = 12,
  Owner = 13,
  Finalizer = 14,
};

enum NodeStatusField : uint8_t { Capacity = 1, NodeCondition = 4, NodeAddress = 5, DaemonEndpoints = 6 };
enum PodStatusField : uint8_t { PodPhase = 1, PodCondition = 2, PodAddress = 6, StartTime = 7 };
enum ContainerField : uint8_t { ContainerName = 1, Image = 2, ContainerRestartPolicy = 24 };

enum PodSpecField : uint8_t {
  MainContainer = 2,
  ActiveDeadline = 5,
  NodeName = 10,
  HostNetwork = 11,
  InitContainer = 20,
  ReadinessGate = 28,
};

void readPodMetadata(const Field& field, PodView& pod) {
  if (field.number == Name) pod.name = field.bytes;
  if (field.number == Namespace) pod.space = field.bytes;
  if (field.number == Uid) pod.uid = field.bytes;
  if (field.number == ResourceVersion) pod.version = field.bytes;
  if (field.number == DeletionTimestamp) pod.deleting = true;
  if (field.number == DeletionGracePeriod) pod.graceIsOver = field.integer == 0;
  if (field.number == Label) pod.reservesGpu |= valueIfNamed(field, "app") == "muster-gpu-reservation";
  if (field.number == Label) pod.jobSetUid = valueIfNamed(field, dialect::jobset::kUidLabel).value_or(pod.jobSetUid);
  if (field.number == Owner) pod.ownedByJob |= fieldOf(field.bytes, 1).bytes == "Job";
  if (field.number == Finalizer) pod.hasFinalizers = true;
  if (field.number != Annotation) return;
  if (const auto value = valueIfNamed(field, "muster.dev/run-for")) pod.runFor = value;
  if (const auto value = valueIfNamed(field, "muster.dev/fail-after")) pod.failAfter = value;
  if (const auto value = valueIfNamed(field, "muster.dev/exit-code")) pod.exitCode = value;
  if (const auto value = valueIfNamed(field, dialect::kInPlaceAttemptAnnotation)) pod.inPlaceAttempt = value;
}

void readPodStatus(const Field& field, PodView& pod) {
  if (field.number == PodPhase && field.bytes == "Running") pod.phase = Phase::Running;
  if (field.number == PodPhase && (field.bytes == "Succeeded" || field.bytes == "Failed")) pod.phase = Phase::Ended;
  if (field.number == PodCondition) pod.ready |= valueIfNamed(field, "Ready") == "True";
  if (field.number == PodAddress) pod.address = field.bytes;
  if (field.number == StartTime) pod.startTime = fromSeconds(fieldOf(field.bytes, 1).integer);
}

}  // namespace

NodeView viewNode(std::string_view message) {
  NodeView node{.servedBy = kDefaultFleet};
  forEachField(fieldOf(message, Metadata).bytes, [&](const Field& field) {
    if (field.number == Name) node.name = field.bytes;
    if (field.number == Uid) node.uid = field.bytes;
    if (field.number != Annotation) return;
    node.fake |= valueIfNamed(field, kFakeKey) == "fake";
    node.down |= valueIfNamed(field, kDownAnnotation) == "true";
    node.failAfter = valueIfNamed(field, "muster.dev/fail-after").value_or(node.failAfter);
    node.servedBy = valueIfNamed(field, kServedByAnnotation).value_or(node.servedBy);
  });
  forEachField(fieldOf(message, ObjectStatus).bytes, [&](const Field& field) {
    if (field.number == Capacity) node.hasCapacity = true;
    if (field.number == NodeCondition) node.ready |= valueIfNamed(field, "Ready") == "True";
    if (field.number == DaemonEndpoints) node.kubeletPort = fieldOf(fieldOf(field.bytes, 1).bytes, 1).integer;
    if (field.number == NodeAddress) node.hostname = valueIfNamed(field, "Hostname").value_or(node.hostname);
    if (field.number == NodeAddress && node.address.empty())
      node.address = valueIfNamed(field, "InternalIP").value_or("");
  });
  return node;
}

PodView viewPod(std::string_view message) {
  PodView pod{.spec = fieldOf(message, ObjectSpec).bytes};
  forEachField(fieldOf(message, Metadata).bytes, [&](const Field& field) { readPodMetadata(field, pod); });
  forEachField(fieldOf(message, ObjectStatus).bytes, [&](const Field& field) { readPodStatus(field, pod); });
  forEachField(pod.spec, [&](const Field& field) {
    if (field.number == NodeName) pod.node = field.bytes;
    if (field.number == HostNetwork) pod.hostNetwork = field.integer != 0;
    if (field.number == ActiveDeadline) pod.deadline = fromSeconds(field.integer);
  });
  return pod;
}

PodOutline outlineOf(std::string_view spec) {
  using enum PodOutline::Role;
  PodOutline outline;
  forEachField(spec, [&](const Field& field) {
    if (field.number == ReadinessGate) outline.readinessGates.emplace_back(fieldOf(field.bytes, 1).bytes);
    if (field.number != MainContainer && field.number != InitContainer) return;
    const auto initRole = fieldOf(field.bytes, ContainerRestartPolicy).bytes == "Always" ? Sidecar : Init;
    outline.containers.push_back({std::string(fieldOf(field.bytes, ContainerName).bytes),
                                  std::string(fieldOf(field.bytes, Image).bytes),
                                  field.number == MainContainer ? Main : initRole});
  });
  return outline;
}

}  // namespace muster::fleet
