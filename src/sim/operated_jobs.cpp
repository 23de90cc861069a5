#include "sim/operated_jobs.h"

#include <algorithm>

#include "base/strings.h"
#include "dialect/jobs/job.h"
#include "dialect/kueue/workload_status.h"
#include "sim/workload_specs.h"

namespace muster::sim {
namespace {

using manifest::Value;

const dialect::JobKind& jobKindOf(const Value& object) {
  return dialect::kindOf({object["apiVersion"].text(), object["kind"].text()});
}

bool allRun(Workload* set) {
  if (set == nullptr) return false;
  const JobStatus status = set->status();
  return status.ready + status.succeeded >= set->plan().set.parallelism;
}

}  // namespace

void OperatedJobs::observe(StoredObject& object) {
  if (object.kind->role == control::Role::Owner && operates(object.key)) note(object.key, object.value(), &object);
}

void OperatedJobs::observeUnlisted(const Value& object) {
  if (const std::string key = unlistedKeyOf(object); operates(key)) note(key, object, nullptr);
}

void OperatedJobs::note(const std::string& key, const Value& object, StoredObject* stored) {
  Job& job = jobs_[key];
  job.specChanged |= job.object["spec"] != object["spec"];
  job.object = object;
  job.stored = stored;
  changed_.insert(key);
}

void OperatedJobs::podChanged(const SimPod& pod) {
  if (keyOfSet_.empty()) return;
  if (const auto key = keyOfSet_.find(pod.seat.workload); key != keyOfSet_.end()) changed_.insert(key->second);
}

Time OperatedJobs::nextWake() const {
  if (!changed_.empty()) return cluster_.now();
  return deadlines_.empty() ? kNever : deadlines_.begin()->first;
}

void OperatedJobs::settle() {
  while (!deadlines_.empty() && deadlines_.begin()->first <= cluster_.now())
    changed_.insert(deadlines_.extract(deadlines_.begin()).value().second);
  for (const std::string& key : std::exchange(changed_, {})) reconcile(key, jobs_.at(key));
}

void OperatedJobs::replan(Job& job) {
  dialect::OperatedJob plan = *dialect::operatedJobOf(job.object);
  const auto identity = [](const dialect::OperatedPods& it) { return std::pair(it.name, it.firstIndex); };
  std::map<std::pair<std::string, int>, Workload*> known;
  for (size_t index = 0; index < job.sets.size(); ++index) known[identity(job.plan.sets[index])] = job.sets[index];
  job.sets.clear();
  for (const dialect::OperatedPods& pods : plan.sets) job.sets.push_back(std::exchange(known[identity(pods)], nullptr));
  for (const auto& [name, set] : known) {
    if (set != nullptr) set->discard({"ScaledDown", set->plan().title + " was scaled down"}, false, false);
  }
  job.plan = std::move(plan);
  if (job.plan.podGroup.isNull()) return;
  const Value& group = job.plan.podGroup;
  if (job.podGroup == nullptr)
    job.podGroup = &store_.add(*control::findKind(group["apiVersion"].text(), "PodGroup"), group);
  job.podGroup->edit().at("spec") = group["spec"];
  store_.commit(*job.podGroup);
}

void OperatedJobs::reconcile(const std::string& key, Job& job) {
  if (job.ended) return;
  const dialect::JobKind& kind = jobKindOf(job.object);
  const std::string title = titleOf(job.object["kind"].text(), job.object["metadata"]["namespace"].text(),
                                    job.object["metadata"]["name"].text());
  if (job.stored != nullptr && (job.stored->gone || job.stored->deleting() || dialect::endOf(kind, job.object)))
    return end(job, {"Deleted", title + " has ended"}, false);
  if (hasSucceeded(job)) {
    show(job, kind.succeeded, true, {"Succeeded"});
    return end(job, {"WorkloadCompleted", title + " completed"}, false);
  }
  if (job.deadline <= cluster_.now()) {
    show(job, kind.failed, true, {"DeadlineExceeded"});
    return end(job, {"DeadlineExceeded", title + " failed: DeadlineExceeded"}, true);
  }

  const bool suspended = dialect::isSuspended(kind, job.object);
  const bool specChanged = std::exchange(job.specChanged, false);
  if (specChanged) replan(job);
  const Duration limit = suspended ? kNever : dialect::timeLimitOf(kind, job.object);
  if ((limit == kNever) != (job.deadline == kNever)) {
    deadlines_.erase({job.deadline, key});
    job.deadline = limit == kNever ? kNever : cluster_.now() + limit;
    if (limit != kNever) deadlines_.emplace(job.deadline, key);
  }
  const Cause why =
      job.stored != nullptr ? workloads_.whyStopped(*job.stored) : Cause{"Suspended", title + " is suspended"};
  const bool queued = job.stored != nullptr && store_.workloadOf(*job.stored) != nullptr;
  for (size_t index = 0; index < job.sets.size(); ++index) {
    const dialect::OperatedPods& pods = job.plan.sets[index];
    Workload*& set = job.sets[index];
    const bool started = set != nullptr && !set->plan().suspended;
    const bool due =
        !suspended && (started || std::ranges::all_of(pods.after, [&](size_t it) { return allRun(job.sets[it]); }));
    if (set != nullptr && !specChanged && due == started) continue;
    WorkloadPlan plan = decodeOperatedPods(job.object, pods);
    plan.suspended = !due;
    if (queued && set != nullptr && !started) set->noteAdmission();
    set = &workloads_.keep(std::move(plan), set, why);
    keyOfSet_[set] = key;
  }
  showProgress(job, suspended);
}

// Only a pod with a run-for ends. Where the pods that decide have none, the job lasts as long as those that do.
bool OperatedJobs::hasSucceeded(const Job& job) {
  if (jobKindOf(job.object).succeeded.value.empty() && job.plan.podGroup.isNull()) return false;
  bool any = false;
  bool all = true;
  for (size_t index = 0; index < job.sets.size(); ++index) {
    Workload& set = *job.sets[index];
    if (set.plan().set.pod.runFor == kNever || set.plan().set.parallelism == 0) continue;
    const bool done = set.status().succeeded >= set.plan().set.parallelism;
    if (job.plan.sets[index].decide) return done;
    any = true;
    all &= done;
  }
  return any && all;
}

void OperatedJobs::end(Job& job, const Cause& why, bool failed) {
  job.ended = true;
  if (!job.plan.cleansUp && why.reason == "WorkloadCompleted") return;
  for (Workload* set : job.sets) set->discard(why, failed, false);
}

void OperatedJobs::showProgress(Job& job, bool suspended) {
  const dialect::JobKind& kind = jobKindOf(job.object);
  if (job.stored == nullptr || !kind.canQueue()) return;
  bool ready = !suspended;
  for (size_t index = 0; index < job.sets.size(); ++index)
    ready &= !job.plan.sets[index].after.empty() || allRun(job.sets[index]);
  show(job, kind.ready, ready, {"Simulated"});
}

void OperatedJobs::show(Job& job, const dialect::FieldTest& test, bool holds, const Cause& why) {
  if (job.stored == nullptr || dialect::holds(test, job.stored->value()) == holds) return;
  if (test.field.empty()) {
    dialect::kueue::setCondition(job.stored->edit(), test.value, holds, {why.reason}, cluster_.now());
  } else {
    dialect::editAt(job.stored->edit(), test.field) = holds ? test.value : "suspended";
  }
  store_.commit(*job.stored);
}

}  // namespace muster::sim
