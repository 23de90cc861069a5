#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dialect/jobs/job_kind.h"
#include "manifest/value.h"

// These read a job of any kind, by its description. They throw InputError.
namespace muster::dialect {

struct JobPodSet {
  std::string name;
  // This leads from the top of the job to the pod template.
  std::string path;
  // This points into the job.
  const manifest::Value* podTemplate = nullptr;
  // It has this many pods, over all its replicas.
  int count = 1;
  int replicas = 1;
  // The spec states so many pods, before the operator's own bounds.
  int statedCount = 1;
  // Its operator keeps at least so many pods, if it has such a bound.
  std::optional<int> leastCount;
  // These pod sets have completed before it starts, directly or by way of others. They are indices, in order.
  std::vector<int> after;
};

struct JobEnd {
  bool succeeded = false;
  std::string reason;
  std::string message;
};

// The pods that a Job's status counts as succeeded, up to as many as it runs at once.
struct SucceededPods {
  // This one stands for all of them, and has no name.
  Pod example;
  int total = 0;
  int width = 0;
  // This is empty unless the Job is Indexed.
  std::vector<int> indexes;

  // These are the pods that are not among those given, which are the Job's succeeded pods that still exist.
  std::vector<Pod> missingFrom(const std::vector<const Pod*>& existing) const;
};

std::vector<JobPodSet> podSetsOf(const JobKind& kind, const manifest::Value& job);
// A Job with this spec runs so many pods at once.
int jobWidth(const manifest::Value& spec);
// The index label of the job's workers starts from this.
int firstWorkerIndex(const JobKind& kind, const manifest::Value& job);
bool isSuspended(const JobKind& kind, const manifest::Value& job);
bool runsElsewhere(const JobKind& kind, const manifest::Value& job);
bool canBeSuspended(const JobKind& kind, const manifest::Value& job);
std::string whyNotSuspendable(const JobKind& kind);
// This is kNever for a job without a deadline.
Duration timeLimitOf(const JobKind& kind, const manifest::Value& job);
// This is absent until the job has ended.
std::optional<JobEnd> endOf(const JobKind& kind, const manifest::Value& job);
// This is absent until the job's end is certain. Its pods may still run.
std::optional<JobEnd> certainEndOf(const JobKind& kind, const manifest::Value& job);
// This is absent for any other kind than Job, for a Job without such pods, and for one that has ended and is no part of
// another job.
std::optional<SucceededPods> succeededPodsOf(const OwnerReference& self, const manifest::Value& job);
// This holds if the pod's controller is a Job, whose status still counts the pod once it has succeeded and is deleted.
bool jobCountsSuccessOf(const Pod& pod);
// This is the pod's rank among its gang's members. In a JobSet, ranks run on from one Job to the next.
std::optional<int> rankInGang(const Pod& pod, const std::vector<const Pod*>& members);
// This reads a list such as "1,3-5" as pairs of the first and the last.
std::vector<std::pair<int, int>> decodeIndexRanges(const manifest::Value& list);

bool holds(const FieldTest& test, const manifest::Value& job);
// The result is null where anything on the way is absent.
const manifest::Value& valueAt(const manifest::Value& root, std::string_view path);
// This adds the members that are absent. List items must exist.
manifest::Value& editAt(manifest::Value& root, std::string_view path);

}  // namespace muster::dialect
