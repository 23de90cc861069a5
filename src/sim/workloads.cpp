#include "sim/workloads.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/core/fields.h"
#include "dialect/core/job_annotations.h"
#include "dialect/jobs/job.h"
#include "dialect/jobset/job_set.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/ownership.h"
#include "sim/job_state.h"
#include "sim/workload_specs.h"

namespace muster::sim {
namespace {

std::string_view failureMessage(std::string_view reason) {
  if (reason == "BackoffLimitExceeded") return "Job has reached the specified backoff limit";
  if (reason == "DeadlineExceeded") return "Job was active longer than specified deadline";
  if (reason == "MaxFailedIndexesExceeded") return "Job has exceeded the specified maximal number of failed indexes";
  return reason == "FailedIndexes" ? "Job has failed indexes" : "a pod was disrupted, matching a FailJob rule";
}

void writeJobStatus(const JobStatus& status, const std::optional<JobStatus>& before, Time now, manifest::Value& out) {
  using manifest::Value;
  out.at("active") = status.active;
  out.at("ready") = status.ready;
  out.at("terminating") = status.terminating;
  out.at("succeeded") = status.succeeded;
  out.at("failed") = status.failed;
  if (!status.failedIndexes.empty()) out.at("failedIndexes") = status.failedIndexes;
  // Suspension leaves it, and whoever changes the template must clear it.
  if (status.started && (!before || before->started != status.started))
    out.at("startTime") = formatMicroTimestamp(*status.started);
  const auto set = [&](std::string_view type, bool holds, std::string_view reason, std::string_view message) {
    const Value& known = dialect::findCondition(out["conditions"], type);
    if ((known["status"].text() == "True") == holds) return;
    Value conditions = Value::array();
    for (const Value& other : out["conditions"].items()) {
      if (&other != &known) conditions.push(other);
    }
    conditions.push(Value::object({{"type", type},
                                   {"status", holds ? "True" : "False"},
                                   {"reason", reason},
                                   {"message", message},
                                   {"lastTransitionTime", formatMicroTimestamp(now)}}));
    out.at("conditions") = std::move(conditions);
  };
  set("Suspended", status.suspended, status.suspended ? "JobSuspended" : "JobResumed",
      status.suspended ? "Job suspended" : "Job resumed");
  set("Complete", status.complete, "CompletionsReached", "Reached expected number of succeeded pods");
  set("Failed", !status.failure.empty(), status.failure, failureMessage(status.failure));
}

bool chainsJobs(const Scenario& scenario) {
  const auto objectWaits = [](const ObjectPlan& plan) {
    return !plan.object["metadata"]["annotations"][dialect::kAfterAnnotation].isNull();
  };
  const auto podWaits = [](const PodPlan& plan) {
    return !dialect::annotationOf(plan.pod, dialect::kAfterAnnotation).empty();
  };
  return std::ranges::any_of(scenario.objects, objectWaits) || std::ranges::any_of(scenario.pods, podWaits);
}

// Every kind of job keeps its pod specs in a different place.
void renameScheduler(manifest::Value& value, const std::vector<std::string>& names) {
  if (value.isArray()) {
    for (manifest::Value& item : value.editItems()) renameScheduler(item, names);
  } else if (value.isObject() && value["containers"].isArray()) {
    if (std::ranges::count(names, value["schedulerName"].text()) == 0) value.at("schedulerName") = names[0];
  } else if (value.isObject()) {
    for (const manifest::Member& member : value.members()) renameScheduler(value.at(member.key), names);
  }
}

}  // namespace

Workloads::Workloads(Scenario& scenario, std::vector<std::string> claimingSchedulers, Cluster& cluster, Store& store)
    : claimingSchedulers_(std::move(claimingSchedulers)),
      limitsPods_(scenario.limitsPods),
      showsEveryStatus_(scenario.showsEveryStatus || chainsJobs(scenario)),
      remarks_(scenario.remarks),
      cluster_(cluster),
      store_(store),
      jobSetKind_(control::findKind(dialect::jobset::kApiVersion, "JobSet")) {
  std::vector<WorkloadPlan*> plans;
  plans.reserve(scenario.workloads.size());
  for (WorkloadPlan& plan : scenario.workloads) plans.push_back(&plan);
  std::ranges::stable_sort(plans, {}, &WorkloadPlan::arrival);
  coming_.reserve(plans.size());
  for (WorkloadPlan* plan : plans) {
    claim(plan->set.pod);
    if (const auto earlier = byKey_.find(plan->key); earlier != byKey_.end()) {
      coming_.push_back({plan->arrival, earlier->second, std::make_unique<WorkloadPlan>(std::move(*plan))});
    } else {
      coming_.push_back({plan->arrival, &add(std::move(*plan))});
    }
  }
  scenario.workloads = std::vector<WorkloadPlan>();
  for (PodPlan& plan : scenario.pods) {
    claim(plan);
    const dialect::OwnerReference& owner = plan.pod.owner;
    if (!owner.uid.empty())
      store_.expectUid(objectKey(owner.kind.view(), plan.pod.namespaceName.view(), owner.name.view()),
                       owner.uid.view());
    const std::string key = keeperKey(plan.pod);
    if (const auto keeper = byPodOwner_.find(key); keeper != byPodOwner_.end()) {
      keeper->second->workload.expectPods();
    } else if (key.starts_with("Job/")) {
      orphans_.try_emplace(key);
    }
  }
}

Workloads::Entry& Workloads::add(WorkloadPlan plan) {
  const Workload* namesake = find(plan.key);
  Entry& entry = entries_.emplace_back(Entry{Workload(std::move(plan), cluster_, namesake), entries_.size()});
  byKey_[entry.workload.plan().key] = &entry;
  byWorkload_[&entry.workload] = &entry;
  for (const std::string& owner : entry.workload.plan().set.ownerKeys) byPodOwner_[owner] = &entry;
  return entry;
}

// What another scheduler runs already is not muster's to evict.
void Workloads::claim(PodPlan& plan) const {
  dialect::Pod& pod = plan.pod;
  if (claimingSchedulers_.empty() || !pod.node.empty()) return;
  if (std::ranges::count(claimingSchedulers_, pod.spec->schedulerName.view()) > 0) return;
  auto spec = std::make_shared<dialect::PodSpec>(*pod.spec);
  spec->schedulerName = claimingSchedulers_[0];
  pod.spec = std::move(spec);
}

void Workloads::claim(StoredObject& object) const {
  if (claimingSchedulers_.empty()) return;
  const dialect::JobKind* job = dialect::findJobKind(object.kind->group, object.kind->name);
  const bool waits = job != nullptr && job->canQueue()
                         ? dialect::valueAt(object.value(), job->suspend) == manifest::Value(true)
                         : object.kind->name == "Workload" && !dialect::isTrue(object.value(), "Admitted");
  if (waits) renameScheduler(object.edit().at("spec"), claimingSchedulers_);
}

std::string Workloads::keeperKey(const dialect::Pod& pod) const {
  const std::string_view kind = pod.owner.kind.view();
  if (kind.empty() || (kind == "Job" && !pod.owner.apiVersion.view().starts_with("batch/"))) return {};
  const std::string_view space = pod.namespaceName.view();
  const std::string_view name = pod.owner.name.view();
  if (kind == "JobSet") {
    return objectKey("Job", space,
                     fmt::format("{}-{}-{}", name, dialect::labelOf(pod, "jobset.sigs.k8s.io/replicatedjob-name"),
                                 dialect::labelOf(pod, "jobset.sigs.k8s.io/job-index")));
  }
  std::string key = objectKey(kind, space, name);
  // The input may hold a Deployment and its pods without the ReplicaSet between them.
  if (kind != "ReplicaSet" || byPodOwner_.contains(key)) return key;
  return objectKey("Deployment", space, name.substr(0, name.rfind('-')));
}

Workload* Workloads::find(std::string_view key) const {
  const auto found = byKey_.find(key);
  return found == byKey_.end() ? nullptr : &found->second->workload;
}

void Workloads::arrive(PodPlan plan) {
  const std::string key = keeperKey(plan.pod);
  const bool isNew = plan.pod.uid.empty() && plan.pod.node.empty() && !plan.pod.finished();
  if (const std::string why = isNew ? cluster_.admit(plan) : ""; !why.empty()) {
    return remarks_.push_back(fmt::format("warning: the API server refuses Pod {}/{}: {}",
                                          plan.pod.namespaceName.view(), plan.pod.name, why));
  }
  SimPod& pod = cluster_.create(std::move(plan));
  if (key.empty()) return;
  if (const auto keeper = byPodOwner_.find(key); keeper != byPodOwner_.end()) {
    keeper->second->workload.adopt(pod);
  } else if (const auto orphans = orphans_.find(key); orphans != orphans_.end()) {
    orphans->second.push_back(&pod);
  }
}

WorkloadPlan Workloads::decode(const StoredObject& object) const {
  WorkloadPlan plan = *decodeWorkload(object.value(), limitsPods_);
  claim(plan.set.pod);
  const StoredObject* parent = store_.ownerOf(object, *jobSetKind_);
  if (parent != nullptr && plan.set.pod.runFor == kNever)
    plan.set.pod.runFor = durationAnnotation(parent->value(), kRunForAnnotation).value_or(kNever);
  if (parent != nullptr) addRecovery(plan.set.pod, parent->value());
  return plan;
}

void Workloads::arrive(size_t number) {
  const std::unique_ptr<WorkloadPlan> change = std::move(coming_[number].change);
  Entry& entry = *byKey_.at(coming_[number].entry->workload.plan().key);
  const std::string_view key = entry.workload.plan().key;
  const control::Kind& kind = *entry.workload.plan().kind;
  const size_t nameStart = key.find('/', kind.name.size() + 1);
  StoredObject& object =
      *store_.find(kind, key.substr(kind.name.size() + 1, nameStart - kind.name.size() - 1), key.substr(nameStart + 1));
  entry.object = &object;
  object.pinned = true;
  // The webhook or a controller has changed it, or it takes its run-for from its JobSet, or its template counts.
  const bool differs =
      limitsPods_ || &object.value() != object.applied() || store_.ownerOf(object, *jobSetKind_) != nullptr;
  if (!change) {
    entry.workload.arrive(differs ? std::optional(decode(object)) : std::nullopt, whyStopped(object));
  } else {
    entry.workload.update(differs ? decode(object) : std::move(*change), whyStopped(object));
  }
  // Nothing reads such a one again unless it is evicted.
  const manifest::Value& metadata = object.value()["metadata"];
  if (!differs && !entry.workload.plan().suspended && metadata["ownerReferences"].isNull() && !object.deleting() &&
      metadata["labels"][dialect::kueue::kQueueLabel].isNull()) {
    object.pack();
  }
  wake(entry);
}

void Workloads::follow(StoredObject& object, bool isNew) {
  if (!isNew) {
    const auto known = byKey_.find(object.key);
    if (known == byKey_.end() || known->second->object != &object) return;
    Workload& workload = known->second->workload;
    const StoredObject* parent = store_.ownerOf(object, *jobSetKind_);
    if (workload.plan().suspended && store_.workloadOf(parent != nullptr ? *parent : object) != nullptr)
      workload.noteAdmission();
    workload.update(decode(object), whyStopped(object));
    return wake(*known->second);
  }
  Entry& entry = add(decode(object));
  entry.object = &object;
  object.pinned = true;
  if (const auto orphans = orphans_.find(object.key); orphans != orphans_.end()) {
    entry.workload.expectPods();
    for (SimPod* pod : orphans->second) entry.workload.adopt(*pod);
    orphans_.erase(orphans);
  }
  entry.workload.arrive(std::nullopt, {});
  wake(entry);
}

Workload& Workloads::keep(WorkloadPlan plan, Workload* known, const Cause& why) {
  claim(plan.set.pod);
  Entry& entry = known != nullptr ? *byWorkload_.at(known) : add(plan);
  known != nullptr ? known->update(std::move(plan), why) : entry.workload.arrive(std::nullopt, why);
  wake(entry);
  return entry.workload;
}

std::vector<const Workload*> Workloads::refused() const {
  std::vector<const Workload*> workloads;
  for (const size_t number : refused_) {
    if (!entries_[number].workload.refusal().empty()) workloads.push_back(&entries_[number].workload);
  }
  return workloads;
}

void Workloads::observe(StoredObject& object) {
  if (object.kind->group != "batch" || !object.deleting()) return;
  const auto found = byKey_.find(object.key);
  if (found != byKey_.end() && found->second->object == &object) discard(*found->second);
}

void Workloads::discard(Entry& entry) {
  if (std::exchange(entry.discarded, true)) return;
  wake(entry);
  const StoredObject* parent = store_.ownerOf(*entry.object, *jobSetKind_);
  if (parent == nullptr || parent->deleting())
    return entry.workload.discard({"Deleted", entry.workload.plan().title + " was deleted"}, false, false);
  const std::string title = parent->title();
  const std::string_view state = parent->value()["status"]["terminalState"].text();
  if (state == "Completed") return entry.workload.discard({"WorkloadCompleted", title + " completed"}, false, false);
  const std::string& reason = failures_.try_emplace(parent->key, "JobFailed").first->second;
  const bool failed = state == "Failed";
  entry.workload.discard({reason, fmt::format("{} {}: {}", title, failed ? "failed" : "restarted", reason)}, failed,
                         !failed);
}

Cause Workloads::whyStopped(const StoredObject& object) const {
  const StoredObject* parent = store_.ownerOf(object, *jobSetKind_);
  const StoredObject& top = parent != nullptr ? *parent : object;
  if (!top.value()["metadata"]["annotations"][control::kSuspendedAnnotation].isNull()) {
    if (const auto noted = suspensions_.find(top.key); noted != suspensions_.end()) return noted->second;
  }
  const StoredObject* queued = store_.workloadOf(top);
  // A service owns the Workloads of its pods.
  if (queued == nullptr && top.kind->role == control::Role::Pod)
    queued = store_.find(workloadKind(), top.namespaceName.view(), dialect::kueue::groupNameOf(top.value()));
  if (queued != nullptr) {
    const manifest::Value& evicted = dialect::conditionOf(queued->value(), "Evicted");
    if (evicted["status"].text() == "True")
      return {std::string(evicted["reason"].text()), std::string(evicted["message"].text())};
  }
  if (top.kind->role == control::Role::Pod) return {"Deleted", top.title() + " was deleted"};
  return {"Suspended", top.title() + " is suspended"};
}

void Workloads::evict(SimPod& pod, const Cause& why, bool counted) {
  if (!pod.live() || pod.pod.terminating()) return;
  cluster_.evict(pod, why);
  if (pod.seat.workload == nullptr) return;
  pod.seat.workload->podEvicted(pod, counted);
  wake(*byWorkload_.at(pod.seat.workload));
}

void Workloads::abandon(SimPod& pod, const Cause& why, bool counted) {
  evict(pod, why, counted);
  pod.seat.failureOwed &= counted;
  cluster_.abandon(pod, why);
}

void Workloads::wake(Entry& entry) {
  wakes_.erase({entry.wakeAt, entry.number});
  entry.wakeAt = cluster_.now();
  wakes_.emplace(entry.wakeAt, entry.number);
}

void Workloads::showStatus(Entry& entry) {
  StoredObject* object = entry.object;
  if (object == nullptr || object->gone || object->kind->group != "batch") return;
  if (!showsEveryStatus_ && object->packed() && store_.workloadOf(*object) == nullptr) return;
  const StoredObject* parent = store_.ownerOf(*object, *jobSetKind_);
  // A status costs more than all the rest of a Job, so one that nobody reads has none.
  if (!showsEveryStatus_ && parent == nullptr && !object->deleting() && store_.workloadOf(*object) == nullptr &&
      object->value()["metadata"]["labels"][dialect::kueue::kQueueLabel].isNull()) {
    return;
  }
  const JobStatus status = entry.workload.status();
  if (object->deleting() && status.active + status.terminating == 0) return store_.unpin(*object);
  if (entry.shown == status || entry.workload.plan().finished) return;
  if (parent != nullptr && !status.failure.empty() && !object->deleting()) failures_[parent->key] = status.failure;
  writeJobStatus(status, entry.shown, cluster_.now(), object->edit().at("status"));
  entry.shown = status;
  store_.commit(*object);
}

void Workloads::settle() {
  while (true) {
    // Pods with no grace period are gone at once.
    cluster_.advanceTo(cluster_.now());
    for (SimPod* pod : cluster_.takeChanged()) {
      pod->seat.workload->podChanged(*pod);
      wake(*byWorkload_.at(pod->seat.workload));
      if (pod->live()) continue;
      for (const size_t number : std::exchange(awaitingNames_, {})) wake(entries_[number]);
    }
    if (cluster_.takeEasing()) {
      for (const size_t number : std::exchange(refused_, {})) wake(entries_[number]);
    }
    if (nextWake() > cluster_.now()) return;
    while (nextWake() <= cluster_.now()) {
      Entry& entry = entries_[wakes_.extract(wakes_.begin()).value().second];
      entry.wakeAt = entry.workload.reconcile();
      if (entry.wakeAt != kNever) wakes_.emplace(entry.wakeAt, entry.number);
      if (!entry.workload.refusal().empty()) refused_.insert(entry.number);
      if (entry.workload.awaitsName()) awaitingNames_.insert(entry.number);
      showStatus(entry);
    }
  }
}

}  // namespace muster::sim
