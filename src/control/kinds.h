#pragma once

#include <span>
#include <string_view>

#include "dialect/jobs/job_kind.h"

namespace muster::control {

enum class Role {
  Pod,
  Node,
  Namespace,
  PriorityClass,
  DisruptionBudget,
  // A workload, which groups its pods.
  Owner,
  KaiPodGroup,
  KaiQueue,
  KaiTopology,
  VolcanoPodGroup,
  VolcanoQueue,
  HyperNode,
  CoschedulingPodGroup,
  KueueTopology,
  // Read by the reconcilers alone.
  Admission,
  Provisioning,
  Attachment,
};

// A kind of object that the controller reads.
struct Kind {
  // Empty for the core group.
  std::string_view group;
  // The version to ask for. Any other that the server prefers reads alike.
  std::string_view version;
  std::string_view name;
  std::string_view plural;
  Role role = Role::Owner;
  bool namespaced = true;
  // Only some clusters have it: its CRD must be installed, or its API enabled.
  bool custom = false;
  // This is set for an owner.
  const dialect::JobKind* job = nullptr;
};

std::span<const Kind> kinds();
// By "group/version" and kind; the version plays no part. Null if the controller does not read it.
const Kind* findKind(std::string_view apiVersion, std::string_view name);
// It is written, and never read.
const Kind& serviceKind();
// The first kind in that role.
const Kind& kindFor(Role role);

}  // namespace muster::control
