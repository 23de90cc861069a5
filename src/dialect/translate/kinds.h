#pragma once

#include <span>
#include <string>
#include <string_view>

#include "dialect/jobs/job_kind.h"
#include "dialect/translate/translator.h"

namespace muster::dialect {

enum class Role {
  Pod,
  Node,
  Namespace,
  PriorityClass,
  DisruptionBudget,
  // This is a job of some kind, which groups its pods.
  Owner,
  // These three are read by the Translator of their dialect.
  PodGroup,
  Queue,
  Topology,
  // The rest are read by the reconcilers alone.
  NativeGroup,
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
  const JobKind* job = nullptr;
  Dialect dialect = Dialect::Core;

  const Translator& translator() const { return translatorOf(dialect); }
};

struct ObjectRef {
  const Kind* kind = nullptr;
  Symbol namespaceName;
  std::string name;
  std::string uid;
};

std::span<const Kind> kinds();
// By "group/version" and kind; the version plays no part. Null if the controller does not read it.
const Kind* findKind(std::string_view apiVersion, std::string_view name);
// It is written, and never read.
const Kind& serviceKind();
// The first kind in that role.
const Kind& kindFor(Role role);
// The result is null if the dialect has no kind in that role.
const Kind* findKind(Dialect dialect, Role role);

}  // namespace muster::dialect
