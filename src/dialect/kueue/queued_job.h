#pragma once

#include <memory>
#include <optional>

#include "dialect/jobs/job.h"
#include "dialect/kueue/config.h"
#include "dialect/kueue/pod_additions.h"
#include "dialect/kueue/workload_status.h"
#include "model/admission.h"

namespace muster::dialect::kueue {

// What one of a job's objects is to become.
struct JobEdit {
  // With AddCondition, `after` is only the condition.
  enum class Way { Patch, PatchStatus, AddCondition, Delete };

  size_t index = 0;
  Way way = Way::Patch;
  manifest::Value after;
  // This is the write that starts or stops it.
  bool decisive = true;
};

// What a Workload stands for: a job that can be suspended, a plain pod or a group of them. Methods throw InputError.
class QueuedJob {
 public:
  explicit QueuedJob(std::vector<manifest::Value> objects) : objects_(std::move(objects)) {}
  virtual ~QueuedJob() = default;

  const std::vector<manifest::Value>& objects() const { return objects_; }
  std::string_view label(std::string_view key) const { return objects_[0]["metadata"]["labels"][key].text(); }
  std::string_view annotation(std::string_view key) const { return objects_[0]["metadata"]["annotations"][key].text(); }

  // For spec.podSets.
  virtual manifest::Value podSets() const = 0;
  // Whether it would run the pods that the Workload holds quota for, or asks for.
  virtual bool matches(const manifest::Value& workload) const = 0;
  // The name of its pods' PriorityClass, or empty.
  virtual std::string_view priorityClass() const = 0;
  // Adds what only the job knows.
  virtual void complete(model::Workload& workload) const = 0;
  // Its pods run in so many turns, one after another, each with the time limit of a pod.
  virtual int64_t turns() const { return 1; }
  virtual bool isGroup() const { return false; }
  // It changes its size while it runs under that Workload. A gate holds the pods that have no quota yet.
  virtual bool resizes(const manifest::Value& /*workload*/) const { return false; }
  // For one that resizes: so many pods of that pod set it would run now.
  virtual int wantedPods(std::string_view /*podSet*/) const { return 0; }
  // The pods of a group come one by one. This says how many there are, and is empty once all have come.
  virtual std::string missingPods() const { return {}; }

  // Some pods of a group have failed or gone, and have yet to be replaced.
  virtual bool lacksPods(const manifest::Value& /*workload*/) const { return false; }
  virtual bool deleted() const = 0;
  // It has been let run.
  virtual bool started() const = 0;
  // Its pods name their Workload, or will when it starts.
  virtual bool traceable() const = 0;
  virtual bool hasActivePods() const = 0;
  // Only the pods that should be ready now count.
  virtual bool podsReady(const manifest::Value& workload) const = 0;
  // Succeeded or Failed, once it has ended.
  virtual std::optional<Cause> outcome(const manifest::Value& workload) const = 0;
  // For status.reclaimablePods; null if there are none.
  virtual manifest::Value reclaimablePods(const manifest::Value& workload) const = 0;

  // The next writes towards that state; none once it is reached. The Workload is null if there is none.
  virtual std::vector<JobEdit> start(const manifest::Value& workload,
                                     const std::vector<PodAdditions>& additions) const = 0;
  virtual std::vector<JobEdit> stop(const manifest::Value& workload) const = 0;
  // Removes the finalizer from all its pods, or from those that are deleted or replaced without having succeeded.
  virtual std::vector<JobEdit> release(const manifest::Value& /*workload*/, bool /*all*/) const { return {}; }

 private:
  std::vector<manifest::Value> objects_;
};

// The children are the jobs of its `childKind` that it owns.
std::unique_ptr<QueuedJob> suspendableJob(const JobKind& kind, manifest::Value object,
                                          std::vector<manifest::Value> children = {});
// suspendableJob() gives this for a kind that runs as a JobSet, which is null until the operator has made it.
std::unique_ptr<QueuedJob> trainJob(const JobKind& kind, manifest::Value object, manifest::Value jobSet);
// One pod, or the pods of one group.
std::unique_ptr<QueuedJob> podJob(std::vector<manifest::Value> pods);

// The name of the Workload that this job or pod has or will have.
std::string workloadNameFor(std::string_view apiGroup, std::string_view kind, const manifest::Value& object);
// Without its queue and priority. The job's objects need apiVersion and kind.
manifest::Value workloadFor(const QueuedJob& job, std::string_view name, const Config& config);
// Makes the job's objects its owners, if they are not.
void claimFor(const QueuedJob& job, manifest::Value& workload);
// From the job's label; null without one.
manifest::Value maximumExecutionTimeOf(const QueuedJob& job);
// Names an annotation of a job or a Workload that asks for what muster does not implement, or is empty.
std::string unsupportedAnnotation(const manifest::Value& object);

}  // namespace muster::dialect::kueue
