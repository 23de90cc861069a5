#pragma once

#include "dialect/jobs/job_kind.h"
#include "dialect/kueue/config.h"

// What happens to a job or a pod as it is created. Any thread may call these.
namespace muster::dialect::kueue {

// As a Configuration's integrations name it: "batch/job".
std::string frameworkOf(const JobKind& kind);
// The kinds that answer for their own children, which therefore never queue.
std::vector<std::string> queueingOwnerKinds(const Config& config);

// If the object belongs in a queue, suspends or gates it, names the default queue where it names none, and with
// `claimPods` gives its pods to muster unless they name a scheduler. Otherwise returns false. The caller sees to
// `managedNamespaces`. Throws InputError.
bool enqueue(manifest::Value& object, const Config& config, bool namespaceHasDefaultQueue, bool claimPods = true);

// For an update that repeats the manifest: puts back the schedulerName that `enqueue` gave.
void keepScheduler(manifest::Value& job, const manifest::Value& before);

}  // namespace muster::dialect::kueue
