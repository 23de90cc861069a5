#include "control/jobset/job_sets.h"

#include <algorithm>

#include "base/error.h"
#include "control/jobset/lifecycle.h"
#include "control/outbox.h"
#include "dialect/core/fields.h"
#include "dialect/jobset/children.h"
#include "dialect/jobset/validation.h"

namespace muster::control::jobset {
namespace {

namespace api = dialect::jobset;

class JobSets : public Reconciler {
 public:
  explicit JobSets(const Context& context)
      : outbox_(context.outbox),
        peers_(context.peers),
        confinement_(context.confinement),
        schedulerNames_(context.options.schedulerNames) {}

  void observe(const ObjectRef& ref, const manifest::Value& object, Time arrival) override;
  void forget(const ObjectRef& ref) override;
  void peersChanged() override;
  void prepare(Time now) override;
  Time nextStep() const override { return due_.empty() ? kNever : due_.begin()->first.first; }

 private:
  using Key = std::pair<Symbol, std::string>;
  // What lasts as long as one uid.
  struct Life {
    ObjectRef ref;
    manifest::Value object;
    // Absent if it is malformed.
    std::optional<api::JobSet> set;
    bool checked = false;
    // No watch shows its Service, so that is made again whenever its Jobs start again.
    bool hasCompanions = false;
    int companionAttempt = 0;
    int setbacks = 0;
    Time pausedUntil = 0;
    std::string complaint;
    // The last status that the server took, and the version that came of it. A server may keep only part of one.
    manifest::Value storedStatus;
    std::string storedVersion;
  };
  // Its Jobs may be seen before it, and outlast it.
  struct Entry {
    Key key;
    std::optional<Life> life;
    Children children;
    int unsettled = 0;
    // Its place in due_, which keeps the order of arrival.
    std::pair<Time, uint64_t> due{kNever, 0};
  };
  using Then = std::function<void(Life& life, WriteOutcome outcome)>;

  Entry& entryFor(const Key& key);
  void wakeAt(Entry& entry, Time time);
  void changed(Entry& entry);
  void observeJob(const ObjectRef& ref, const manifest::Value& job);
  void forgetJob(const Key& job);
  void complain(Life& life, const std::string& message);
  void reconcile(Entry& entry);
  void send(Entry& entry, decltype(Write::action) action, std::string_view failure, Then then = {});
  void create(Entry& entry, manifest::Value body);
  void claimIfExclusive(manifest::Value& job) const;
  void moveJobs(Entry& entry, const Moves& moves);
  void storeStatus(Entry& entry, Moves moves);

  const Kind* jobSetKind_ = findKind(api::kApiVersion, "JobSet");
  const Kind* jobKind_ = findKind("batch/v1", "Job");
  Outbox& outbox_;
  const Peers& peers_;
  const Confinement& confinement_;
  const std::vector<std::string>& schedulerNames_;
  std::map<Key, Entry> entries_;
  HashMap<Key, Entry*> parents_;
  std::map<std::pair<Time, uint64_t>, Entry*> due_;
  uint64_t lastSerial_ = 0;
  Time now_ = 0;
};

JobSets::Entry& JobSets::entryFor(const Key& key) {
  const auto [found, isNew] = entries_.try_emplace(key);
  if (isNew) found->second = {.key = key, .due = {kNever, ++lastSerial_}};
  return found->second;
}

void JobSets::wakeAt(Entry& entry, Time time) {
  due_.erase(entry.due);
  entry.due.first = time;
  if (time != kNever) due_.emplace(entry.due, &entry);
}

// Each look starts from settled writes, so none is sent twice.
void JobSets::changed(Entry& entry) {
  const bool acts = entry.life && entry.unsettled == 0 && !peers_.jobSet && confinement_.covers(entry.key.first);
  wakeAt(entry, acts ? 0 : kNever);
  if (!entry.life && entry.children.empty() && entry.unsettled == 0) entries_.erase(Key(entry.key));
}

void JobSets::peersChanged() {
  for (auto& [key, entry] : entries_) {
    if (entry.life) changed(entry);
  }
}

void JobSets::observe(const ObjectRef& ref, const manifest::Value& object, Time /*arrival*/) {
  if (ref.kind == jobKind_) return observeJob(ref, object);
  if (ref.kind != jobSetKind_) return;
  Entry& entry = entryFor({ref.namespaceName, ref.name});
  if (!entry.life || entry.life->ref.uid != ref.uid) entry.life = Life{.ref = ref};
  changed(entry);
  entry.life->object = object;
  entry.life->set.reset();
  entry.life->set = api::decode(object);
}

void JobSets::observeJob(const ObjectRef& ref, const manifest::Value& job) {
  const dialect::OwnerReference owner = dialect::decodeController(job["metadata"]);
  const bool isChild = findKind(owner.apiVersion.view(), owner.kind.view()) == jobSetKind_;
  if (!isChild && parents_.empty()) return;
  const Key key{ref.namespaceName, ref.name};
  const auto parent = parents_.find(key);
  if (parent != parents_.end() && (!isChild || parent->second->key.second != owner.name.view())) forgetJob(key);
  if (!isChild) return;
  Child child = decodeChild(job);
  Entry& entry = entryFor({ref.namespaceName, owner.name.str()});
  entry.children[ref.name] = std::move(child);
  parents_[key] = &entry;
  changed(entry);
}

void JobSets::forgetJob(const Key& job) {
  const auto found = parents_.find(job);
  if (found == parents_.end()) return;
  Entry& entry = *found->second;
  parents_.erase(found);
  entry.children.erase(job.second);
  changed(entry);
}

void JobSets::forget(const ObjectRef& ref) {
  if (ref.kind == jobKind_) return forgetJob({ref.namespaceName, ref.name});
  if (ref.kind != jobSetKind_) return;
  Entry& entry = entryFor({ref.namespaceName, ref.name});
  entry.life.reset();
  changed(entry);
}

void JobSets::prepare(Time now) {
  now_ = now;
  while (nextStep() <= now) {
    Entry& entry = *due_.begin()->second;
    wakeAt(entry, kNever);
    try {
      reconcile(entry);
    } catch (const InputError& error) {
      complain(*entry.life, error.what());
    }
  }
}

void JobSets::complain(Life& life, const std::string& message) {
  if (std::exchange(life.complaint, message) != message) outbox_.problem(life.ref, message);
}

void JobSets::reconcile(Entry& entry) {
  Life& life = *entry.life;
  if (!life.set || !life.set->foreignManager.empty() || !life.object["metadata"]["deletionTimestamp"].isNull()) return;
  if (!life.set->unsupported.empty()) return complain(life, life.set->unsupported + ", so no Job is made");
  if (now_ < life.pausedUntil) return wakeAt(entry, life.pausedUntil);
  // No webhook need have seen it. Where a fault matters, the API server refuses the Job.
  try {
    if (!std::exchange(life.checked, true)) api::validate(life.object);
  } catch (const InputError& error) {
    complain(life, error.what());
  }

  Moves moves = nextMoves(life.object, *life.set, entry.children, now_);
  if (moves.expires <= now_ && moves.remove.empty()) return send(entry, Delete{life.ref, true}, "DeletionFailed");
  if (moves.goesOn && (!life.hasCompanions || life.companionAttempt != moves.attempt)) {
    std::vector<manifest::Value> companions = api::companions(life.object, *life.set);
    life.hasCompanions = true;
    life.companionAttempt = moves.attempt;
    for (manifest::Value& companion : companions) create(entry, std::move(companion));
    if (entry.unsettled > 0) return;
  }
  moveJobs(entry, moves);
  const Time expires = moves.expires;
  // The Jobs are about to change, and the status with them.
  if (entry.unsettled == 0 || !moves.notices.empty()) storeStatus(entry, std::move(moves));
  if (entry.unsettled > 0) return;
  life.setbacks = 0;
  wakeAt(entry, expires);
}

void JobSets::send(Entry& entry, decltype(Write::action) action, std::string_view failure, Then then) {
  static constexpr int kLongestPauseExponent = 6;
  const auto* creation = std::get_if<Create>(&action);
  // A Job of that name that is no child stands in the way.
  const std::string job = creation != nullptr && creation->object.kind == jobKind_ ? creation->object.name : "";
  ++entry.unsettled;
  outbox_.send(std::move(action), [this, &entry, uid = entry.life->ref.uid, failure, job, then = std::move(then)](
                                      WriteOutcome outcome, std::string_view detail) {
    --entry.unsettled;
    if (entry.life && entry.life->ref.uid == uid) {
      Life& life = *entry.life;
      const bool blocked = outcome == WriteOutcome::Obsolete && !job.empty() && !entry.children.contains(job);
      if (blocked) complain(life, fmt::format("Job {} exists already, and is not one of this JobSet", job));
      if ((blocked || outcome == WriteOutcome::Refused) && life.pausedUntil <= now_) {
        life.pausedUntil = now_ + (kSecond << std::min(life.setbacks++, kLongestPauseExponent));
        outbox_.event({life.ref, true, std::string(failure), std::string(detail)});
      }
      if (then) then(life, outcome);
    }
    changed(entry);
  });
}

void JobSets::create(Entry& entry, manifest::Value body) {
  const std::string kind(body["kind"].text());
  ObjectRef ref{kind == "Service" ? &serviceKind() : findKind(body["apiVersion"].text(), kind), entry.key.first,
                std::string(body["metadata"]["name"].text())};
  if (kind == "Job") return send(entry, Create{std::move(ref), std::move(body)}, "JobCreationFailed");
  // One that exists is used as it is.
  send(entry, Create{std::move(ref), std::move(body)},
       kind == "Service" ? "HeadlessServiceCreationFailed" : "PVCCreationFailed",
       [](Life& life, WriteOutcome outcome) { life.hasCompanions &= outcome != WriteOutcome::Refused; });
}

// Exclusive placement is muster's own decision, and another scheduler would ignore the annotation.
void JobSets::claimIfExclusive(manifest::Value& job) const {
  if (schedulerNames_.empty() || !api::needsOwnDomain(job)) return;
  manifest::Value& podSpec = job.at("spec").at("template").at("spec");
  const std::string_view named = podSpec["schedulerName"].text("default-scheduler");
  if (std::ranges::count(schedulerNames_, named) > 0) return;
  if (named != "default-scheduler")
    refuse("exclusive placement needs schedulerName {}, not {:.63}, so no Job is made", schedulerNames_[0], named);
  podSpec.at("schedulerName") = schedulerNames_[0];
}

void JobSets::moveJobs(Entry& entry, const Moves& moves) {
  const Life& life = *entry.life;
  const auto refOf = [&](const std::string& name) {
    return ObjectRef{jobKind_, entry.key.first, name, entry.children.at(name).uid};
  };
  const auto jobAt = [&](Moves::Slot slot) {
    return api::childJob(life.object, *life.set, slot.role, slot.index, moves.attempt);
  };
  // In the foreground, so that no rank of the next attempt starts while its namesake still runs.
  for (const std::string& name : moves.remove) send(entry, Delete{refOf(name), true}, "JobDeletionFailed");
  // All are built first, so that a fault in one template starts none.
  std::vector<manifest::Value> jobs;
  for (const Moves::Slot slot : moves.create) claimIfExclusive(jobs.emplace_back(jobAt(slot)));
  for (manifest::Value& job : jobs) create(entry, std::move(job));
  for (const std::string& name : moves.suspend) {
    manifest::Value patch;
    patch.at("spec").at("suspend") = true;
    send(entry, Patch{refOf(name), std::move(patch)}, "JobUpdateFailed");
  }
  for (const Moves::Slot slot : moves.resume) {
    const std::string name = life.set->jobName(slot.role, slot.index);
    const Child& child = entry.children.at(name);
    manifest::Value patch;
    // The API server lets a Job's template change only while it has no start time.
    if (child.hasStartTime) {
      patch.at("status").at("startTime");
    } else {
      patch = api::resumePatch(child.schedulingFields, jobAt(slot));
    }
    send(entry, Patch{refOf(name), std::move(patch), child.hasStartTime}, "JobUpdateFailed");
  }
}

void JobSets::storeStatus(Entry& entry, Moves moves) {
  const Life& known = *entry.life;
  const std::string_view version = known.object["metadata"]["resourceVersion"].text();
  if (moves.status == known.object["status"]) return;
  if (version == known.storedVersion && moves.status == known.storedStatus) return;
  manifest::Value patch = manifest::Value::object({{"status", moves.status}});
  if (!version.empty()) patch.at("metadata").at("resourceVersion") = version;
  send(entry, Patch{known.ref, std::move(patch), true}, "StatusUpdateFailed",
       [this, status = std::move(moves.status), notices = std::move(moves.notices)](Life& life, WriteOutcome outcome) {
         if (outcome != WriteOutcome::Done) return;
         life.storedStatus = status;
         life.storedVersion = life.object["metadata"]["resourceVersion"].text();
         for (const Moves::Notice& notice : notices)
           outbox_.event({life.ref, notice.warning, notice.reason, notice.message});
       });
}

}  // namespace

std::unique_ptr<Reconciler> makeReconciler(const Context& context) { return std::make_unique<JobSets>(context); }

}  // namespace muster::control::jobset
