#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "dialect/jobs/job_kind.h"
#include "dialect/kueue/config.h"
#include "dialect/kueue/queued_job.h"
#include "manifest/value.h"

// Deployments, StatefulSets and LeaderWorkerSets in a queue. Their pod templates are marked, so each pod is born behind
// a gate. A Deployment's pods are then plain pods. Those of the others join a Workload that their service owns. These
// throw InputError.
namespace muster::dialect::kueue {

// A LeaderWorkerSet answers for the StatefulSets that it makes.
bool isPartOfService(const manifest::Value& statefulSet);
// With `claimPods`, the pods go to muster unless they name a scheduler.
void markTemplates(const JobKind& kind, manifest::Value& service, bool claimPods);
// For an update. A template that differs from the old one only in the marks stays as it was, so no rollout begins.
void markChangedTemplates(const JobKind& kind, manifest::Value& service, const manifest::Value& before, bool claimPods);
bool isMarked(const JobKind& kind, const manifest::Value& service);
// The pod is of a marked template, and has yet to be told its Workload.
bool awaitsItsService(const manifest::Value& pod);

// A StatefulSet has no groups, and so no number for one.
std::string serviceWorkloadName(const JobKind& kind, const manifest::Value& service, std::optional<int> group);
// Older releases of Kueue gave a StatefulSet's Workload this name.
std::string workloadNameWithoutUid(const JobKind& kind, const manifest::Value& service);
// A Workload takes its queue, its priority and its time limit from this, as from a job.
std::unique_ptr<QueuedJob> serviceAsJob(const JobKind& kind, const manifest::Value& service);
// A StatefulSet's has `count` pods. It lacks its queue and its priority.
manifest::Value serviceWorkload(const JobKind& kind, const manifest::Value& service, std::optional<int> group,
                                int count, const Config& config);
// Both Workloads pay for pods of the same cost. Only a LeaderWorkerSet's must also have as many.
bool paysForTheSame(const JobKind& kind, const manifest::Value& workload, const manifest::Value& other);
// This is false for a pod of another revision that has more accelerators than the Workload pays for.
bool covers(const manifest::Value& workload, const manifest::Value& pod);

// The pod, as a member of that Workload's group.
manifest::Value asMember(manifest::Value pod, const manifest::Value& workload);
// The pod, as one that queues alone beside that Workload.
manifest::Value asAddition(manifest::Value pod, const manifest::Value& service, std::string_view workload);

}  // namespace muster::dialect::kueue
