#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "dialect/core/priorities.h"
#include "dialect/kueue/catalog.h"
#include "dialect/kueue/queued_job.h"

// The states of a Workload, and how to tell from it, its job and its queue which one it is in.
namespace muster::dialect::kueue {

//               created             the engine grants quota              its checks are ready
//    Missing ------------> Pending -------------------------> Reserved ------------------------> Admitted
//                           ^   |                                |                                  |
//               it is lifted|   |an obstacle                     |  preempted, timed out, told to   |
//                           |   v                                v  retry, stopped or deactivated   |
//    Inactive <----------> Blocked <------------------------- Evicting <----------------------------+
//             spec.active            its pods have stopped
//
// A Workload with no checks goes from Pending to Admitted in one write, and one with no obstacle from Evicting to
// Pending. One that is Reserved is Blocked at once if its queue stops. Every state goes to Finished when the job ends,
// and to Missing when the Workload is deleted.
enum class WorkloadState {
  // The job has no Workload.
  Missing,
  // These three hold no quota, and only Pending asks for it.
  Inactive,
  Blocked,
  Pending,
  // These three hold quota, and only in Admitted may the job run.
  Reserved,
  Admitted,
  Evicting,
  Finished,
};

// The engine has granted quota, and the Workload's status has yet to show it.
struct UnwrittenGrant {
  // This is for status.admission.
  manifest::Value admission;
  // The grant was made for this generation of the Workload.
  int64_t generation = 0;
  // The job has run for so long under earlier slices.
  int64_t secondsRun = 0;
};

// The engine says this of a Workload that has lost nodes since it was admitted.
struct NodeLosses {
  // These have yet to be replaced.
  std::vector<std::string> unhealthy;
  // This is like status.admission, and says where its pods are now. It is null until that has changed.
  manifest::Value admission;
};

// One look at a Workload leaves these for the next. Losing them at a restart does no harm.
struct WorkloadNotes {
  // The job was seen to go.
  bool jobGone = false;
  // Changes to its WorkloadPriorityClass are dealt with up to this revision of the catalog.
  uint64_t priorityRevision = 0;
  // Its pod sets were last made from this generation of the job.
  int64_t copiedGeneration = -1;
};

// What is known of a Workload and its job beyond what the objects say.
struct WorkloadFacts {
  Symbol namespaceName;
  std::string name;
  // This is the age of the job, or of the Workload if that is older.
  Time created = 0;
  // These say why the Workload is malformed, and why the job may not have the Workload that it names.
  std::string malformed;
  std::string conflict;
  // The job names no queue, and gets the default.
  bool defaulted = false;
  // The server took the last writes, and they had no effect.
  bool writesIgnored = false;
  // It has no job that muster knows, and a pod has carried its name.
  bool namedByPod = false;
  // The job that controls it has another Workload.
  bool duplicate = false;
  // It is a slice that would replace the one with this name, which has the job until then.
  std::string grows;
  // It is a slice that no longer counts, and is to finish for this reason.
  std::optional<Cause> retirement;
  WorkloadNotes notes;

  // The engine has decided these two, and the status has yet to show them.
  std::optional<UnwrittenGrant> grant;
  std::optional<Cause> preemption;
  std::optional<NodeLosses> losses;
  // The annotation kEvictedByAnnotation should have this text. This is absent until the engine knows the Workload.
  std::optional<std::string> evictedBy;
  // The status lists fewer reclaimable pods than the engine counted on when it granted the quota.
  bool chargeGrew = false;
};

// Who admits the Workloads of a namespace. Nobody does in a cluster that lacks the kind.
enum class Custodian { Muster, Kueue, OutsideSelector, Nobody };

struct LifecycleInput {
  // Either of the objects may be null.
  const manifest::Value& workload;
  const QueuedJob* job = nullptr;
  const WorkloadFacts& facts;
  const Catalog& catalog;
  const Priorities& priorities;
  Time now = 0;
  // This says why the objects could not be read in full.
  std::string fault;
  Custodian custodian = Custodian::Muster;
  // Without this, the result has the state and no writes.
  bool mayWrite = true;
  // No timeout for readiness runs during a pause, and each starts again when muster can bind pods again.
  bool paused = false;
  Time resumedAt = 0;
};

// This is to be told once the write is done.
struct WorkloadEvent {
  Cause cause;
  bool warning = false;
  bool aboutJob = false;
};

// What one look at a Workload finds.
struct WorkloadAssessment {
  // This is the state before the writes.
  WorkloadState state = WorkloadState::Missing;
  // This says why it is not admitted, unless it only waits for the engine, or else how it finished.
  Cause obstacle;
  // The Workload holds quota that it is about to give back.
  bool stopping = false;

  std::vector<WorkloadEvent> events;
  // The write evicts the Workload for this reason.
  std::string eviction;
  // The engine's grant no longer applies, and is to be taken back.
  bool dropsGrant = false;
  // This is for the job's owner to mend.
  Cause problem;
  // Look again then, even if nothing changes.
  Time wakeAt = kNever;

  // If that time is still to come, this asks to be woken then.
  bool isDue(Time time, Time now) {
    if (time > now) wakeAt = std::min(wakeAt, time);
    return time <= now;
  }
};

// The result is the LocalQueue that the job names or is given, and is empty if there is none.
std::string_view queueOf(const QueuedJob& job, const WorkloadFacts& facts);

// An evicted pod group has let go of its pods. Its Workload outlives them, so that their replacements keep its backoff.
bool awaitsReplacements(const manifest::Value& workload);
// The job is being deleted, or has been.
bool jobLeaves(const LifecycleInput& input);
// The pod group has fewer pods than its Workload.
bool lacksPods(const LifecycleInput& input);
// The result is true if the job would run pods whose quota its Workload has given back. This throws InputError.
bool needsPodsBack(const LifecycleInput& input);

// This finds the state, and what keeps a Workload without quota from asking for any. It throws InputError.
void readState(const LifecycleInput& input, WorkloadAssessment& found);
// This gives the other states their obstacle, once the next status is known. It throws InputError.
void explainState(const manifest::Value& workload, WorkloadAssessment& found);

}  // namespace muster::dialect::kueue
