#include "control/history/tracker.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "control/history/job_notes.h"
#include "control/history/noticer.h"
#include "control/pods.h"
#include "dialect/core/fields.h"
#include "dialect/core/gpu_model.h"
#include "dialect/core/job_annotations.h"
#include "dialect/core/pod_end.h"
#include "dialect/history/open_attempt.h"
#include "dialect/kueue/names.h"

namespace muster::control {
namespace history {
namespace {

using dialect::Accelerators;
using dialect::AttemptProgress;
using dialect::Borrowing;
using dialect::failedByItself;
using dialect::OpenAttempt;
using dialect::Stay;
using dialect::workloadNamedBy;

// A new leader logs the attempts that ended this lately, since nobody else may have.
constexpr Duration kRecoveryWindow = kHour;
constexpr size_t kMostRecovered = 10'000;
// A leader holds so many attempts for a history that cannot be written yet.
constexpr size_t kMostUntaken = 100'000;

// Creation times are in whole seconds, so when muster saw a new object is the better guess.
Time arrivalOf(Time created, Time seen) { return seen > created && seen - created < 10 * kSecond ? seen : created; }

// This is as of the last commit.
bool wasOnNode(const TrackedPod& record) {
  return record.whereabouts == Whereabouts::Placed || record.whereabouts == Whereabouts::Leaving;
}

bool bindFailed(const TrackedPod& record) {
  return record.pod.node.empty() || (record.removed() && record.bindAssumed);
}

Attempt::FailedPod describeFailure(const TrackedPod& record) {
  const dialect::Pod& pod = record.pod;
  std::vector<const dialect::Pod*> members;
  if (record.group != nullptr) {
    for (const PodHandle& member : record.group->members) members.push_back(&member->pod);
  }
  Attempt::FailedPod failure{.pod = pod.name, .node = pod.node, .rank = dialect::rankInGang(pod, members)};
  if (pod.end) {
    failure.exitCode = pod.end->exitCode;
    failure.reason = fmt::format("{:.100}", pod.end->reason.view());
  }
  return failure;
}

class Tracker final : public AttemptTracker {
 public:
  explicit Tracker(Context& context) : context_(context) {}

  void observe(const ObjectRef& ref, const manifest::Value& object, Time arrival) override {
    notes_.observe(ref, object, arrival);
    noticer_.observe(ref, object);
    if (ref.kind->name == "Queue" || ref.kind->name == "ClusterQueue") borrowing_.noteQuotaChange(ref.name);
  }
  void forget(const ObjectRef& ref) override {
    notes_.forget(ref);
    noticer_.forget(ref);
  }

  void prepare(Time now) override {
    if (leadingSince_ != kNever) return;
    leadingSince_ = now;
    borrowing_.noteQuotaChange();
  }

  void conclude(const model::Decisions& decisions, Time /*now*/) override {
    for (const model::Eviction& eviction : decisions.evictions) {
      const Symbol message = eviction.message;
      for (const model::PodId id : eviction.pods) evicted_[&context_.pods.byId(id)] = message;
    }
  }

  Time nextStep() const override { return noticer_.hasNews() ? 0 : kNever; }

  // A pod that is removed loses its group in the commit, and a new one gets its group there.
  void beforeCommit(Time now) override {
    now_ = now;
    for (const PodHandle& record : context_.agenda.sorted()) {
      if (record->seen == 0) record->seen = now;
      if (record->accounted || (record->pod.node.empty() && !participants_.contains(record.get()))) continue;
      const bool wasPlaced = wasOnNode(*record);
      if (record->removed()) {
        follow(*record, wasPlaced);
      } else {
        changed_.emplace_back(record, wasPlaced);
      }
    }
  }

  void afterCommit() override {
    const auto startOf = [](const auto& change) { return change.first->pod.started; };
    if (!std::ranges::is_sorted(changed_, {}, startOf)) std::ranges::stable_sort(changed_, {}, startOf);
    for (const auto& [record, wasPlaced] : std::exchange(changed_, {})) follow(*record, wasPlaced);
    evicted_.clear();
    borrowing_.settle(now_);
    for (const auto& open : std::exchange(emptied_, {})) {
      if (open->empty()) close(open);
    }
    noticer_.conclude(now_);
    const auto isOld = [&] {
      return !context_.options.allPastAttempts && ended_.front().ended < now_ - kRecoveryWindow;
    };
    for (; !ended_.empty(); ended_.pop_front()) {
      if (isOld()) continue;
      if (leadingSince_ != kNever) {
        announce(ended_.front());
      } else if (ended_.size() <= kMostRecovered) {
        break;
      }
    }
  }

  std::vector<Attempt> running() override {
    std::vector<const TrackedPod*> unfollowed;
    context_.pods.forEach([&](const TrackedPod& record) {
      if (wasOnNode(record) && !record.accounted && !bindFailed(record) && concerns(record))
        unfollowed.push_back(&record);
    });
    std::ranges::sort(unfollowed, {}, [](const TrackedPod* it) { return std::pair(it->pod.started, it->serial); });
    for (const TrackedPod* record : unfollowed) {
      if (!participants_.contains(record)) join(*record, now_);
    }
    std::vector<Attempt> attempts;
    for (const auto& [key, open] : latest_) attempts.push_back(open->record());
    std::ranges::sort(attempts, {}, [](const Attempt& it) { return std::tie(it.started, it.namespaceName, it.name); });
    return attempts;
  }

  std::vector<AttemptProgress> takeProgress(Time now) override {
    now = std::max(now, now_);
    borrowing_.noteQuotaChange();
    borrowing_.settle(now);
    HashMap<OpenAttempt*, std::vector<const Stay*>> stays;
    for (const auto& [record, own] : participants_) {
      const Attempt& attempt = own.attempt->record();
      if (attempt.gpus.most + attempt.tpus.most > 0) stays[own.attempt.get()].push_back(&own.stay);
    }
    countSpares(stays, now);
    std::vector<AttemptProgress> all;
    std::ranges::move(std::exchange(untaken_, {}), std::back_inserter(all));
    const auto ended = std::ssize(all);
    for (const auto& [open, running] : stays) {
      const bool changed = open->changed();
      AttemptProgress& progress = all.emplace_back(open->takeProgress());
      if (changed) progress.record = open->soFar(running, now);
    }
    std::ranges::sort(all.begin() + ended, all.end(), {}, &AttemptProgress::serial);
    return all;
  }

 private:
  struct Participant {
    std::shared_ptr<OpenAttempt> attempt;
    Stay stay;
    // The history has been told this of the pod.
    dialect::HoldChange metered;
    bool ran = false;
    // Nothing says yet why the pod is being deleted.
    bool unexplained = false;
  };

  // A Workload's pods leave its group when it is evicted or has finished, so its name is what holds them together.
  static GroupKey keyOf(const TrackedPod& record) {
    const std::string_view workload = workloadNamedBy(record.pod);
    return workload.empty() ? record.group->key : dialect::workloadKey(record.pod.namespaceName, workload);
  }

  const JobNotes::Note* workloadNote(const TrackedPod& record) const {
    const std::string_view name = workloadNamedBy(record.pod);
    return name.empty() ? nullptr : notes_.findWorkload({workloadKind_, record.pod.namespaceName, std::string(name)});
  }

  bool concerns(const TrackedPod& record) const {
    if (record.ours) return record.group != nullptr && record.ownersKnown();
    return !workloadNamedBy(record.pod).empty() && !context_.peers.kueue &&
           context_.confinement.covers(record.pod.namespaceName);
  }

  // The other pods are picked up when one of their gang stops.
  bool followedWhileRunning(const TrackedPod& record) const {
    if (!record.pod.spec->claims.empty() || !workloadNamedBy(record.pod).empty()) return true;
    const Group& group = *record.group;
    const bool counts = !group.queue.empty() || context_.options.keepsHistory;
    if (counts && model::usesAccelerators(*record.pod.spec->needs)) return true;
    if (context_.options.onNotice && !annotationOfJob(record.pod, dialect::kNotifyAnnotation).empty()) return true;
    return !latest_.empty() && latest_.contains(group.key);
  }

  // The controller comes first, and the chain goes on while owners exist or have pods. Another scheduler's pod is
  // attached to none.
  std::vector<const OwnerEntry*> ownersOf(const dialect::Pod& pod) const {
    constexpr size_t kLongestChain = 4;
    std::vector<const OwnerEntry*> chain;
    for (const dialect::OwnerReference* next = &pod.owner; !next->kind.empty() && chain.size() < kLongestChain;) {
      const OwnerEntry* entry = context_.owners.find(pod.namespaceName, *next);
      if (entry == nullptr) break;
      chain.push_back(entry);
      next = &entry->owner->parent;
    }
    return chain;
  }

  // muster may patch the kinds that can queue.
  const OwnerEntry* holderOf(const dialect::Pod& pod) const {
    const OwnerEntry* holder = nullptr;
    for (const OwnerEntry* entry : ownersOf(pod)) {
      if (entry->owner->kind->canQueue()) holder = entry;
    }
    return holder;
  }

  // The result is null for a plain pod. A CronJob is no job, but each of its Jobs is.
  const OwnerEntry* jobOf(const dialect::Pod& pod) const {
    const std::vector<const OwnerEntry*> chain = ownersOf(pod);
    for (const OwnerEntry* entry : chain | std::views::reverse) {
      if (isSubmitted(*entry->owner->kind)) return entry;
    }
    return chain.empty() ? nullptr : chain.back();
  }

  // The top owner has the first word. A pod with an owner has none, since anyone may write its template.
  std::string_view annotationOfJob(const dialect::Pod& pod, std::string_view key) const {
    std::string_view value = pod.owner.kind.empty() ? dialect::annotationOf(pod, key) : std::string_view();
    for (const OwnerEntry* entry : ownersOf(pod)) {
      if (const std::string_view own = dialect::valueOf(entry->owner->annotations, key); !own.empty()) value = own;
    }
    return value;
  }

  Attempt describe(const TrackedPod& record) {
    const dialect::Pod& pod = record.pod;
    Attempt attempt = describeGang(record);
    attempt.user = fmt::format("{:.253}", annotationOfJob(pod, dialect::kUserAnnotation));
    const OwnerEntry* job = jobOf(pod);
    if (job != nullptr) {
      attempt.job = {job->key.kind, job->key.name, job->owner->self.uid};
    } else if (!pod.owner.kind.empty()) {
      attempt.job = {pod.owner.kind, pod.owner.name, pod.owner.uid};
    } else {
      attempt.job = {attempt.kind, attempt.name, attempt.kind.view() == "Pod" ? pod.uid : ""};
    }
    if (job == nullptr || !isSubmitted(*job->owner->kind)) {
      noticer_.adopt(attempt, job != nullptr ? job->owner->self.apiVersion : "v1",
                     annotationOfJob(pod, dialect::kNotifyAnnotation));
    }
    return attempt;
  }

  Attempt describeGang(const TrackedPod& record) {
    const dialect::Pod& pod = record.pod;
    Attempt attempt{.namespaceName = pod.namespaceName, .submitted = pod.created, .started = pod.started};
    if (!workloadNamedBy(record.pod).empty()) {
      const std::string_view podGroup = dialect::kueue::podGroupOf(pod);
      attempt.kind = podGroup.empty() ? "Pod" : "Workload";
      attempt.name = podGroup.empty() ? std::string_view(pod.name) : podGroup;
      if (const OwnerEntry* job = holderOf(pod))
        std::tie(attempt.kind, attempt.name) = std::pair(job->key.kind, job->key.name);
      attempt.queueId = dialect::kueue::clusterQueueOf(pod);
      if (const JobNotes::Note* note = workloadNote(record); note != nullptr && !note->admitted.queueId.empty()) {
        attempt.queueId = note->admitted.queueId;
        attempt.flavor = note->admitted.flavors;
        attempt.priority = note->admitted.priority;
        attempt.submitted = note->admitted.created;
      }
      if (record.group != nullptr) attempt.minimum = record.group->minimumPods;
      return attempt;
    }
    const Group& group = *record.group;
    const model::Gang& gang = context_.engine.untimed().gang(group.id);
    attempt.kind = group.key.kind();
    attempt.name = group.key.name;
    attempt.queueId = group.queue;
    attempt.priority = gang.priority;
    attempt.preemptible = group.preemptible;
    attempt.minimum = group.minimumPods;
    if (group.created > 0) attempt.submitted = group.created;
    attempt.hadTopology = std::ranges::any_of(gang.subgroups, [](const auto& it) { return it.topology.required >= 0; });
    if (group.object) attempt.holders.push_back(group.object->ref);
    return attempt;
  }

  // The result is empty if nothing says.
  Stop whyStopped(const TrackedPod& record) const {
    if (!record.lostBecause.empty()) return {Attempt::Ending::Evicted, record.lostBecause};
    if (const auto found = evicted_.find(&record); found != evicted_.end())
      return {Attempt::Ending::Evicted, found->second};
    if (const JobNotes::Note* note = workloadNote(record); note != nullptr && note->stop) return note->stop;
    const std::vector<const OwnerEntry*> chain = ownersOf(record.pod);
    for (const OwnerEntry* entry : chain | std::views::reverse) {
      const JobNotes::Note* note = notes_.find(entry->ref());
      if (note != nullptr && note->stop) return note->stop;
      const bool deleted = entry->deleted || (note != nullptr && note->deleting);
      if (!deleted && !entry->owner->suspended) continue;
      const std::string owner = fmt::format("{} {}", entry->key.kind.view(), entry->key.name.view());
      if (deleted) return {Attempt::Ending::Deleted, owner + " was deleted"};
      return {Attempt::Ending::Suspended, owner + " was suspended"};
    }
    return {};
  }

  // Most ends are known in whole seconds. For a pod that was being watched, this clock says when in that second.
  Time endOf(const dialect::Pod& pod, bool watched) const {
    Time end = watched || !pod.finished() ? now_ : pod.started;
    if (pod.end && pod.end->at > 0) {
      end = std::min(now_, watched ? dialect::latestMomentOf(pod.end->at) : pod.end->at);
    }
    return std::max(end, pod.started);
  }

  // Claims get their devices after the engine has chosen a node.
  void countAccelerators(const TrackedPod& record, Participant& own) {
    const dialect::Pod& pod = record.pod;
    const model::Needs& needs = *pod.spec->needs;
    Accelerators held =
        dialect::acceleratorsOf(needs, needs.gpuShare.memoryMib > 0 ? context_.topologies.findNode(pod.node) : nullptr);
    if (!pod.spec->claims.empty() && record.id != model::kNone)
      own.stay.claimedGpus =
          model::amountOf(context_.engine.untimed().pod(record.id).needs->requests, model::kClaimedGpu);
    held.gpus += own.stay.claimedGpus * model::kWholeDevice;
    if (held == own.stay.held) return;
    const model::Node* node = context_.topologies.findNode(pod.node);
    if (const model::Label* label = node != nullptr ? dialect::findModel(node->labels) : nullptr)
      own.stay.model = label->value;
    own.attempt->hold(std::exchange(own.stay.held, held), -1, borrowing_);
    own.attempt->hold(held, 1, borrowing_);
  }

  // A pod's start and its devices may both turn out to differ from what was first thought.
  void meter(Participant& own, const dialect::HoldChange& holding) {
    if (!context_.options.keepsHistory || holding == own.metered) return;
    own.attempt->meter(own.metered.undoneAt(own.metered.at));
    own.attempt->meter(holding);
    own.metered = holding;
  }

  // A spare counts as its gang's largest pod, which is what its queue is charged.
  void countSpares(const HashMap<OpenAttempt*, std::vector<const Stay*>>& stays, Time now) {
    HashMap<const OpenAttempt*, int> counts;
    for (const auto& [id, history] : context_.engine.untimed().healing()) {
      const Group* group = context_.groups.ofGang(id);
      const auto open = group != nullptr ? latest_.find(group->key) : latest_.end();
      if (open != latest_.end()) counts[open->second.get()] = static_cast<int>(history.spares.size());
    }
    const bool tookOver = !std::exchange(sparesCounted_, true);
    for (const auto& [open, running] : stays) {
      if (!open->keepsSpares() && !counts.contains(open)) continue;
      const auto sizeOf = [](const Stay* it) { return std::tuple(it->held.gpus + it->held.tpus, it->model); };
      // One that is found with spares is taken to have had them from its start.
      open->keepSpares(counts[open], *std::ranges::max(running, {}, sizeOf), tookOver ? open->record().started : now);
    }
  }

  void enrol(const TrackedPod& record, const std::shared_ptr<OpenAttempt>& open) {
    const dialect::Pod& pod = record.pod;
    Participant& made = participants_[&record];
    made = {open,
            {.spec = pod.spec,
             .timeLimit = pod.spec->timeLimit,
             .arrived = arrivalOf(pod.created, record.seen),
             .started = pod.started}};
    if (const auto index = dialect::parseInteger(dialect::labelOf(pod, dialect::kCompletionIndexLabel)))
      made.stay.index = {pod.owner.name, *index};
    // A queued job waits before it has pods.
    if (const JobNotes::Note* note = workloadNote(record); note != nullptr && note->admitted.created > 0)
      made.stay.arrived = arrivalOf(note->admitted.created, note->seen);
    if (const OwnerEntry* holder = holderOf(pod)) {
      open->addHolder(holder->ref());
      made.stay.timeLimit = std::min(made.stay.timeLimit, holder->owner->timeLimit);
    }
    open->join(made.stay);
    countAccelerators(record, made);
    meter(made, {pod.started, made.stay.model, made.stay.held});
  }

  void join(const TrackedPod& record, Time until) {
    GroupKey key = keyOf(record);
    std::shared_ptr<OpenAttempt>& latest = latest_[key];
    if (latest && latest->takes(record.pod.started)) return enrol(record, latest);
    latest = std::make_shared<OpenAttempt>(std::move(key), describe(record), ++lastSerial_);
    enrol(record, latest);
    if (latest->key().ofWorkload()) return;
    // These members have run without being followed until now. Some may have stopped in this very commit.
    const auto ranBeside = [&](const TrackedPod& member) {
      return wasOnNode(member) && !member.accounted && !bindFailed(member) && !participants_.contains(&member) &&
             (member.pod.started < until || member.pod.started == record.pod.started);
    };
    if (record.group->placed == 0) return;
    for (const PodHandle& member : record.group->members) {
      if (ranBeside(*member)) enrol(*member, latest);
    }
  }

  void follow(TrackedPod& record, bool wasPlaced) {
    const dialect::Pod& pod = record.pod;
    const bool ended = record.removed() || pod.finished();
    const bool enrolled = participants_.contains(&record);
    const bool watched = enrolled || wasPlaced;
    if (!enrolled) {
      if (bindFailed(record) || !concerns(record)) return;
      if (!ended && !pod.terminating() && !followedWhileRunning(record)) return;
      // This is another scheduler's work, from before muster took over.
      if (ended && !watched && !context_.options.allPastAttempts && record.ours && !pod.boundByMuster) return;
      join(record, ended ? endOf(pod, watched) : now_);
    }
    Participant& own = participants_.at(&record);
    Stay& stay = own.stay;
    if (bindFailed(record)) {
      if (stay.stopped == kNever) own.attempt->unplace(0);
      own.attempt->retract();
      meter(own, {});
      return vacate(record, own);
    }
    stay.started = pod.started;
    if (!ended && !pod.spec->claims.empty()) countAccelerators(record, own);
    meter(own, {stay.started, stay.model, stay.held});
    if (pod.phase != dialect::PodPhase::Pending && !std::exchange(own.ran, true))
      noticer_.noteRunning(own.attempt->record(), enrolled ? now_ : pod.started);
    bool failed = stay.stopped == kNever && failedByItself(pod);
    if (ended || pod.terminating()) {
      noteStop(record, own, failed, watched);
    } else if (stay.stopped != kNever) {
      stay.stopped = kNever;
      own.attempt->replace();
    }
    if (!ended) return;
    stay.ended = endOf(pod, watched);
    if (own.unexplained)
      stay.stop = {Attempt::Ending::Deleted, fmt::format("pod {} on node {} was deleted", pod.name, pod.node.view())};
    // The pod's Job deleted it for a peer's failure, and only then did its kubelet tell that it had failed before.
    if (!failed && stay.stop.outcome == Attempt::Ending::Failed && failedByItself(pod) && stay.ended < stay.stopped) {
      failed = true;
      stay.stopped = stay.ended;
      stay.stop = {Attempt::Ending::Failed};
    }
    const dialect::FailureDescriber describeIt = [&] { return describeFailure(record); };
    if (watched && dialect::wentDownWithNode(pod, context_.topologies.findNode(pod.node)))
      own.attempt->noteNodeFailure(describeIt);
    own.attempt->leave(stay, failed ? describeIt : nullptr);
    own.attempt->meter(own.metered.undoneAt(stay.ended));
    if (watched && leadingSince_ == kNever) own.attempt->foldChangesBefore(now_ - kRecoveryWindow);
    record.accounted = true;
    vacate(record, own);
  }

  void noteStop(const TrackedPod& record, Participant& own, bool failed, bool watched) {
    Stay& stay = own.stay;
    if (stay.stopped == kNever) {
      stay.stopped = failed || record.succeeded() ? endOf(record.pod, watched) : now_;
      stay.stop = failed ? Stop{Attempt::Ending::Failed} : Stop();
      own.unexplained = !failed && !record.succeeded();
      own.attempt->unplace(stay.stopped);
    }
    // The change to its job may be seen after that to the pod.
    if (!own.unexplained) return;
    stay.stop = whyStopped(record);
    own.unexplained = !stay.stop;
  }

  void vacate(const TrackedPod& record, Participant& own) {
    own.attempt->hold(own.stay.held, -1, borrowing_);
    if (own.attempt->empty()) emptied_.push_back(own.attempt);
    participants_.erase(&record);
  }

  void close(const std::shared_ptr<OpenAttempt>& open) {
    if (const auto found = latest_.find(open->key()); found != latest_.end() && found->second == open)
      latest_.erase(found);
    // An attempt can be emptied twice in one commit.
    if (open->record().namespaceName.empty()) return;
    std::optional<Attempt> attempt = open->finish();
    if (context_.options.keepsHistory) {
      AttemptProgress& progress = untaken_.emplace_back(open->takeProgress());
      progress.ended = true;
      progress.record = attempt;
      if (attempt) progress.record->recovered = attempt->ended < leadingSince_;
      if (untaken_.size() > (leadingSince_ == kNever ? kMostRecovered : kMostUntaken)) untaken_.pop_front();
    }
    if (!attempt) return;
    noticer_.noteEnd(*attempt);
    ended_.push_back(std::move(*attempt));
  }

  bool exists(const ObjectRef& holder) const {
    if (holder.kind->role != Role::Owner) {
      const Group* group = context_.groups.find(podGroupKey(holder));
      return group != nullptr && group->object && group->object->ref.uid == holder.uid;
    }
    const OwnerEntry* entry =
        context_.owners.find({holder.namespaceName, holder.kind->group, holder.kind->name, holder.name});
    return entry != nullptr && entry->owner && !entry->deleted && entry->owner->self.uid.view() == holder.uid;
  }

  void announce(Attempt& attempt) {
    attempt.recovered = attempt.ended < leadingSince_;
    context_.options.onAttempt(attempt);
    if (attempt.outcome == Attempt::Ending::Succeeded && !attempt.firstFailure) return;
    for (const ObjectRef& holder : attempt.holders) {
      if (exists(holder)) notes_.keep(holder, attempt);
    }
  }

  Context& context_;
  const Kind* workloadKind_ = findKind(dialect::kueue::kApiVersion, "Workload");
  JobNotes notes_{context_.outbox};
  Noticer noticer_{context_.options, context_.confinement};
  Borrowing borrowing_{context_.queues.directory()};
  HashMap<const TrackedPod*, Participant> participants_;
  // This has each gang's newest attempt, while that is open.
  HashMap<GroupKey, std::shared_ptr<OpenAttempt>> latest_;
  std::deque<Attempt> ended_;
  std::deque<AttemptProgress> untaken_;
  bool sparesCounted_ = false;
  Time leadingSince_ = kNever;
  Time now_ = 0;
  uint64_t lastSerial_ = 0;

  // These last for one commit. With each pod goes whether it was on its node before.
  std::vector<std::pair<PodHandle, bool>> changed_;
  HashMap<const TrackedPod*, Symbol> evicted_;
  std::vector<std::shared_ptr<OpenAttempt>> emptied_;
};

}  // namespace
}  // namespace history

std::unique_ptr<AttemptTracker> makeAttemptTracker(Context& context) {
  return std::make_unique<history::Tracker>(context);
}

}  // namespace muster::control
