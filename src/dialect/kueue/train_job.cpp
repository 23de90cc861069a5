// A TrainJob. Kubeflow Trainer keeps a JobSet for it, suspended or not, which says what it runs. Admission reaches that
// JobSet only through the TrainJob's runtimePatches, since Trainer undoes any other change.

#include <algorithm>

#include "dialect/jobs/job.h"
#include "dialect/jobs/suspension.h"
#include "dialect/kueue/queued_job.h"
#include "dialect/kueue/runtime_patch.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

class TrainJob final : public QueuedJob {
 public:
  TrainJob(const JobKind& kind, Value object, Value jobSet) : QueuedJob({std::move(object)}), kind_(kind) {
    if (!jobSet.isNull()) child_ = suspendableJob(*findJobKind("jobset.x-k8s.io", "JobSet"), std::move(jobSet));
  }

  Value podSets() const override { return child_ ? child_->podSets() : Value::array(); }
  bool matches(const Value& workload) const override { return !child_ || child_->matches(workload); }
  std::string_view priorityClass() const override { return child_ ? child_->priorityClass() : ""; }

  void complete(model::Workload& workload) const override {
    if (child_) child_->complete(workload);
    if (valueAt(job(), kind_.deadline).integer() > 0)
      workload.timeLimit = std::min(workload.timeLimit, timeLimitOf(kind_, job()));
  }

  std::string missingPods() const override {
    if (child_) return {};
    return fmt::format("Kubeflow Trainer has yet to make its JobSet from the runtime {}",
                       job()["spec"]["runtimeRef"]["name"].text());
  }

  bool deleted() const override { return !job()["metadata"]["deletionTimestamp"].isNull(); }
  bool started() const override { return !isSuspended(kind_, job()); }
  bool traceable() const override { return !started() || !child_ || child_->traceable(); }
  bool hasActivePods() const override {
    return child_ && (child_->hasActivePods() || (!started() && child_->started()));
  }
  bool podsReady(const Value& workload) const override { return child_ && child_->podsReady(workload); }
  Value reclaimablePods(const Value& workload) const override {
    return child_ ? child_->reclaimablePods(workload) : workload["status"]["reclaimablePods"];
  }

  std::optional<Cause> outcome(const Value& workload) const override {
    if (const std::optional<JobEnd> end = endOf(kind_, job()))
      return Cause{end->succeeded ? "Succeeded" : "Failed", end->message};
    return child_ ? child_->outcome(workload) : std::nullopt;
  }

  // Trainer takes a change to the patches only while the job is suspended.
  std::vector<JobEdit> start(const Value& /*workload*/, const std::vector<PodAdditions>& additions) const override {
    if (started()) return {};
    Value after = job();
    patchReplicatedJobs(after, additions);
    if (after != job()) return {{.after = std::move(after), .decisive = false}};
    resume(kind_, after);
    return {{.after = std::move(after)}};
  }

  std::vector<JobEdit> stop(const Value& /*workload*/) const override {
    Value after = job();
    if (started()) {
      suspend(kind_, after);
    } else if (!hasActivePods()) {
      patchReplicatedJobs(after, {});
    }
    if (after == job()) return {};
    return {{.after = std::move(after), .decisive = started()}};
  }

 private:
  const Value& job() const { return objects()[0]; }

  const JobKind& kind_;
  std::unique_ptr<QueuedJob> child_;
};

}  // namespace

std::unique_ptr<QueuedJob> trainJob(const JobKind& kind, Value object, Value jobSet) {
  return std::make_unique<TrainJob>(kind, std::move(object), std::move(jobSet));
}

}  // namespace muster::dialect::kueue
