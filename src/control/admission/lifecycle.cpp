#include "control/admission/lifecycle.h"

#include <fmt/core.h>

#include "base/error.h"
#include "dialect/jobs/suspension.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/next_status.h"
#include "dialect/kueue/ownership.h"
#include "dialect/kueue/slice.h"
#include "dialect/kueue/workload_history.h"
#include "dialect/kueue/workload_spec.h"

namespace muster::control::admission {
namespace {

using kueue::Cause;
using manifest::Value;

// One look at a Workload and its job. Each method that returns a bool says whether it has settled this look's writes.
class WorkloadPass {
 public:
  explicit WorkloadPass(const LifecycleInput& input)
      : in_(input), workload_(input.workload), job_(input.job), facts_(input.facts), config_(input.catalog.config()) {
    moves_.notes = facts_.notes;
    if (!input.fault.empty()) moves_.obstacle = {"Misconfigured", input.fault};
  }

  WorkloadMoves run() && {
    attempt(&WorkloadPass::readState);
    if (in_.mayWrite) attempt(&WorkloadPass::advance);
    attempt(&WorkloadPass::explainState);
    return std::move(moves_);
  }

 private:
  using Verb = WorkloadMoves::Verb;

  void attempt(void (WorkloadPass::*part)());
  bool hasJobUid() const { return !workload_["metadata"]["labels"][kueue::kJobUidLabel].isNull(); }
  void readState() { kueue::readState(in_, moves_); }
  void explainState() { kueue::explainState(workload_, moves_); }

  void advance();
  void submitJob();
  void tidyFinished();
  bool tidyOrphan();
  bool followJob();
  bool syncHistory();
  bool syncSpec();
  bool syncStatus();
  bool retireJob();
  bool driveJob();

  bool expire(Time at);
  bool discardWorkload(std::string_view why);
  bool dropFinalizer();
  bool finish(const Cause& cause);
  bool write(Verb verb, Value after = {});
  bool stopJob(std::string why) { return editJob(job_->stop(workload_), {"Stopped", std::move(why)}); }
  bool editJob(std::vector<kueue::JobEdit> edits, const Cause& event = {});
  void tellJob(const Cause& cause) { moves_.events.push_back({.cause = cause, .aboutJob = true}); }
  std::string fullName() const { return fmt::format("{}/{}", facts_.namespaceName.view(), facts_.name); }

  const LifecycleInput& in_;
  const Value& workload_;
  const kueue::QueuedJob* job_;
  const WorkloadFacts& facts_;
  const kueue::Config& config_;
  WorkloadMoves moves_;
};

void WorkloadPass::attempt(void (WorkloadPass::*part)()) {
  try {
    (this->*part)();
  } catch (const InputError& error) {
    const bool lacksClass = dynamic_cast<const kueue::MissingWorkloadPriorityClass*>(&error) != nullptr;
    moves_.obstacle = {"Misconfigured", error.what()};
    moves_.problem = {lacksClass ? "WorkloadPriorityClassNotFound" : "Invalid", error.what()};
    if (moves_.state == WorkloadState::Pending) moves_.state = WorkloadState::Blocked;
  }
}

void WorkloadPass::advance() {
  if (moves_.state == WorkloadState::Missing) return submitJob();
  if (moves_.state == WorkloadState::Finished) return tidyFinished();
  if (facts_.retirement) return void(finish(*facts_.retirement));
  if (job_ != nullptr && editJob(job_->release(workload_, job_->deleted()))) return;
  const bool hasJob = job_ != nullptr && !job_->deleted();
  if (hasJob ? followJob() : tidyOrphan()) return;
  if (syncHistory() || syncSpec() || syncStatus()) return;
  if (hasJob) driveJob();
}

void WorkloadPass::submitJob() {
  if (job_ == nullptr || !facts_.malformed.empty()) return;
  if (job_->deleted() || job_->outcome(workload_)) {
    moves_.neverQueued = true;
    editJob(job_->release(workload_, /*all=*/true));
    return;
  }
  if (stopJob("Not admitted by cluster queue")) return;
  const std::string_view queue = kueue::queueOf(*job_, facts_);
  if (job_->label(kueue::kQueueLabel) != queue) {
    Value labelled = job_->objects()[0];
    labelled.at("metadata").at("labels").at(kueue::kQueueLabel) = queue;
    moves_.jobEdits.push_back({.after = std::move(labelled)});
    return;
  }
  if (!facts_.conflict.empty()) return;
  if (in_.catalog.isTerminating(facts_.namespaceName)) {
    moves_.obstacle = in_.catalog.obstacleIn(facts_.namespaceName, queue);
  } else if (kueue::hasPrebuiltWorkload(*job_)) {
    moves_.obstacle = {"Misconfigured", fmt::format("its prebuilt Workload {} doesn't exist", facts_.name)};
  } else if (job_->hasActivePods()) {
    moves_.obstacle = {"PendingEvaluation", "it gets a Workload once its pods have stopped"};
  } else if (std::string missing = job_->missingPods(); !missing.empty()) {
    moves_.obstacle = {"PendingEvaluation", std::move(missing)};
  } else {
    Value made = kueue::workloadFor(*job_, facts_.name, config_);
    if (!queue.empty()) made.at("spec").add("queueName", queue);
    kueue::setPriority(made.at("spec"), *job_, in_.catalog, in_.priorities);
    tellJob({"CreatedWorkload", "Created Workload: " + fullName()});
    write(Verb::Create, std::move(made));
  }
}

void WorkloadPass::tidyFinished() {
  // Its quota is free, so a job that it did not end with must not run.
  const bool abandoned = kueue::causeOf(workload_, kueue::kFinished).reason == "OutOfSync";
  if (job_ != nullptr && abandoned && !job_->outcome(workload_) && stopJob("Workload is out of sync")) return;
  if (job_ != nullptr && editJob(job_->release(workload_, /*all=*/true))) return;
  // The slice that took over from it is gone, so the job needs a new Workload.
  const bool replaced = kueue::causeOf(workload_, kueue::kFinished).reason == kueue::kSliceReplaced;
  const bool superseded = kueue::isSlice(workload_) && (replaced || abandoned);
  if (superseded && job_ != nullptr && !job_->outcome(workload_) && !kueue::hasPrebuiltWorkload(*job_) &&
      !kueue::isDeleted(workload_)) {
    return void(discardWorkload("Deleted not matching Workload"));
  }
  moves_.canWait = !kueue::isDeleted(workload_);
  if (dropFinalizer()) return;
  Duration keep = moves_.notes.jobGone && kueue::goesWithItsJob(workload_) ? 0 : config_.keepFinished;
  // A job that autoscales would leave thousands.
  if (superseded) keep = std::min(keep, kHour);
  expire(kueue::changedAt(workload_, kueue::kFinished) + keep);
}

// The job is going, is gone, or is another controller's.
bool WorkloadPass::tidyOrphan() {
  const bool ownerless = workload_["metadata"]["ownerReferences"].items().empty();
  if (kueue::isDeleted(workload_)) {
    const bool abandoned = kueue::needsKueue(workload_, config_) || kueue::isOfService(workload_);
    return (ownerless || abandoned || kueue::ownedByQueuedKind(workload_, config_)) && dropFinalizer();
  }
  if (job_ != nullptr || kueue::isOfService(workload_)) return false;
  if (facts_.duplicate && !kueue::holdsQuota(workload_)) return discardWorkload("Deleted not matching Workload");
  if (kueue::awaitsReplacements(workload_)) {
    constexpr Duration kReplacementsAwaitedFor = kHour;
    const Time since = std::max(kueue::changedAt(workload_, kueue::kEvicted), kueue::requeueTime(workload_));
    return moves_.isDue(since + kReplacementsAwaitedFor, in_.now) && (dropFinalizer() || expire(0));
  }
  // The garbage collector would do it too, a little later.
  if (moves_.notes.jobGone && kueue::goesWithItsJob(workload_)) return dropFinalizer() || expire(0);
  if ((ownerless || moves_.notes.jobGone) && hasJobUid()) {
    return finish({"OwnerNotFound", "The workload's owner no longer exists"});
  }
  // Its other owner may bring more pods.
  if (!ownerless) moves_.notes.jobGone = false;
  return false;
}

// This deals with a job that has ended, or that no longer goes with its Workload.
bool WorkloadPass::followJob() {
  if (const auto outcome = job_->outcome(workload_)) return finish(*outcome);
  if (kueue::isDeleted(workload_)) {
    if (!stopJob("Workload is deleted") && !job_->hasActivePods()) dropFinalizer();
    return true;
  }
  const bool prebuilt = kueue::hasPrebuiltWorkload(*job_);
  const bool holdsQuota = kueue::holdsQuota(workload_);
  const bool unlabelled = kueue::queueOf(*job_, facts_).empty() && !config_.manageJobsWithoutQueueName;
  if (unlabelled && !prebuilt && hasJobUid() && !holdsQuota) return discardWorkload("The job names no queue");

  // Its service keeps it in line with the pod templates.
  if (kueue::isOfService(workload_)) return false;
  const int64_t generation = job_->objects()[0]["metadata"]["generation"].integer(-2);
  if (moves_.notes.copiedGeneration == generation || job_->matches(workload_)) return false;
  if (!holdsQuota) moves_.obstacle = {"PendingEvaluation", "its job has changed"};
  if (stopJob("No matching Workload; restoring pod templates according to existent Workload")) return true;
  if (prebuilt) {
    return job_->hasActivePods() || finish({"OutOfSync", "The prebuilt workload is out of sync with its user job"});
  }
  if (holdsQuota || job_->isGroup()) return job_->hasActivePods() || discardWorkload("Deleted not matching Workload");
  // If the Workload is still unlike its job after this, only the server's schema has made it so.
  if (facts_.writesIgnored && generation >= 0) moves_.notes.copiedGeneration = generation;
  Value after = workload_;
  after.at("spec").at("podSets") = job_->podSets();
  tellJob({"UpdatedWorkload", "Updated not matching Workload for suspended job: " + facts_.name});
  return write(Verb::Patch, std::move(after));
}

// This comes before the status, so that no restart finds an eviction without its claimant.
bool WorkloadPass::syncHistory() {
  Value after = workload_;
  if (facts_.evictedBy) kueue::setAnnotation(after, kueue::kEvictedByAnnotation, *facts_.evictedBy);
  if (moves_.state == WorkloadState::Evicting) kueue::noteFailedFlavors(after);
  return after != workload_ && write(Verb::Patch, std::move(after));
}

bool WorkloadPass::syncSpec() {
  Value after = workload_;
  if (dialect::isTrue(workload_, kueue::kDeactivationTarget)) after.at("spec").at("active") = false;
  moves_.notes.priorityRevision = kueue::followPriorityClass(after, in_.catalog, moves_.notes.priorityRevision);
  if (job_ != nullptr) kueue::followJob(after, *job_, kueue::queueOf(*job_, facts_), in_.catalog, in_.priorities);
  if (after == workload_) return false;
  if (moves_.obstacle.reason.empty()) moves_.obstacle = {"PendingEvaluation", "its job has changed"};
  return write(Verb::Patch, std::move(after));
}

bool WorkloadPass::syncStatus() {
  Value next = kueue::withNextStatus(in_, moves_);
  const bool stillEmpty = workload_["status"].isNull() && next["status"].members().empty();
  if (stillEmpty || next["status"] == workload_["status"]) return retireJob();
  if (job_ != nullptr && config_.waitForPodsReady) {
    // A change of readiness alone gives way to the job's own writes, and to other Workloads'.
    Value readinessAlone = workload_;
    kueue::syncPodsReady(readinessAlone, dialect::isTrue(next, kueue::kPodsReady), in_.now);
    if (readinessAlone["status"] == next["status"]) {
      if (!job_->deleted() && driveJob()) return true;
      moves_.canWait = true;
    }
  }
  return write(Verb::PatchStatus, std::move(next));
}

// Retention deletes the job of a Workload that muster has deactivated, since the job would only get a new Workload.
bool WorkloadPass::retireJob() {
  if (moves_.state != WorkloadState::Inactive || job_ == nullptr || job_->deleted()) return false;
  if (!kueue::causeOf(workload_, kueue::kEvicted).reason.starts_with("DeactivatedDueTo")) return false;
  if (!moves_.isDue(kueue::changedAt(workload_, kueue::kEvicted) + config_.keepDeactivated, in_.now)) return false;
  for (size_t index = 0; index < job_->objects().size(); ++index) {
    moves_.jobEdits.push_back({.index = index, .way = kueue::JobEdit::Way::Delete});
  }
  return true;
}

bool WorkloadPass::driveJob() {
  if (moves_.state != WorkloadState::Admitted) {
    const bool evicted = dialect::isTrue(workload_, kueue::kEvicted);
    return stopJob(evicted ? kueue::causeOf(workload_, kueue::kEvicted).message : "Not admitted by cluster queue");
  }
  if (job_->started() && !job_->isGroup()) return false;
  // The job is being restarted under its admission, and its old pods have yet to go.
  if (dialect::isSuspendedForEviction(job_->objects()[0])) return false;
  bool lacksFlavor = false;
  const auto flavorSpec = [&](std::string_view name) -> const Value& {
    const kueue::ListedFlavor* flavor = kueue::findByName(in_.catalog.flavors, name);
    if (flavor != nullptr && flavor->problem.empty()) return flavor->object["spec"];
    lacksFlavor = true;
    refuse("ResourceFlavor {} is missing or invalid", name);
  };
  try {
    const std::string_view queue = workload_["status"]["admission"]["clusterQueue"].text();
    return editJob(job_->start(workload_, kueue::additionsOf(workload_, flavorSpec)),
                   {"Started", fmt::format("Admitted by clusterQueue {}", queue)});
  } catch (const InputError& error) {
    // A flavor may come back, and quota that running pods use is not to be freed.
    if (lacksFlavor || job_->started()) throw;
    moves_.problem = {"Invalid", error.what()};
    return finish({"FailedToStart", error.what()});
  }
}

bool WorkloadPass::expire(Time at) {
  return !kueue::isDeleted(workload_) && moves_.isDue(at, in_.now) && write(Verb::Delete);
}

bool WorkloadPass::discardWorkload(std::string_view why) {
  if (dropFinalizer()) return true;
  tellJob({"DeletedWorkload", fmt::format("{}: {}", why, fullName())});
  return write(Verb::Delete);
}

bool WorkloadPass::dropFinalizer() {
  if (!kueue::hasFinalizer(workload_, kueue::kInUseFinalizer)) return false;
  Value after = workload_;
  kueue::removeFinalizer(after, kueue::kInUseFinalizer);
  return write(Verb::Patch, std::move(after));
}

bool WorkloadPass::finish(const Cause& cause) {
  Value after = workload_;
  kueue::setCondition(after, kueue::kFinished, true, cause, in_.now);
  tellJob({"FinishedWorkload", fmt::format("Workload '{}' is declared finished", fullName())});
  return write(Verb::PatchStatus, std::move(after));
}

bool WorkloadPass::write(Verb verb, Value after) {
  moves_.verb = verb;
  moves_.after = std::move(after);
  return true;
}

bool WorkloadPass::editJob(std::vector<kueue::JobEdit> edits, const Cause& event) {
  if (edits.empty()) return false;
  moves_.jobEdits = std::move(edits);
  if (!event.reason.empty()) tellJob(event);
  return true;
}

}  // namespace

WorkloadMoves nextMoves(const LifecycleInput& input) { return WorkloadPass(input).run(); }

}  // namespace muster::control::admission
