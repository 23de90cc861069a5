#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "dialect/core/pod_health.h"
#include "manifest/value.h"
#include "model/needs.h"

namespace muster::dialect {

// Both are set through the Binding: the time of the bind, and the devices under a GPU share, such as "0,3".
inline constexpr std::string_view kBoundAtAnnotation = "muster.dev/bound-at";
inline constexpr std::string_view kGpusAnnotation = "muster.dev/gpus";

struct OwnerReference {
  Symbol apiVersion;
  Symbol kind;
  Symbol name;
  // May be empty in a simulation.
  Symbol uid;

  bool operator==(const OwnerReference&) const = default;
};

// In a simulation, a volume source that holds one of a StatefulSet's volumeClaimTemplates.
inline constexpr std::string_view kStatefulSetClaimSource = "volumeClaimTemplate";

// A volume that comes through a PersistentVolumeClaim.
struct VolumeUse {
  enum class Origin { Named, Ephemeral, StatefulSet };

  Origin origin = Origin::Named;
  Symbol name;
  // For messages: "spec.volumes[data]".
  Symbol field;
  Symbol claim;
  // As JSON. Empty where the pod was read as protobuf.
  Symbol claimTemplate;

  Symbol claimOf(std::string_view pod) const;
  bool operator==(const VolumeUse&) const = default;
};

// One of spec.resourceClaims. It names a claim or a template.
struct ClaimUse {
  Symbol name;
  Symbol field;
  Symbol claim;
  Symbol claimTemplate;

  bool operator==(const ClaimUse&) const = default;
};

// The claim that a scheduler makes for a pod's extended resources has this name in Pod::claimNames.
inline constexpr std::string_view kExtendedClaimUse = "extended resources";

// A container asks for so much of an extended resource.
struct ExtendedUse {
  Symbol container;
  Symbol resource;
  int64_t count = 0;
  // It is an init container, which ends before the others start.
  bool runsFirst = false;

  bool operator==(const ExtendedUse&) const = default;
};

// What pods made from one template have in common.
struct PodSpec {
  model::SharedNeeds needs;
  // Only those that bear on scheduling.
  model::Labels annotations;
  Symbol schedulerName;
  Symbol priorityClassName;
  // The API server copies these two from the PriorityClass. Where they are absent, the class decides.
  std::optional<int> priority;
  std::optional<bool> mayPreempt;
  Duration gracePeriod = 30 * kSecond;
  // activeDeadlineSeconds.
  Duration timeLimit = kNever;
  bool restartsAlways = true;
  // It has a scheduling gate, which `obstacle` names.
  bool gated = false;
  // The obstacle is a mistake in the pod, rather than something that muster lacks.
  bool invalid = false;
  // One more annotation would take it past the API server's limit, after which no write to it succeeds.
  bool annotationsFull = false;
  // One of its volumes is a disk that the spec itself names, with no claim.
  bool namesDisk = false;
  // Why it cannot be placed anywhere, naming the field; empty if it can.
  std::string obstacle;
  std::vector<VolumeUse> volumes;
  std::vector<ClaimUse> claims;
  std::vector<ExtendedUse> extendedUses;
  // This names one of Kubernetes' own PodGroups.
  Symbol schedulingGroup;
  // If any toleration has a limit, these are all of them, in order, each with how long it lasts.
  std::vector<std::pair<model::Toleration, Duration>> timedTolerations;

  bool usesAttachments() const { return !volumes.empty() || !claims.empty(); }
  bool operator==(const PodSpec&) const = default;
};

enum class PodPhase { Pending, Running, Succeeded, Failed };

// How a pod finished.
struct PodEnd {
  // When the container that failed first, or else the last one, stopped. 0 if none says.
  Time at = 0;
  // The pod's own reason, such as DeadlineExceeded, else that container's, such as OOMKilled.
  Symbol reason;
  // Absent if no container ran to its end.
  std::optional<int> exitCode;
  // Its kubelet refused to start it.
  bool rejected = false;
  // It was preempted, evicted or lost with its node.
  bool disrupted = false;
};

// Kubelets give whole seconds, so such an end may have come at any moment of its second.
inline Time latestMomentOf(Time end) { return end % kSecond == 0 ? end + kSecond - 1 : end; }

// Cheap to copy: decode a template once, then give each copy its name, owner and times.
struct Pod {
  Symbol namespaceName;
  std::string name;
  // Tells a pod from an earlier one of the same name. May be empty where the earlier one is always removed first.
  std::string uid;
  std::string resourceVersion;
  // Null for none.
  std::shared_ptr<const model::Labels> labels;
  std::shared_ptr<const PodSpec> spec;
  // Its controller. The kind is empty for a bare pod.
  OwnerReference owner;
  Time created = 0;

  Symbol node;
  PodPhase phase = PodPhase::Pending;
  // When it was bound, and whether that is muster's own record.
  Time started = 0;
  bool boundByMuster = false;
  std::vector<int> gpus;
  // metadata.deletionTimestamp: the end of its grace period.
  Time goneBy = kNever;
  Symbol nominatedNode;
  // The message of its PodScheduled=False condition.
  Symbol unschedulableMessage;
  // The claims that were made for it from templates, by ClaimUse::name. An empty one is not needed.
  model::Labels claimNames;
  // Null until it has finished.
  std::shared_ptr<const PodEnd> end;
  // Null while nothing is or was wrong with its containers.
  std::shared_ptr<const PodHealth> health;

  bool terminating() const { return goneBy != kNever; }
  bool finished() const { return phase == PodPhase::Succeeded || phase == PodPhase::Failed; }
  bool operator==(const Pod&) const = default;
};

// Applies the API server's defaults, and throws InputError. A pod template decodes too: pass its workload's namespace,
// since affinity terms refer to it.
Pod decodePod(const manifest::Value& object, std::string_view defaultNamespace = "default");
// For a pod that decodePod refuses: it cannot be placed, but takes the room it asks for if it is bound.
Pod salvagePod(const manifest::Value& object, std::string_view problem);

}  // namespace muster::dialect
