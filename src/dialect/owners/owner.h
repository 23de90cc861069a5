#pragma once

#include "dialect/group.h"

namespace muster::dialect {

enum class Workload {
  Other,
  Job,
  CronJob,
  JobSet,
  Deployment,
  DaemonSet,
  Kubeflow,
  RayCluster,
  RayParent,
  LeaderWorkerSet
};

// What bears on scheduling in an object that owns pods, or owns their owner.
struct Owner {
  OwnerReference self;
  OwnerReference parent;
  Workload workload = Workload::Other;
  model::Labels labels;
  model::Labels annotations;
  Shape shape;
  // A field that is malformed or cannot be honoured.
  std::string obstacle;
  Time created = 0;
  Duration timeLimit = kNever;
  bool suspended = false;
  // It carries muster's note to resume it.
  bool suspendedForEviction = false;

  bool operator==(const Owner&) const = default;
};

inline constexpr std::string_view kSuspendedForEviction = "muster.dev/suspended-for-eviction";

// "batch" for "batch/v1", empty for "v1".
std::string_view apiGroupOf(std::string_view apiVersion);
Workload workloadOf(const OwnerReference& reference);

// Throws InputError. With a problem given, it reads the metadata alone, and the problem is the obstacle.
Owner decodeOwner(const manifest::Value& object, std::string_view apiVersion, std::string_view kind, Time arrival,
                  std::string_view problem = {});

}  // namespace muster::dialect
