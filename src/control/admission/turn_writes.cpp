// Chooses a turn's writes. The order matters: what frees quota is written only after what stops the pods.
#include <algorithm>

#include "base/error.h"
#include "control/admission/turn.h"
#include "control/priorities.h"
#include "dialect/group.h"
#include "dialect/kueue/names.h"

namespace muster::control::admission {

using kueue::Cause;
using manifest::Value;

bool Turn::write() {
  if (workload_.isNull()) return entry_.malformed.empty() && writeWithoutWorkload();
  if (dialect::isTrue(workload_, kueue::kFinished)) return tidyFinished();
  if (job_ && editJob(job_->release(job_->deleted()))) return true;
  if (!job_ || job_->deleted()) return tidyOrphan() || syncSpec() || syncStatus();
  return followJob() || syncSpec() || syncStatus() || driveJob();
}

bool Turn::writeWithoutWorkload() {
  if (!job_) return false;
  if (job_->deleted() || job_->outcome(workload_)) {
    entry_.queued = false;
    return editJob(job_->release(true));
  }
  if (editJob(job_->stop(workload_), {"Stopped", "Not admitted by cluster queue"})) return true;
  if (job_->label(kueue::kQueueLabel) != queueOfJob()) {
    Value labelled = job_->objects()[0];
    labelled.at("metadata").at("labels").at(kueue::kQueueLabel) = queueOfJob();
    return editJob({{.after = std::move(labelled)}});
  }
  if (!entry_.conflict.empty()) return false;
  if (isPrebuilt()) {
    entry_.hold = {"Misconfigured", fmt::format("its prebuilt Workload {} doesn't exist", entry_.name)};
    return false;
  }
  if (job_->hasActivePods()) {
    entry_.hold = {"PendingEvaluation", "it gets a Workload once its pods have stopped"};
    return false;
  }
  Value made;
  try {
    made = kueue::workloadFor(*job_, entry_.name, catalogue_.config());
  } catch (const InputError& error) {
    // The pods of a group come one by one.
    if (!job_->isGroup() || !std::string_view(error.what()).starts_with("its pod group has")) throw;
    entry_.hold = {"PendingEvaluation", error.what()};
    return false;
  }
  if (!queueOfJob().empty()) made.at("spec").add("queueName", queueOfJob());
  setPriority(made.at("spec"));
  batch_.priority = static_cast<int>(made["spec"]["priority"].integer());
  announce({"CreatedWorkload", fmt::format("Created Workload: {}/{}", entry_.namespaceName.view(), entry_.name)}, false,
           true);
  const ObjectRef ref{findKind(kueue::kApiVersion, "Workload"), entry_.namespaceName, entry_.name};
  batch_.items.push_back({Create{ref, std::move(made)}, std::move(events_)});
  return true;
}

void Turn::setPriority(Value& spec) const {
  const auto set = [&](std::string_view group, std::string_view kind, std::string_view name, int64_t value) {
    spec.at("priority") = value;
    spec.erase("priorityClassRef");
    if (!name.empty()) spec.add("priorityClassRef", Value::object({{"group", group}, {"kind", kind}, {"name", name}}));
  };
  const std::string_view named = job_->label(kueue::kPriorityClassLabel);
  const Listed* own = findByName(catalogue_.priorityClasses, named.empty() ? "default" : named);
  if (own != nullptr && own->problem.empty()) {
    return set(kueue::kApiGroup, "WorkloadPriorityClass", own->ref.name, own->object["value"].integer());
  }
  if (!named.empty()) refuse("WorkloadPriorityClass \"{}\" not found", named);
  const Priorities& priorities = desk_.context.priorities;
  const std::string_view name = job_->priorityClass();
  const dialect::PriorityClass* ofPods = name.empty() ? priorities.globalDefault() : priorities.find(name);
  if (ofPods == nullptr && !name.empty()) refuse("PriorityClass \"{}\" not found", name);
  set("scheduling.k8s.io", "PriorityClass", name, ofPods != nullptr ? ofPods->value : 0);
}

bool Turn::tidyFinished() {
  // Its quota is free, so a job that it did not end with must not run.
  const bool abandoned = kueue::causeOf(workload_, kueue::kFinished).reason == "OutOfSync";
  if (job_ && abandoned && !job_->outcome(workload_) &&
      editJob(job_->stop(workload_), {"Stopped", "Workload is out of sync"}))
    return true;
  if (job_ && editJob(job_->release(true))) return true;
  batch_.chore = !isDeleted(workload_);
  if (dropFinalizer()) return true;
  const Duration keep = entry_.jobGone && kueue::goesWithItsJob(workload_) ? 0 : catalogue_.config().keepFinished;
  return expire(kueue::changedAt(workload_, kueue::kFinished) + keep);
}

bool Turn::expire(Time at) {
  if (isDeleted(workload_) || at >= kNever || !isDue(at)) return false;
  batch_.items.push_back({Delete{entry_.workload->ref()}});
  return true;
}

// Its job is going, is gone, or is another controller's.
bool Turn::tidyOrphan() {
  const bool ownerless = workload_["metadata"]["ownerReferences"].items().empty();
  if (isDeleted(workload_)) return (ownerless || ownedByKnownKind()) && dropFinalizer();
  if (job_) return false;
  // The garbage collector would do it too, a little later.
  if (entry_.jobGone && kueue::goesWithItsJob(workload_)) return dropFinalizer() || expire(0);
  if ((ownerless || entry_.jobGone) && !workload_["metadata"]["labels"][kueue::kJobUidLabel].isNull()) {
    return finish({"OwnerNotFound", "The workload's owner no longer exists"});
  }
  // Its other owner may bring more pods.
  if (!ownerless) entry_.jobGone = false;
  return false;
}

bool Turn::followJob() {
  if (const auto outcome = job_->outcome(workload_)) return finish(*outcome);
  if (isDeleted(workload_)) {
    if (!editJob(job_->stop(workload_), {"Stopped", "Workload is deleted"}) && !job_->hasActivePods()) dropFinalizer();
    return true;
  }
  const bool prebuilt = isPrebuilt();
  const bool holdsQuota = kueue::holdsQuota(workload_);
  const bool madeForIt = !prebuilt && !workload_["metadata"]["labels"][kueue::kJobUidLabel].isNull();
  if (queueOfJob().empty() && madeForIt && !holdsQuota && !catalogue_.config().manageJobsWithoutQueueName) {
    return discardWorkload("The job names no queue");
  }
  const int64_t generation = job_->objects()[0]["metadata"]["generation"].integer(-2);
  if (entry_.copiedGeneration == generation || job_->matches(workload_)) return false;
  if (!holdsQuota) entry_.hold = {"PendingEvaluation", "its job has changed"};
  if (editJob(job_->stop(workload_),
              {"Stopped", "No matching Workload; restoring pod templates according to existent Workload"})) {
    return true;
  }
  if (prebuilt)
    return job_->hasActivePods() || finish({"OutOfSync", "The prebuilt workload is out of sync with its user job"});
  if (holdsQuota || job_->isGroup()) return job_->hasActivePods() || discardWorkload("Deleted not matching Workload");
  // Still unlike its job after this, it differs only as the server's schema has made it.
  if (entry_.failures > 0 && entry_.lastProblem.empty() && generation >= 0) entry_.copiedGeneration = generation;
  Value after = workload_;
  after.at("spec").at("podSets") = job_->podSets();
  announce({"UpdatedWorkload", fmt::format("Updated not matching Workload for suspended job: {}", entry_.name)}, false,
           true);
  return patchWorkload(after, false);
}

bool Turn::discardWorkload(const std::string& why) {
  if (dropFinalizer()) return true;
  announce({"DeletedWorkload", fmt::format("{}: {}/{}", why, entry_.namespaceName.view(), entry_.name)}, false, true);
  batch_.items.push_back({Delete{entry_.workload->ref()}, std::move(events_)});
  return true;
}

bool Turn::dropFinalizer() {
  if (!kueue::hasFinalizer(workload_, kueue::kInUseFinalizer)) return false;
  Value after = workload_;
  kueue::removeFinalizer(after, kueue::kInUseFinalizer);
  return patchWorkload(after, false);
}

bool Turn::finish(const Cause& cause) {
  Value after = workload_;
  kueue::setCondition(after, kueue::kFinished, true, cause, now_);
  announce({"FinishedWorkload",
            fmt::format("Workload '{}/{}' is declared finished", entry_.namespaceName.view(), entry_.name)},
           false, true);
  return patchWorkload(after, true);
}

void Turn::syncPriority(Value& spec) {
  const bool ownClass = spec["priorityClassRef"]["kind"].text() == "WorkloadPriorityClass";
  const std::string current(ownClass ? spec["priorityClassRef"]["name"].text() : "");
  // Only a change to the class is passed on, since an administrator may set a Workload's priority by hand.
  const Listed* listed = findByName(catalogue_.priorityClasses, current);
  if (listed != nullptr && listed->problem.empty() && listed->revision > entry_.priorityRevision) {
    if (spec["priority"] == listed->object["value"]) entry_.priorityRevision = listed->revision;
    spec.at("priority") = listed->object["value"].integer();
  }
  if (!job_ || isPrebuilt()) return;
  const std::string_view named = job_->label(kueue::kPriorityClassLabel);
  if (named == current || (named.empty() && current == "default")) return;
  // While it holds quota, the server allows only a change from one WorkloadPriorityClass to another.
  if (!kueue::holdsQuota(workload_) || (ownClass && catalogue_.priorityClasses.contains(named))) setPriority(spec);
}

bool Turn::syncSpec() {
  Value after = workload_;
  if (dialect::isTrue(workload_, kueue::kDeactivationTarget)) after.at("spec").at("active") = false;
  syncPriority(after.at("spec"));
  if (job_ && !job_->deleted()) {
    kueue::claimFor(*job_, after);
    if (!kueue::holdsQuota(workload_) && !isPrebuilt()) {
      if (!queueOfJob().empty()) after.at("spec").at("queueName") = queueOfJob();
      dialect::setOrErase(after.at("spec"), "maximumExecutionTimeSeconds", kueue::maximumExecutionTimeOf(*job_));
      const std::string_view gates = job_->annotation(kueue::kGatedByAnnotation);
      if (gates != workload_["metadata"]["annotations"][kueue::kGatedByAnnotation].text()) {
        dialect::setOrErase(after.at("metadata").at("annotations"), kueue::kGatedByAnnotation,
                            gates.empty() ? Value() : gates);
      }
    }
  }
  if (after == workload_) return false;
  if (entry_.hold.reason.empty()) entry_.hold = {"PendingEvaluation", "its job has changed"};
  return patchWorkload(after, false);
}

bool Turn::syncStatus() {
  Value next = workload_;
  const bool follows = job_ && catalogue_.config().waitForPodsReady;
  const auto syncReadiness = [&] {
    if (follows && (kueue::holdsQuota(next) || kueue::holdsQuota(workload_)) &&
        !dialect::isTrue(next, kueue::kEvicted)) {
      kueue::syncPodsReady(next, job_->started() && job_->podsReady(), now_);
    }
  };
  if (!kueue::isActive(next)) {
    deactivate(next);
  } else if (!kueue::holdsQuota(next)) {
    requeue(next);
    reserve(next);
  }
  syncReadiness();
  if (kueue::holdsQuota(workload_)) {
    if (job_) dialect::setOrErase(next.at("status"), "reclaimablePods", job_->reclaimablePods(workload_));
    superviseReservation(next);
    releaseOnceStopped(next);
  }
  if (next["status"] == workload_["status"] || (workload_["status"].isNull() && next["status"].members().empty())) {
    const bool retired =
        kueue::causeOf(next, kueue::kEvicted).reason.starts_with("DeactivatedDueTo") && !kueue::isActive(next);
    const Time at = kueue::changedAt(next, kueue::kEvicted) + catalogue_.config().keepDeactivated;
    if (!retired || kueue::holdsQuota(next) || !job_ || job_->deleted() || at >= kNever || !isDue(at)) return false;
    // Its job goes, since that would only get a new Workload.
    for (const auto& [name, member] : entry_.members) batch_.items.push_back({Delete{member.ref()}});
    return true;
  }

  Value readinessAlone = workload_;
  if (follows) kueue::syncPodsReady(readinessAlone, dialect::isTrue(next, kueue::kPodsReady), now_);
  if (readinessAlone["status"] == next["status"]) {
    if (!job_->deleted() && driveJob()) return true;
    batch_.chore = true;
  }
  return patchWorkload(next, true);
}

bool Turn::driveJob() {
  if (!dialect::isTrue(workload_, kueue::kAdmitted) || dialect::isTrue(workload_, kueue::kEvicted)) {
    const bool evicted = dialect::isTrue(workload_, kueue::kEvicted);
    return editJob(job_->stop(workload_), {"Stopped", evicted ? kueue::causeOf(workload_, kueue::kEvicted).message
                                                              : "Not admitted by cluster queue"});
  }
  if (job_->started() && !job_->isGroup()) return false;
  std::string missing;
  const auto flavorSpec = [&](std::string_view name) -> const Value& {
    const ListedFlavor* flavor = findByName(catalogue_.flavors, name);
    if (flavor != nullptr && flavor->problem.empty()) return flavor->object["spec"];
    missing = name;
    refuse("ResourceFlavor {} is missing or invalid", name);
  };
  try {
    const std::string_view queue = workload_["status"]["admission"]["clusterQueue"].text();
    return editJob(job_->start(workload_, kueue::additionsOf(workload_, flavorSpec)),
                   {"Started", fmt::format("Admitted by clusterQueue {}", queue)});
  } catch (const InputError& error) {
    // A flavor may come back, and quota that running pods use is not to be freed.
    if (!missing.empty() || job_->started()) throw;
    complain(error.what());
    return finish({"FailedToStart", error.what()});
  }
}

bool Turn::patchWorkload(const Value& after, bool status) {
  batch_.items.push_back({Patch{entry_.workload->ref(), guardedPatch(workload_, after), status}, std::move(events_),
                          std::move(eviction_)});
  return true;
}

bool Turn::editJob(const std::vector<kueue::JobEdit>& edits, const Cause& event) {
  for (const kueue::JobEdit& edit : edits) {
    const Value& before = job_->objects()[edit.index];
    const ObjectRef& ref = entry_.members.at(std::string(before["metadata"]["name"].text())).ref();
    Batch::Item& item = batch_.items.emplace_back(Delete{ref});
    if (edit.way != kueue::JobEdit::Way::Delete) {
      item.action = Patch{ref, guardedPatch(before, edit.after), edit.way == kueue::JobEdit::Way::PatchStatus};
    }
    if (edit.decisive && !event.reason.empty()) item.events.push_back({ref, false, event.reason, event.message});
  }
  return !edits.empty();
}

void Turn::announce(const Cause& cause, bool warning, bool onJob) {
  if (!desk_.context.outbox.keepsReports() || (onJob && entry_.members.empty())) return;
  events_.push_back(
      {onJob ? entry_.members.begin()->second.ref() : entry_.workload->ref(), warning, cause.reason, cause.message});
}

}  // namespace muster::control::admission
