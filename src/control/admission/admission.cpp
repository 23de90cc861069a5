#include "control/admission/admission.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "control/admission/child_jobs.h"
#include "control/admission/namespace_limits.h"
#include "control/admission/offer.h"
#include "control/admission/pinned_pods.h"
#include "control/admission/pod_check.h"
#include "control/admission/queue_reporter.h"
#include "control/admission/services.h"
#include "control/admission/slices.h"
#include "control/admission/write_pacer.h"
#include "control/attachments.h"
#include "control/pod_forecasts.h"
#include "control/pods.h"
#include "dialect/jobs/job.h"
#include "dialect/kueue/eligibility.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/slice.h"
#include "manifest/guarded_patch.h"

namespace muster::control {
namespace admission {
namespace {

using manifest::Value;

bool isJobKind(const Kind& kind) {
  return kind.role == Role::Pod ||
         (kind.role == Role::Owner && dialect::findQueueableKind(kind.group, kind.name) != nullptr);
}

kueue::ObjectName nameOf(const ObjectRef& ref) { return {ref.kind->name, ref.namespaceName, ref.name, ref.uid}; }

Queueing::Stage stageOf(WorkloadState state, const Value& workload) {
  using enum Queueing::Stage;
  if (state == WorkloadState::Finished) return Finished;
  if (!kueue::holdsQuota(workload)) return Waiting;
  return dialect::isTrue(workload, kueue::kAdmitted) ? Admitted : Reserved;
}

// Feeds each Workload that has changed to nextMoves(), and passes the result to the driver and to the engine.
class WorkloadReconciler final : public QueuedJobs {
 public:
  explicit WorkloadReconciler(Context& context)
      : context_(context), catalog_(context.options.kueue ? *context.options.kueue : kueue::Config()) {}

  void observe(const ObjectRef& ref, const Value& object, Time arrival) override;
  void forget(const ObjectRef& ref) override;
  void observePod(const dialect::Pod& pod) override {
    if (pod.finished()) podCheck_.notePodEnded(pod.namespaceName, pod.name);
    pinned_.observePod(pod);
    if (const std::string_view named = dialect::workloadNamedBy(pod); !named.empty())
      newlyNamed_.emplace(pod.namespaceName, named);
  }
  void forgetPod(const Symbol& namespaceName, std::string_view name) override;
  void peersChanged() override {
    index_.touchAll();
    services_.touchAll();
    podCheck_.noteQueuesChanged();
    queuesSeen_ = true;
  }
  void prepare(Time now) override;
  void conclude(const model::Decisions& decisions, Time now) override;
  Time nextStep() const override;
  bool idle() const override { return nextStep() > 0 && index_.idle(); }

  std::string obstacleTo(const TrackedPod& pod, bool needsQueue) override {
    return podCheck_.obstacleTo(pod, needsQueue);
  }
  void addReports(Time now, size_t limit, std::vector<Report>& reports) override {
    reporter_.addReports(now, limit, reports);
  }
  Time nextReport() const override { return reporter_.next(); }
  std::map<std::string, int64_t> evictions() const override { return pacer_.evictions(); }
  std::optional<Queueing> queueing(const ObjectRef& object, bool withAdvice) override;
  const kueue::Catalog& catalog() const override { return catalog_; }
  std::vector<model::GangId> workloadIds() override {
    std::vector<model::GangId> ids;
    for (const auto& [key, tracked] : index_.all()) {
      if (tracked.id != model::kNone) ids.push_back(tracked.id);
    }
    return ids;
  }

 private:
  bool volumesChanged() const { return volumesUsed_ && context_.pods.attachments().version() != volumesVersion_; }
  void commitCatalog();
  bool lookAtTouched(Time now);
  void lookAt(TrackedWorkload& tracked, Time now);
  void loadJob(TrackedWorkload& tracked, LifecycleInput& input, std::unique_ptr<kueue::QueuedJob>& job);
  void noteStray(TrackedWorkload& tracked);
  void noteGrant(TrackedWorkload& admitted, const model::Grant& grant, Time now);
  void noteRepair(const model::Repair& repair);
  void summarise(TrackedWorkload& tracked, const LifecycleInput& input, const WorkloadMoves& moves);
  void complain(TrackedWorkload& tracked, const kueue::Cause& problem);
  void notePod(const ObjectRef& ref, const Value& pod, Time arrival);
  void openTopologyGates();

  Context& context_;
  kueue::Catalog catalog_;
  StoredObject::Recent recent_{context_.options.mostObjectsUnpacked};
  WorkloadIndex index_{catalog_, recent_};
  WritePacer pacer_{context_, index_};
  ChildJobs children_{index_, recent_};
  Slices slices_{context_, catalog_, index_, children_, recent_};
  Services services_{context_, catalog_, index_, recent_};
  PodCheck podCheck_{context_, catalog_, index_};
  PinnedPods pinned_{context_, catalog_, index_};
  NamespaceLimits limits_{context_, index_};
  LocalQueueUsage usage_{context_.engine, catalog_, index_};
  QueueReporter reporter_{context_, catalog_, index_, usage_};
  // An id that the engine has taken back may linger here, but no decision names it as a workload.
  HashMap<model::GangId, TrackedWorkload*> byId_;
  // These pods have the topology gate.
  std::map<WorkloadKey, StoredObject> gated_;
  uint64_t forecastRevision_ = 0;
  Time firstStep_ = kNever;
  // muster has admitted Workloads since then, in Kueue's place or another replica's.
  Time custodySince_ = kNever;
  Pause pause_ = Pause::None;
  bool besideKueue_ = false;
  bool queuesSeen_ = false;
  bool volumesUsed_ = false;
  std::set<WorkloadKey> newlyNamed_;
  uint64_t volumesVersion_ = 0;
};

void WorkloadReconciler::observe(const ObjectRef& ref, const Value& object, Time arrival) {
  if (ref.kind == &workloadKind()) {
    slices_.observeWorkload(ref, object);
    services_.observeWorkload(ref, object);
    return index_.setWorkload(ref, object, arrival);
  }
  if (ref.kind->role == Role::Pod) notePod(ref, object, arrival);
  if (ref.kind->role == Role::Owner) {
    children_.observe(ref, object, arrival);
    slices_.observeJob(ref);
    services_.observe(ref, object, arrival);
  }
  if (isJobKind(*ref.kind)) return index_.setJob(ref, object, arrival);
  queuesSeen_ |= ref.kind->group == kueue::kApiGroup;
  catalog_.observe(ref.kind->group, nameOf(ref), object, arrival);
}

void WorkloadReconciler::forget(const ObjectRef& ref) {
  if (ref.kind == &workloadKind()) {
    slices_.forgetWorkload(ref);
    services_.forgetWorkload(ref);
    return index_.removeWorkload(ref);
  }
  if (ref.kind->role == Role::Owner) {
    children_.forget(ref);
    services_.forget(ref);
  }
  if (isJobKind(*ref.kind)) return index_.removeJob(ref, context_.serves(*ref.kind));
  catalog_.forget(ref.kind->group, nameOf(ref));
}

void WorkloadReconciler::forgetPod(const Symbol& namespaceName, std::string_view name) {
  podCheck_.notePodEnded(namespaceName, name);
  if (!gated_.empty()) gated_.erase({namespaceName, std::string(name)});
  pinned_.forgetPod(namespaceName, name);
  slices_.forgetPod(namespaceName, name);
  services_.forgetPod(namespaceName, name);
  if (index_.hasPods()) index_.removeJob({&kindFor(Role::Pod), namespaceName, std::string(name)});
}

void WorkloadReconciler::commitCatalog() {
  if (!catalog_.changed()) return;
  const kueue::CatalogChanges changes = catalog_.takeChanges();
  if (changes.tree) {
    context_.engine->setFlavors(catalog_.modelFlavors());
    context_.queues.setAdmitting(catalog_.modelQueues());
  }
  for (const kueue::ListedQueue* queue : changes.closed) {
    // What is missing often comes a moment later, so that is left to the queue's status if one is kept.
    const std::string& reason = queue->inactive.reason;
    if (reason == "Invalid" || (reason.ends_with("NotFound") && !context_.outbox.keepsReports()))
      context_.outbox.problem(refOf(*queue), queue->inactive.message);
  }
  services_.touchAll();
  if (changes.everywhere) index_.touchAll();
  for (const Symbol& name : changes.namespaces) index_.touchNamespace(name);
  podCheck_.noteQueuesChanged();
}

void WorkloadReconciler::prepare(Time now) {
  firstStep_ = std::min(firstStep_, now);
  custodySince_ = besideKueue_ ? now : std::min(custodySince_, now);
  besideKueue_ = context_.peers.kueue;
  index_.markListed();
  commitCatalog();
  limits_.update();
  if (std::exchange(forecastRevision_, context_.forecasts.revision()) != context_.forecasts.revision())
    index_.touchAll();
  for (const WorkloadKey& key : std::exchange(newlyNamed_, {})) {
    TrackedWorkload* tracked = index_.find(key);
    if (tracked == nullptr || tracked->namedByPod || !tracked->members.empty()) continue;
    tracked->namedByPod = true;
    index_.touch(*tracked);
  }
  if (pause_ != context_.brakes.pause() && catalog_.config().waitForPodsReady) index_.touchAll();
  pause_ = context_.brakes.pause();
  if (volumesChanged()) {
    volumesVersion_ = context_.pods.attachments().version();
    for (auto& [key, tracked] : index_.all()) {
      if (tracked.usesVolumes && tracked.id != model::kNone) index_.touch(tracked);
    }
  }
  slices_.settleRoles();
  bool changed = lookAtTouched(now) || queuesSeen_ || usage_.next() <= now;
  slices_.resize(now);
  services_.reconcile(now);
  changed |= lookAtTouched(now);
  queuesSeen_ = false;
  if (pacer_.mayReleaseCreates()) {
    pacer_.releaseCreates();
    lookAtTouched(now);
  }
  if (changed) {
    usage_.update(now);
    reporter_.noteChange(now);
  }
  if (admitsWorkloads(context_)) openTopologyGates();
  pinned_.endStranded(now);
}

bool WorkloadReconciler::lookAtTouched(Time now) {
  bool any = false;
  while (TrackedWorkload* tracked = index_.take(now)) {
    any = true;
    const auto before = std::tuple(tracked->queued, tracked->state, tracked->linked);
    lookAt(*tracked, now);
    if (before != std::tuple(tracked->queued, tracked->state, tracked->linked)) podCheck_.noteChange(*tracked);
    if (tracked->id != model::kNone) byId_[tracked->id] = tracked;
    volumesUsed_ |= tracked->usesVolumes;
    reporter_.noteLook(*tracked, now);
    slices_.noteLook(*tracked);
    services_.noteLook(*tracked);
    index_.eraseIfUnused(*tracked);
  }
  return any;
}

void WorkloadReconciler::lookAt(TrackedWorkload& tracked, Time now) {
  const Value workload = tracked.workload ? tracked.workload->value() : Value();
  LifecycleInput input{.workload = workload,
                       .facts = tracked,
                       .catalog = catalog_,
                       .priorities = context_.priorities,
                       .now = now,
                       .custodian = custodianOf(context_, tracked.namespaceName),
                       .paused = pause_ != Pause::None,
                       .resumedAt = std::max(context_.brakes.resumedAt(), custodySince_)};
  if (tracked.linked && tracked.state == WorkloadState::Admitted) {
    // The default timeout for readiness leaves a slow pull alone.
    const Group* group = context_.groups.ofGang(tracked.id);
    if (group != nullptr) input.resumedAt = std::max(input.resumedAt, group->progressedAt);
  }
  // A fault in one part stops no other, so that the quota which it holds still counts.
  const auto orComplain = [&](const auto& part) {
    try {
      part();
    } catch (const InputError& error) {
      input.fault = error.what();
      tracked.obstacle = {"Misconfigured", input.fault};
      complain(tracked, {"Invalid", input.fault});
    }
  };
  std::unique_ptr<kueue::QueuedJob> job;
  orComplain([&] { loadJob(tracked, input, job); });
  if (!tracked.watcher && context_.options.triesPods)
    tracked.watcher = std::make_shared<std::function<void()>>([this, &tracked] { index_.touch(tracked); });
  WorkloadOffer offer(context_, index_, limits_, tracked, input);
  orComplain([&] { offer.describe(); });
  // It is in no line until this passes, which is no fault of its job's.
  if (input.fault.empty() && !tracked.shortage.evictionsMayEndIt) input.fault = tracked.shortage.why;

  input.mayWrite = input.custodian == Custodian::Muster && pacer_.mayWrite(tracked, now);
  tracked.writesIgnored = tracked.writes.failures > 0 && tracked.writes.lastProblem.empty();
  WorkloadMoves moves = nextMoves(input);
  tracked.notes = moves.notes;
  tracked.obstacle = moves.obstacle;
  tracked.queued &= !moves.neverQueued;
  index_.touchAt(moves.wakeAt, tracked);
  if (!moves.problem.reason.empty()) complain(tracked, moves.problem);
  if (input.mayWrite) pacer_.send(tracked, input, moves);

  orComplain([&] { offer.submit(moves); });
  if (!tracked.grant) orComplain([&] { summarise(tracked, input, moves); });
  // The engine may just have forgotten those that evicted it.
  const bool hasRecord = tracked.id != model::kNone && tracked.evictedBy && !tracked.evictedBy->empty();
  if (hasRecord && *tracked.evictedBy != evictedByText(context_.engine.untimed(), tracked.id)) index_.touch(tracked);
}

void WorkloadReconciler::loadJob(TrackedWorkload& tracked, LifecycleInput& input,
                                 std::unique_ptr<kueue::QueuedJob>& job) {
  const auto createdAt = [](const Value& object) {
    return dialect::decodeTime(object["metadata"]["creationTimestamp"], 0);
  };
  tracked.queued = tracked.workload.has_value();
  tracked.created = tracked.workload ? createdAt(input.workload) : kNever;
  tracked.claimedJob.reset();
  tracked.duplicate = false;
  if (tracked.members.empty()) return noteStray(tracked);
  std::vector<Value> objects;
  objects.reserve(tracked.members.size());
  for (const auto& [name, member] : tracked.members) {
    // The Workloads of a backlog are all made at once, so the job's own age gives its place.
    tracked.created = std::min(tracked.created, createdAt(objects.emplace_back(member.value())));
  }
  const Kind& kind = *tracked.firstMember().kind;
  job = kind.role == Role::Pod ? kueue::podJob(std::move(objects))
                               : kueue::suspendableJob(*dialect::findQueueableKind(kind.group, kind.name),
                                                       std::move(objects[0]), children_.of(tracked.firstMember()));
  input.job = job.get();

  const Value& owner = kueue::controllerOf(job->objects()[0]);
  const ObjectRef parent{findKind(owner["apiVersion"].text(), owner["kind"].text()), tracked.namespaceName,
                         std::string(owner["name"].text())};
  const kueue::JobCircumstances circumstances{
      .created = tracked.created,
      .hasWorkload = tracked.workload.has_value(),
      .parentIsQueued = parent.kind != nullptr && parent.kind->role != Role::Pod && index_.findByJob(parent) != nullptr,
      .foundAtStart = tracked.created + kMinute < firstStep_,
      .defaulted = tracked.defaulted,
      .mayBeDefaulted = input.custodian == Custodian::Muster,
      .besideKueue = context_.peers.kueue};
  const kueue::Eligibility eligibility = kueue::eligibilityOf(*job, circumstances, catalog_);
  tracked.defaulted |= eligibility.defaulted;
  tracked.queued |= eligibility.queued;
  if (eligibility.queued) return;
  input.job = nullptr;
  if (eligibility.whyNot.empty() || job->label(kueue::kQueueLabel).empty()) return index_.dropJob(tracked);
  complain(tracked, {"Invalid", fmt::format("label {} has no effect: {}", kueue::kQueueLabel, eligibility.whyNot)});
}

// This is for a Workload without a job that muster queues.
void WorkloadReconciler::noteStray(TrackedWorkload& tracked) {
  if (!tracked.grows.empty() || tracked.retirement) return;
  const TrackedWorkload* first = tracked.ownership ? index_.findByOwner(tracked.ownership->controllerUid) : nullptr;
  tracked.duplicate = first != nullptr && first->namespaceName == tracked.namespaceName && first->workload &&
                      !first->members.empty() && first->state != WorkloadState::Finished;
  if (tracked.duplicate) tracked.claimedJob = first->firstMember();
}

void WorkloadReconciler::summarise(TrackedWorkload& tracked, const LifecycleInput& input, const WorkloadMoves& moves) {
  const Value& workload = input.workload;
  tracked.state = moves.state;
  tracked.stage = stageOf(moves.state, workload);
  tracked.generation = workload["metadata"]["generation"].integer();
  tracked.shown = kueue::holdsQuota(workload) ? kueue::Cause() : kueue::causeOf(workload, kueue::kQuotaReserved);
  const bool fromJob = workload.isNull() && input.job != nullptr;
  tracked.localQueue = fromJob ? kueue::queueOf(*input.job, tracked) : workload["spec"]["queueName"].text();
  tracked.clusterQueue = workload["status"]["admission"]["clusterQueue"].text(
      catalog_.clusterQueueBehind(tracked.namespaceName, tracked.localQueue.view()));
  if (tracked.obstacle.reason.empty() && input.now < tracked.writes.retryAt) {
    tracked.obstacle = {"Misconfigured", tracked.writes.lastProblem};
  }
}

void WorkloadReconciler::complain(TrackedWorkload& tracked, const kueue::Cause& problem) {
  if (tracked.writes.lastProblem == problem.message) return;
  tracked.writes.lastProblem = problem.message;
  if (custodianOf(context_, tracked.namespaceName) != Custodian::Muster) return;
  if (!tracked.members.empty()) {
    context_.outbox.problem(tracked.firstMember(), problem.message, problem.reason);
  } else if (tracked.workload && tracked.malformed.empty()) {
    context_.outbox.problem(tracked.workload->ref(), problem.message, problem.reason);
  }
}

void WorkloadReconciler::noteGrant(TrackedWorkload& admitted, const model::Grant& grant, Time now) {
  const engine::Engine& engine = context_.engine.untimed();
  const TrackedWorkload* base =
      admitted.grows.empty() ? nullptr : index_.find({admitted.namespaceName, admitted.grows});
  const model::Grant whole = base != nullptr ? kueue::grantWith(*engine.workload(base->id).grant, grant) : grant;
  admitted.grant = {kueue::encodeAdmission(admitted.clusterQueue.view(), engine.workload(admitted.id).podSets, whole),
                    admitted.generation};
  if (base == nullptr) return;
  const Value running = base->workload->value();
  admitted.grant->secondsRun = running["status"]["accumulatedPastExecutionTimeSeconds"].integer() +
                               std::max<Duration>(now - kueue::changedAt(running, kueue::kAdmitted), 0) / kSecond;
}

void WorkloadReconciler::noteRepair(const model::Repair& repair) {
  TrackedWorkload& tracked = *byId_.at(repair.workload);
  kueue::NodeLosses& losses = tracked.losses ? *tracked.losses : tracked.losses.emplace();
  losses.unhealthy.clear();
  for (const Symbol& node : repair.lostNodes) losses.unhealthy.push_back(node.str());
  if (repair.grant) {
    losses.admission = kueue::encodeAdmission(tracked.clusterQueue.view(),
                                              context_.engine.untimed().workload(tracked.id).podSets, *repair.grant);
  }
  index_.touch(tracked);
}

void WorkloadReconciler::conclude(const model::Decisions& decisions, Time now) {
  const engine::Engine& engine = context_.engine.untimed();
  for (const auto& [id, grant] : decisions.admissions) {
    TrackedWorkload& admitted = *byId_.at(id);
    noteGrant(admitted, grant, now);
    usage_.noteAdmission(admitted);
    index_.touch(admitted);
  }
  for (const model::Repair& repair : decisions.repairs) noteRepair(repair);
  std::map<model::GangId, std::vector<std::string>> victimsOf;
  for (const model::Eviction& eviction : decisions.evictions) {
    if (!eviction.ofWorkload && !eviction.shrinks) continue;
    TrackedWorkload& victim = *byId_.at(eviction.gang);
    if (eviction.shrinks) {
      victim.shedTo.clear();
      for (const model::PodSet& podSet : engine.workload(victim.id).podSets)
        victim.shedTo.push_back(podSet.count - podSet.shed);
      index_.touch(victim);
      continue;
    }
    std::string claimant;
    if (eviction.claimant != model::kNone && engine.isWorkload(eviction.claimant)) {
      const TrackedWorkload& other = *byId_.at(eviction.claimant);
      claimant =
          fmt::format("{}/{} of ClusterQueue {}", other.namespaceName.view(), other.name, other.clusterQueue.view());
      victimsOf[eviction.claimant].push_back(fmt::format("{}/{}", victim.namespaceName.view(), victim.name));
    }
    victim.preemption = kueue::preemptionCause(eviction, claimant);
    index_.touch(victim);
  }
  for (const auto& [claimant, victims] : victimsOf) {
    context_.outbox.event({.object = byId_.at(claimant)->workload->ref(),
                           .reason = "PreemptedWorkload",
                           .message = "Preempted " + someOf(victims)});
  }
}

Time WorkloadReconciler::nextStep() const {
  const bool due = catalog_.changed() || queuesSeen_ || volumesChanged() || pacer_.mayReleaseCreates() ||
                   (!gated_.empty() && admitsWorkloads(context_));
  return due ? 0 : std::min({index_.next(), usage_.next(), slices_.next(), services_.next(), pinned_.next()});
}

std::optional<Queueing> WorkloadReconciler::queueing(const ObjectRef& object, bool withAdvice) {
  const TrackedWorkload* tracked =
      object.kind == &workloadKind() ? index_.find({object.namespaceName, object.name}) : index_.findByJob(object);
  if (tracked == nullptr && object.kind->role == Role::Pod)
    tracked = slices_.growthFor(object.namespaceName, object.name);
  if (tracked == nullptr || !tracked->queued) return std::nullopt;
  Queueing place{.stage = tracked->stage,
                 .workload = tracked->workload ? tracked->name : "",
                 .localQueue = tracked->localQueue.str(),
                 .clusterQueue = tracked->clusterQueue.str(),
                 .created = tracked->created,
                 .job = tracked->members.empty() ? ObjectRef() : tracked->firstMember(),
                 .gang = tracked->id};
  if (catalog_.clusterQueues.contains(place.clusterQueue)) place.queueId = kueue::clusterQueueId(place.clusterQueue);
  if (tracked->id != model::kNone) {
    engine::Engine& engine = context_.engine.untimed();
    const model::Workload& workload = engine.workload(tracked->id);
    for (const model::PodSet& podSet : workload.podSets) place.pods += podSet.count - podSet.reclaimable;
    if (workload.grant) place.flavors = kueue::flavorsOf(*workload.grant);
    if (withAdvice && workload.waiting && !workload.grant) place.advice = engine.advise(tracked->id);
  }
  const auto [cause, blocker] = waitingReasonOf(context_, *tracked);
  place.advice.explanation = {.blocker = blocker, .message = cause.message, .podsNeeded = place.pods};
  if (place.stage == Queueing::Stage::Finished) {
    place.advice.explanation.message = cause.reason + (cause.message.empty() ? "" : ": ") + cause.message;
  }
  return place;
}

void WorkloadReconciler::notePod(const ObjectRef& ref, const Value& pod, Time arrival) {
  if (!gated_.empty()) gated_.erase({ref.namespaceName, ref.name});
  slices_.observePod(ref, pod, arrival);
  services_.observePod(ref, pod, arrival);
  // A job that Kueue admitted has this gate in its template. The engine keeps such pods within their topology itself.
  if (kueue::hasGate(pod, kueue::kTopologyGate) && !kueue::hasGate(pod, kueue::kAdmissionGate)) {
    gated_.emplace(WorkloadKey(ref.namespaceName, ref.name), StoredObject(ref, pod, arrival, recent_));
  }
  // A gate cannot be added to a pod that exists.
  if (!kueue::missedItsGate(pod) || custodianOf(context_, ref.namespaceName) != Custodian::Muster) return;
  context_.outbox.problem(
      ref,
      fmt::format("label {} has no effect: the pod was created without the scheduling gate {}, which the webhook adds",
                  kueue::kQueueLabel, kueue::kAdmissionGate));
}

void WorkloadReconciler::openTopologyGates() {
  for (const auto& [key, stored] : gated_) {
    const Value before = stored.value();
    const TrackedWorkload* tracked =
        index_.find({key.first, std::string(before["metadata"]["annotations"][kueue::kWorkloadAnnotation].text())});
    if (tracked == nullptr || !tracked->linked) continue;
    Value after = before;
    kueue::removeGate(after, kueue::kTopologyGate);
    context_.outbox.send(Patch{stored.ref(), manifest::guardedPatch(before, after)});
  }
  gated_.clear();
}

}  // namespace
}  // namespace admission

std::unique_ptr<QueuedJobs> makeQueuedJobs(Context& context) {
  return std::make_unique<admission::WorkloadReconciler>(context);
}

}  // namespace muster::control
