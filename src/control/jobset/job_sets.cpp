#include "control/jobset/job_sets.h"

#include <algorithm>

#include "base/error.h"
#include "control/jobset/lifecycle.h"
#include "control/outbox.h"
#include "control/pods.h"
#include "dialect/core/fields.h"
#include "dialect/jobset/children.h"
#include "dialect/jobset/validation.h"

namespace muster::control::jobset {
namespace {

namespace api = dialect::jobset;

class JobSets : public Reconciler {
 public:
  explicit JobSets(const Context& context)
      : pods_(context.pods),
        outbox_(context.outbox),
        peers_(context.peers),
        confinement_(context.confinement),
        schedulerNames_(context.options.schedulerNames) {}

  void observe(const ObjectRef& ref, const manifest::Value& object, Time arrival) override;
  void forget(const ObjectRef& ref) override;
  void observePod(const dialect::Pod& pod) override;
  void forgetPod(const Symbol& namespaceName, std::string_view name) override;
  void peersChanged() override;
  void prepare(Time now) override;
  Time nextStep() const override { return due_.empty() ? kNever : due_.begin()->first.first; }

 private:
  using JobSetKey = std::pair<Symbol, std::string>;
  // This lasts as long as one uid.
  struct Incarnation {
    ObjectRef ref;
    manifest::Value object;
    // This is absent if the JobSet is malformed.
    std::optional<api::JobSet> set;
    bool checked = false;
    // No watch shows its Service, so that is made again whenever its Jobs start again.
    bool hasCompanions = false;
    int companionAttempt = 0;
    int refusals = 0;
    Time pausedUntil = 0;
    std::string complaint;
    // The server last took this status, and this version came of it. A server may keep only part of one.
    manifest::Value storedStatus;
    std::string storedVersion;
  };
  // Its Jobs may be seen before it, and outlast it.
  struct TrackedJobSet {
    JobSetKey key;
    std::optional<Incarnation> current;
    Children children;
    RankStates ranks;
    // muster has stopped one of those, so the restart that follows is not the JobSet's to pay for.
    bool owesExcuse = false;
    int unsettled = 0;
    // This is its place in due_, which keeps the order of arrival.
    std::pair<Time, uint64_t> due{kNever, 0};
  };
  using AfterWrite = std::function<void(Incarnation& current, WriteOutcome outcome)>;

  TrackedJobSet& track(const JobSetKey& key);
  void wakeAt(TrackedJobSet& tracked, Time time);
  void changed(TrackedJobSet& tracked);
  void observeJob(const ObjectRef& ref, const manifest::Value& job);
  void forgetJob(const JobSetKey& job);
  void noteRanksChanged(TrackedJobSet& tracked, const Symbol& namespaceName, std::string_view pod);
  bool excuseRestart(TrackedJobSet& tracked);
  void complain(Incarnation& current, const std::string& message);
  void reconcile(TrackedJobSet& tracked);
  void send(TrackedJobSet& tracked, decltype(Write::action) action, std::string_view failure, AfterWrite then = {});
  void create(TrackedJobSet& tracked, manifest::Value body);
  void takeOverIfExclusive(manifest::Value& job) const;
  void moveJobs(TrackedJobSet& tracked, const JobSetMoves& moves);
  void storeStatus(TrackedJobSet& tracked, JobSetMoves moves);

  const Kind* jobSetKind_ = findKind(api::kApiVersion, "JobSet");
  const Kind* jobKind_ = findKind("batch/v1", "Job");
  const Pods& pods_;
  Outbox& outbox_;
  const Peers& peers_;
  const Confinement& confinement_;
  const std::vector<std::string>& schedulerNames_;
  std::map<JobSetKey, TrackedJobSet> byName_;
  // These two are by the name of a Job, and of a pod that is among the ranks.
  HashMap<JobSetKey, TrackedJobSet*> parents_;
  HashMap<JobSetKey, TrackedJobSet*> ranked_;
  std::map<std::pair<Time, uint64_t>, TrackedJobSet*> due_;
  uint64_t lastSerial_ = 0;
  Time now_ = 0;
};

JobSets::TrackedJobSet& JobSets::track(const JobSetKey& key) {
  const auto [found, isNew] = byName_.try_emplace(key);
  if (isNew) found->second = {.key = key, .due = {kNever, ++lastSerial_}};
  return found->second;
}

void JobSets::wakeAt(TrackedJobSet& tracked, Time time) {
  due_.erase(tracked.due);
  tracked.due.first = time;
  if (time != kNever) due_.emplace(tracked.due, &tracked);
}

// Each look starts from settled writes, so none is sent twice.
void JobSets::changed(TrackedJobSet& tracked) {
  const bool acts =
      tracked.current && tracked.unsettled == 0 && !peers_.jobSet && confinement_.covers(tracked.key.first);
  wakeAt(tracked, acts ? 0 : kNever);
  if (!tracked.current && tracked.children.empty() && tracked.ranks.empty() && tracked.unsettled == 0)
    byName_.erase(JobSetKey(tracked.key));
}

void JobSets::peersChanged() {
  for (auto& [key, tracked] : byName_) {
    if (tracked.current) changed(tracked);
  }
}

void JobSets::observe(const ObjectRef& ref, const manifest::Value& object, Time /*arrival*/) {
  if (ref.kind == jobKind_) return observeJob(ref, object);
  if (ref.kind != jobSetKind_) return;
  TrackedJobSet& tracked = track({ref.namespaceName, ref.name});
  if (!tracked.current || tracked.current->ref.uid != ref.uid) tracked.current = Incarnation{.ref = ref};
  changed(tracked);
  tracked.current->object = object;
  tracked.current->set.reset();
  tracked.current->set = api::decode(object);
}

void JobSets::observeJob(const ObjectRef& ref, const manifest::Value& job) {
  const dialect::OwnerReference owner = dialect::decodeController(job["metadata"]);
  const bool isChild = findKind(owner.apiVersion.view(), owner.kind.view()) == jobSetKind_;
  if (!isChild && parents_.empty()) return;
  const JobSetKey key{ref.namespaceName, ref.name};
  const auto parent = parents_.find(key);
  if (parent != parents_.end() && (!isChild || parent->second->key.second != owner.name.view())) forgetJob(key);
  if (!isChild) return;
  api::Child child = api::decodeChild(job);
  TrackedJobSet& tracked = track({ref.namespaceName, owner.name.str()});
  tracked.children[ref.name] = std::move(child);
  parents_[key] = &tracked;
  changed(tracked);
}

void JobSets::forgetJob(const JobSetKey& job) {
  const auto found = parents_.find(job);
  if (found == parents_.end()) return;
  TrackedJobSet& tracked = *found->second;
  parents_.erase(found);
  tracked.children.erase(job.second);
  changed(tracked);
}

void JobSets::noteRanksChanged(TrackedJobSet& tracked, const Symbol& namespaceName, std::string_view pod) {
  if (tracked.current && tracked.current->set && !tracked.current->set->restartsInPlace()) return;
  const TrackedPod* record = pods_.find(namespaceName, pod);
  tracked.owesExcuse |= record != nullptr && (record->evictionAssumed || record->abandoned);
  changed(tracked);
}

void JobSets::observePod(const dialect::Pod& pod) {
  const bool speaks = pod.health && (pod.health->inPlaceAttempt || pod.health->restarts > 0);
  const std::string_view name = speaks ? dialect::labelOf(pod, api::kNameLabel) : "";
  if (name.empty()) return forgetPod(pod.namespaceName, pod.name);
  TrackedJobSet& tracked = track({pod.namespaceName, std::string(name)});
  const JobSetKey key{pod.namespaceName, pod.name};
  if (const auto known = ranked_.find(key); known != ranked_.end() && known->second != &tracked)
    forgetPod(key.first, key.second);
  ranked_[key] = &tracked;
  const api::Rank rank{pod.phase == dialect::PodPhase::Failed ? std::nullopt : pod.health->inPlaceAttempt,
                       pod.health->restarts};
  if (std::exchange(tracked.ranks[pod.name], rank) != rank || pod.terminating())
    noteRanksChanged(tracked, pod.namespaceName, pod.name);
}

void JobSets::forgetPod(const Symbol& namespaceName, std::string_view name) {
  if (ranked_.empty()) return;
  const auto found = ranked_.find({namespaceName, std::string(name)});
  if (found == ranked_.end()) return;
  TrackedJobSet& tracked = *found->second;
  ranked_.erase(found);
  tracked.ranks.erase(std::string(name));
  noteRanksChanged(tracked, namespaceName, name);
}

// Returns whether it wrote. This comes before the status, so that no restart of muster's making is ever counted.
bool JobSets::excuseRestart(TrackedJobSet& tracked) {
  const Incarnation& current = *tracked.current;
  const bool owes = std::exchange(tracked.owesExcuse, false) || current.set->suspended;
  manifest::Value patch =
      owes && current.set->restartsInPlace() ? api::excuseNextAttempt(current.object) : manifest::Value();
  if (patch.isNull()) return false;
  send(tracked, Patch{current.ref, std::move(patch)}, "StatusUpdateFailed");
  return true;
}

void JobSets::forget(const ObjectRef& ref) {
  if (ref.kind == jobKind_) return forgetJob({ref.namespaceName, ref.name});
  if (ref.kind != jobSetKind_) return;
  TrackedJobSet& tracked = track({ref.namespaceName, ref.name});
  tracked.current.reset();
  changed(tracked);
}

void JobSets::prepare(Time now) {
  now_ = now;
  while (nextStep() <= now) {
    TrackedJobSet& tracked = *due_.begin()->second;
    wakeAt(tracked, kNever);
    try {
      reconcile(tracked);
    } catch (const InputError& error) {
      complain(*tracked.current, error.what());
    }
  }
}

void JobSets::complain(Incarnation& current, const std::string& message) {
  if (current.complaint != message) outbox_.problem(current.ref, message);
  current.complaint = message;
}

void JobSets::reconcile(TrackedJobSet& tracked) {
  Incarnation& current = *tracked.current;
  if (!current.set || !current.set->foreignManager.empty() || !current.object["metadata"]["deletionTimestamp"].isNull())
    return;
  if (!current.set->unsupported.empty()) return complain(current, current.set->unsupported + ", so no Job is made");
  if (now_ < current.pausedUntil) return wakeAt(tracked, current.pausedUntil);
  // No webhook need have seen it. Where a fault matters, the API server refuses the Job.
  try {
    if (!current.checked) api::validate(current.object);
  } catch (const InputError& error) {
    complain(current, error.what());
  }
  current.checked = true;

  if (excuseRestart(tracked)) return;
  JobSetMoves moves = nextMoves(current.object, *current.set, tracked.children, tracked.ranks, now_);
  if (moves.expires <= now_ && moves.remove.empty())
    return send(tracked, Delete{.object = current.ref, .foreground = true}, "DeletionFailed");
  if (moves.goesOn && (!current.hasCompanions || current.companionAttempt != moves.attempt)) {
    std::vector<manifest::Value> companions = api::companions(current.object, *current.set);
    current.hasCompanions = true;
    current.companionAttempt = moves.attempt;
    for (manifest::Value& companion : companions) create(tracked, std::move(companion));
    if (tracked.unsettled > 0) return;
  }
  moveJobs(tracked, moves);
  const Time expires = moves.expires;
  // The Jobs are about to change, and the status with them.
  if (tracked.unsettled == 0 || !moves.events.empty()) storeStatus(tracked, std::move(moves));
  if (tracked.unsettled > 0) return;
  current.refusals = 0;
  wakeAt(tracked, expires);
}

void JobSets::send(TrackedJobSet& tracked, decltype(Write::action) action, std::string_view failure, AfterWrite then) {
  static constexpr int kLongestPauseExponent = 6;
  const auto* creation = std::get_if<Create>(&action);
  // A Job of that name that is no child stands in the way.
  const std::string job = creation != nullptr && creation->object.kind == jobKind_ ? creation->object.name : "";
  ++tracked.unsettled;
  outbox_.send(std::move(action), [this, &tracked, uid = tracked.current->ref.uid, failure, job,
                                   then = std::move(then)](WriteOutcome outcome, std::string_view detail) {
    --tracked.unsettled;
    if (tracked.current && tracked.current->ref.uid == uid) {
      Incarnation& current = *tracked.current;
      const bool blocked = outcome == WriteOutcome::Obsolete && !job.empty() && !tracked.children.contains(job);
      if (blocked) complain(current, fmt::format("Job {} exists already, and is not one of this JobSet", job));
      if ((blocked || outcome == WriteOutcome::Refused) && current.pausedUntil <= now_) {
        current.pausedUntil = now_ + (kSecond << std::min(current.refusals++, kLongestPauseExponent));
        outbox_.event(
            {.object = current.ref, .warning = true, .reason = std::string(failure), .message = std::string(detail)});
      }
      if (then) then(current, outcome);
    }
    changed(tracked);
  });
}

void JobSets::create(TrackedJobSet& tracked, manifest::Value body) {
  const std::string kind(body["kind"].text());
  ObjectRef ref{kind == "Service" ? &serviceKind() : findKind(body["apiVersion"].text(), kind), tracked.key.first,
                std::string(body["metadata"]["name"].text())};
  if (kind == "Job") return send(tracked, Create{std::move(ref), std::move(body)}, "JobCreationFailed");
  // An object that exists is used as it is.
  send(tracked, Create{std::move(ref), std::move(body)},
       kind == "Service" ? "HeadlessServiceCreationFailed" : "PVCCreationFailed",
       [](Incarnation& current, WriteOutcome outcome) { current.hasCompanions &= outcome != WriteOutcome::Refused; });
}

// Exclusive placement is muster's own decision, and another scheduler would ignore the annotation.
void JobSets::takeOverIfExclusive(manifest::Value& job) const {
  if (schedulerNames_.empty() || !api::needsOwnDomain(job)) return;
  manifest::Value& podSpec = job.at("spec").at("template").at("spec");
  const std::string_view named = podSpec["schedulerName"].text("default-scheduler");
  if (std::ranges::count(schedulerNames_, named) > 0) return;
  if (named != "default-scheduler")
    refuse("exclusive placement needs schedulerName {}, not {:.63}, so no Job is made", schedulerNames_[0], named);
  podSpec.at("schedulerName") = schedulerNames_[0];
}

void JobSets::moveJobs(TrackedJobSet& tracked, const JobSetMoves& moves) {
  const Incarnation& current = *tracked.current;
  const auto refOf = [&](const std::string& name) {
    return ObjectRef{jobKind_, tracked.key.first, name, tracked.children.at(name).uid};
  };
  const auto jobAt = [&](JobSetMoves::JobSlot slot) {
    return api::childJob(current.object, *current.set, slot.role, slot.index, moves.attempt);
  };
  // They go in the foreground, so that no rank of the next attempt starts while its namesake still runs.
  for (const std::string& name : moves.remove)
    send(tracked, Delete{.object = refOf(name), .foreground = true}, "JobDeletionFailed");
  // All are built first, so that a fault in one template starts none.
  std::vector<manifest::Value> jobs;
  for (const JobSetMoves::JobSlot slot : moves.create) takeOverIfExclusive(jobs.emplace_back(jobAt(slot)));
  for (manifest::Value& job : jobs) create(tracked, std::move(job));
  for (const std::string& name : moves.suspend) {
    manifest::Value patch;
    dialect::suspend(*jobKind_->job, patch);
    send(tracked, Patch{refOf(name), std::move(patch)}, "JobUpdateFailed");
  }
  for (const JobSetMoves::JobSlot slot : moves.resume) {
    const std::string name = current.set->jobName(slot.role, slot.index);
    const api::Child& child = tracked.children.at(name);
    manifest::Value patch;
    if (child.hasFrozenTemplate) {
      dialect::thawTemplate(patch);
    } else {
      patch = api::templatePatch(child.schedulingFields, jobAt(slot));
      dialect::resume(*jobKind_->job, patch);
    }
    send(tracked, Patch{refOf(name), std::move(patch), child.hasFrozenTemplate}, "JobUpdateFailed");
  }
}

void JobSets::storeStatus(TrackedJobSet& tracked, JobSetMoves moves) {
  const Incarnation& known = *tracked.current;
  const std::string_view version = known.object["metadata"]["resourceVersion"].text();
  if (moves.status == known.object["status"]) return;
  if (version == known.storedVersion && moves.status == known.storedStatus) return;
  manifest::Value patch = manifest::Value::object({{"status", moves.status}});
  if (!version.empty()) patch.at("metadata").at("resourceVersion") = version;
  send(tracked, Patch{.object = known.ref, .patch = std::move(patch), .status = true}, "StatusUpdateFailed",
       [this, status = std::move(moves.status), events = std::move(moves.events)](Incarnation& current,
                                                                                  WriteOutcome outcome) {
         if (outcome != WriteOutcome::Done) return;
         current.storedStatus = status;
         current.storedVersion = current.object["metadata"]["resourceVersion"].text();
         for (const api::StatusEvent& event : events)
           outbox_.event({current.ref, event.warning, event.reason, event.message});
       });
}

}  // namespace

std::unique_ptr<Reconciler> makeReconciler(const Context& context) { return std::make_unique<JobSets>(context); }

}  // namespace muster::control::jobset
