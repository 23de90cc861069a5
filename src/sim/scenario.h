#pragma once

#include <memory>
#include <optional>
#include <set>

#include "base/hash_map.h"
#include "control/kinds.h"
#include "dialect/core/pod.h"
#include "model/node.h"
#include "model/recovery.h"
#include "sim/observations.h"

// What a simulation is given. Each arrival counts from the scenario's origin.
namespace muster::sim {

inline constexpr std::string_view kArriveAtAnnotation = "muster.dev/arrive-at";
inline constexpr std::string_view kRunForAnnotation = "muster.dev/run-for";
inline constexpr std::string_view kRunOnceAnnotation = "muster.dev/run-once";
inline constexpr std::string_view kFailAfterAnnotation = "muster.dev/fail-after";

// An object that goes to the controller as it is.
struct ObjectPlan {
  Duration arrival = 0;
  // Null for an owner of a kind that the controller does not list.
  const control::Kind* kind = nullptr;
  manifest::Value object;
  // Empty for an object of a live cluster.
  std::string file;
};

struct NodePlan {
  Duration arrival = 0;
  model::Node node;
  // Each pod that starts on it fails after this long.
  Duration failsPodsAfter = kNever;
  // From the origin, in place of node.drainBy.
  std::optional<Duration> drainAfter;
};

struct PodPlan {
  Duration arrival = 0;
  // Times left at 0 become the arrival.
  dialect::Pod pod;
  Duration runFor = kNever;
  // It is deleted as it ends, as the pods of a trace are.
  bool deletedAtEnd = false;
  // If it is evicted it counts as done, and leaves no later than it would have ended.
  bool runsOnce = false;
  // This is null unless it says how it saves its work, or how long it takes to start.
  std::shared_ptr<const model::Recovery> recovery;
  // The pod or its template, kept only where it may wait in a queue or behind a gate, or the API server may change it.
  std::shared_ptr<const manifest::Value> source;
};

// What a Job has behind it when it is read from a cluster.
struct JobProgress {
  int succeeded = 0;
  int failed = 0;
  // First and last.
  std::vector<std::pair<int, int>> completedIndexes;
  std::optional<Time> started;
  bool complete = false;
  bool hasFailed = false;
};

// Pods of one template, kept by one controller: a Job, a ReplicaSet or a StatefulSet.
struct PodSetPlan {
  enum class Style { Job, IndexedJob, Replicas, Ordinals };
  enum class OnDisruption { Count, Ignore, FailJob };

  Style style = Style::Job;
  std::string name;
  // The owners that mark a pod of the input as one of this set, as objectKey gives them.
  std::vector<std::string> ownerKeys;
  PodPlan pod;
  int parallelism = 1;
  // Absent: the first success ends a Job's intake.
  std::optional<int> completions;
  int firstIndex = 0;
  // An operator's pods have their index under this label, if it is not empty, in place of a StatefulSet's labels.
  std::optional<std::string_view> indexLabel;
  bool oneAtATime = false;
  // A deleted pod is replaced only once it is gone.
  bool waitsUntilGone = false;
  int backoffLimit = 6;
  std::optional<int> backoffLimitPerIndex;
  std::optional<int> maxFailedIndexes;
  OnDisruption onDisruption = OnDisruption::Count;
  Duration deadline = kNever;
  JobProgress progress;

  bool isJob() const { return style == Style::Job || style == Style::IndexedJob; }
  bool hasIndexes() const { return style == Style::IndexedJob || style == Style::Ordinals; }
};

struct WorkloadPlan {
  Duration arrival = 0;
  std::string key;
  // For messages: "Job team/train".
  std::string title;
  // The key of its own controller, or empty.
  std::string ownerKey;
  const control::Kind* kind = nullptr;
  PodSetPlan set;
  bool suspended = false;
  bool finished = false;
  // Read from a cluster: its pods are as its controller wants them.
  bool settled = false;
  // Changed by a what-if: its pods are not.
  bool changed = false;
};

// The nodes of one --nodes flag.
struct AddedNodes {
  std::string flag;
  std::vector<Symbol> names;
};

struct Scenario {
  // The latest time that the input mentions, so that ages in a snapshot stay true; else 0.
  Time origin = 0;
  std::vector<ObjectPlan> objects;
  std::vector<NodePlan> nodes;
  std::vector<AddedNodes> addedNodes;
  std::vector<PodPlan> pods;
  // A later plan with the same key changes the earlier one.
  std::vector<WorkloadPlan> workloads;
  // A stand-in makes the pods of the operators' jobs and the DaemonSets with these keys.
  std::set<std::string> operated;
  std::set<std::string> daemonSets;
  // It holds a LimitRange, a RuntimeClass or a ResourceQuota.
  bool limitsPods = false;
  // Every Job gets a status. Otherwise only those get one whose status a controller reads.
  bool showsEveryStatus = false;
  // Pending pods that name another scheduler are given to the controller's.
  bool claimsPendingPods = false;
  // Without this, no pod is deleted for a taint.
  bool obeysTaints = true;
  // How long a ProvisioningRequest waits for its nodes. With kNever, nothing stands in for the autoscaler.
  Duration provisionAfter = kMinute;
  // The header of the saved snapshot that it was read from, or null.
  manifest::Value snapshot;
  // It holds a cluster's objects, live or from a snapshot.
  bool ofCluster = false;
  // Files or --nodes add to those objects or change them.
  bool changesCluster = false;
  Observations observations;
  // For standard error, each with its "note: " or "warning: ".
  std::vector<std::string> remarks;
};

inline std::string objectKey(std::string_view kind, std::string_view namespaceName, std::string_view name) {
  return std::string(kind).append("/").append(namespaceName).append("/").append(name);
}

}  // namespace muster::sim
