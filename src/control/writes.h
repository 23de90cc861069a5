#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "control/kinds.h"
#include "dialect/owners/owner.h"
#include "manifest/value.h"
#include "model/decisions.h"

namespace muster::control {

// This marks a Job or JobSet that muster has suspended, and must resume.
inline constexpr std::string_view kSuspendedAnnotation = dialect::kSuspendedForEviction;

// The pod must come back with its node, `started` = at, boundByMuster and these devices.
struct Bind {
  ObjectRef pod;
  Symbol node;
  Time at = 0;
  // These are the devices under its GPU share. A pod with whole GPUs has none.
  std::vector<int> gpus;
  // The pod has no room for the annotations that record these two, and comes back without them.
  bool unrecorded = false;
};

// The pod gets its full grace period.
struct Evict {
  ObjectRef pod;
  model::EvictionCause cause = model::EvictionCause::Preempted;
  std::string message;
  // Its Job must not count it as a failure.
  bool uncounted = false;
  // Part of its gang is gone already, so no disruption budget may stop it.
  bool force = false;
  // No kubelet will confirm its end, so it is deleted without waiting for one.
  bool abandoned = false;
};

// Sets spec.suspend and kSuspendedAnnotation on a Job or JobSet, whose controller then deletes all its pods.
struct Suspend {
  ObjectRef workload;
  model::EvictionCause cause = model::EvictionCause::Preempted;
  std::string message;
  // These victims are under a disruption budget. The write is refused if their eviction would be.
  std::vector<ObjectRef> guarded;
};

// Clears both.
struct Resume {
  ObjectRef workload;
  // The job stays suspended until its queue starts it.
  bool leftToQueue = false;
};

// Sets status.nominatedNodeName, or clears it.
struct Nominate {
  ObjectRef pod;
  Symbol node;
};

// Before a driver settles one of the next three, whatever the outcome, it gives the controller the object as it now is,
// or removes it. It never afterwards delivers an older version.

// This is obsolete if the object exists already.
struct Create {
  ObjectRef object;
  // The body has apiVersion and kind.
  manifest::Value body;
};

// This JSON merge patch is obsolete if the object is gone, has another uid, or has changed since the patch's
// metadata.resourceVersion, where it has one.
struct Patch {
  ObjectRef object;
  manifest::Value patch;
  // The patch goes to the status subresource.
  bool status = false;
  // The patch is a strategic merge patch, which only built-in kinds take.
  bool strategic = false;
};

// This is obsolete if the object is gone or has another uid.
struct Delete {
  ObjectRef object;
  // The object stays until its dependents are gone. Otherwise they follow it.
  bool foreground = false;
};

using WriteId = uint64_t;

struct Write {
  WriteId id = 0;
  std::variant<Bind, Evict, Suspend, Resume, Nominate, Create, Patch, Delete> action;
};

// An outcome is what is known to have happened. A driver that lost the reply finds out before it answers.
enum class WriteOutcome {
  Done,
  // The object is gone, or is no longer what the write assumed.
  Obsolete,
  // Nothing changed: a disruption budget, a webhook or the server said no.
  Refused,
};

struct Event {
  ObjectRef object;
  bool warning = false;
  std::string reason;
  std::string message;
};

// Sets PodScheduled=False, unless the pod has changed since this version.
struct MarkUnschedulable {
  ObjectRef pod;
  std::string resourceVersion;
  std::string_view reason;
  std::string message;
  // The pod has no such condition yet.
  bool transition = true;
};

struct PatchStatus {
  ObjectRef object;
  // This is a merge patch for the whole object.
  manifest::Value patch;
  bool subresource = true;
};

// Reports are for people and other controllers. No decision depends on one.
using Report = std::variant<Event, MarkUnschedulable, PatchStatus>;

// The object is well formed but cannot be used, like a queue whose parent is missing or a fraction above 1.
struct Problem {
  ObjectRef object;
  std::string message;
};

// The driver creates this pod as a server-side dry run.
struct PodTrial {
  uint64_t id = 0;
  Symbol namespaceName;
  manifest::Value pod;
};

// The driver copies the end of this container's log to the job's FailureLog.
struct LogRequest {
  ObjectRef job;
  ObjectRef pod;
  Symbol node;
  std::optional<int> rank;
  // This names the container, and says how it failed.
  dialect::PodHealth health;
};

struct OwnerRequest {
  Symbol apiVersion;
  Symbol kind;
  Symbol namespaceName;
  Symbol name;
  Symbol uid;
};

}  // namespace muster::control
