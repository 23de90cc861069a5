#pragma once

#include "dialect/jobs/job_kind.h"
#include "dialect/kueue/config.h"

// What happens to a job or a pod as it is created. Any thread may call these.
namespace muster::dialect::kueue {

// As a Configuration's integrations name it: "batch/job".
std::string frameworkOf(const JobKind& kind);
// The owner's own controller makes its Workloads.
bool isExternalFramework(const manifest::Value& ownerReference, const Config& config);
// The Workload has owners, and all are of kinds that muster queues.
bool ownedByQueuedKind(const manifest::Value& workload, const Config& config);
// Only Kueue's own controller starts and stops the kind of job that owns the Workload, such as an AppWrapper.
bool needsKueue(const manifest::Value& workload, const Config& config);
std::string whyKueueIsNeeded(const manifest::Value& workload);
// The job is suspended, has yet to start, or was started by an admission.
bool mayAwaitAdmission(const JobKind& kind, const manifest::Value& job);
// The pod is new and names a queue, but the webhook has not seen it.
bool missedItsGate(const manifest::Value& pod);
// The kinds that answer for their own children, which therefore never queue.
std::vector<std::string> queueingOwnerKinds(const Config& config);

// If the object belongs in a queue, suspends or gates it, names the default queue where it names none, and with
// `claimPods` gives its pods to muster unless they name a scheduler. Otherwise returns false. The caller sees to
// `managedNamespaces`. Throws InputError.
bool enqueue(manifest::Value& object, const Config& config, bool namespaceHasDefaultQueue, bool claimPods = true);

// Gives the pod to muster, unless it names a scheduler.
void claimForMuster(manifest::Value& podSpec);
// For a new JobSet: does that to its pods, if its owner is queued and could not do so itself.
void claimForOwner(manifest::Value& jobSet);
// For an update that repeats the manifest: puts back the schedulerName that `enqueue` gave.
void keepScheduler(manifest::Value& job, const manifest::Value& before);
// For an update of a service or of an elastic job: keeps its new pods from running without quota. Throws InputError.
void keepQueued(manifest::Value& object, const manifest::Value& before, const Config& config, bool claimPods = true);

}  // namespace muster::dialect::kueue
