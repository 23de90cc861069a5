#include "control/controller.h"

#include <algorithm>

#include "base/error.h"
#include "control/assembly/parts.h"
#include "control/jobset/job_sets.h"
#include "control/node_care.h"
#include "control/overview/overview.h"
#include "control/provisioning/provisioning.h"
#include "control/stop_marks.h"
#include "control/successors/successors.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/config.h"

namespace muster::control {
namespace {

// The first decision waits this long for the owners of the pods that exist, without which queues are undercharged.
// It waits for the first trials too, or the order of their answers would be the order of admission.
constexpr Duration kStartupPatience = 10 * kSecond;

// Fair sharing and blocking are settings of Kueue's Configuration.
Options withConfiguredAdmission(Options options) {
  if (!options.kueue) return options;
  model::AdmissionSettings& settings = options.settings.admission;
  settings.statesReadinessTimeout = !options.kueue->leavesReadinessToMuster();
  settings.oneAtATime = options.kueue->waitForPodsReady && options.kueue->waitForPodsReady->blockAdmission;
  if (const auto& fairSharing = options.kueue->fairSharing) {
    settings.fairSharing = true;
    settings.fairRules.clear();
    if (fairSharing->lessThanOrEqualToFinalShare) settings.fairRules.push_back(model::FairRule::AtMostFinalShare);
    if (fairSharing->lessThanInitialShare) settings.fairRules.push_back(model::FairRule::BelowInitialShare);
  }
  return options;
}

}  // namespace

Controller::Parts::Parts(Options chosen)
    : options(withConfiguredAdmission(std::move(chosen))),
      engine(options.settings, options.stopwatch),
      jobSets(jobset::makeReconciler(context)),
      provisioning(makeProvisioning(outbox, peers, [this](const Kind& kind) { return context.serves(kind); })),
      admission(makeQueuedJobs(context)),
      successors(makeSuccessors(context, *admission)),
      stopMarks(makeStopMarks(context)),
      attempts(options.onAttempt ? makeAttemptTracker(context) : nullptr),
      nodeCare(makeNodeCare(context)),
      growth(makeGrowth(context, [this](Time now) { reporter.noteChange(now); })),
      reconcilers{jobSets.get(),     provisioning.get(), admission.get(), successors.get(),
                  attachments.get(), stopMarks.get(),    attempts.get(),  nodeCare.get(),
                  growth.get(),      &forecasts,         &nativeGroups,   &healer} {
  std::erase(reconcilers, nullptr);
}

AttachmentHooks Controller::Parts::attachmentHooks() {
  return {
      .sendBind = [this](TrackedPod& record, Time now) { pods.sendBind(record, now); },
      .takeBack = [this](TrackedPod& record, std::string_view reason, Time now) { pods.takeBack(record, reason, now); },
      .templatesChanged = [this] { groups.lookUpTemplatesAgain(); },
      .podsChanged = [this] { pods.forEach([this](TrackedPod& record) { agenda.touch(record); }); }};
}

NativeGroups::Hooks Controller::Parts::nativeGroupHooks() {
  const auto whyWaiting = [this](const TrackedPod& record) {
    std::string own = Pods::ownObstacle(record).message;
    return !own.empty() || record.group == nullptr ? own : groups.explain(*record.group).message;
  };
  return {whyWaiting, [this](model::PodId id) -> const TrackedPod& { return pods.byId(id); }};
}

// Returns when the next step is due, apart from the timers of the brakes and the reconcilers.
Time Controller::Parts::nextDecision() {
  if (hasChanges() || !outbox.empty()) return lastStep;
  const Time decision = deciding ? engine.untimed().nextDecision() : firstStep + kStartupPatience;
  return std::min({decision, agenda.nextTimer(), evictions.nextTimer()});
}

// Returns the time, which never steps back as the wall clock can.
Time Controller::Parts::commitChanges(Time now, bool leading) {
  now = lastStep = std::max(now, lastStep);
  agenda.fireTimers(now);
  if (brakes.advance(now)) reporter.noteChange(now);
  if (confinement.takeChange()) {
    pods.reconsiderOwnership();
    for (const auto& reconciler : reconcilers) reconciler->peersChanged();
  }
  if (leading) {
    for (const auto& reconciler : reconcilers) reconciler->prepare(now);
  }
  // The engine also acts by the clock alone, as when it makes a reservation.
  if (hasChanges() || engine.untimed().nextDecision() <= now) reporter.noteChange(now);
  nodesChanged = false;

  const bool prioritiesChanged = priorities.commit();
  const bool queuesEdited = queues.changed();
  const bool queuesChanged = queues.commit();
  if (queuesEdited) attachments->setQueues(queues.directory().usable());
  const bool topologiesChanged = topologies.commit();
  if (prioritiesChanged) groups.forgetPodPriorities();
  if (prioritiesChanged || queuesChanged || topologiesChanged) groups.lookUpAllAgain();
  if (std::exchange(forecastRevision, forecasts.revision()) != forecasts.revision()) groups.lookUpTemplatesAgain();
  pods.touchNamespaces(budgets.takeNewNamespaces());
  for (TrackedPod* record : budgets.takeReselected()) agenda.touch(*record);
  commitPods(now);
  healer.follow(now, leading);
  return now;
}

void Controller::Parts::commitPods(Time now) {
  if (attempts != nullptr) attempts->beforeCommit(now);
  for (const GroupHandle& group : pods.commit(now)) reporter.noteGroup(*group, now);
  if (attempts != nullptr) attempts->afterCommit();
  budgets.commit();
}

void Controller::Parts::decide(Time now) {
  firstStep = std::min(firstStep, now);
  deciding |= (!owners.awaitsAny() && !forecasts.awaitsAny()) || now >= firstStep + kStartupPatience;
  if (!deciding) return;
  brakes.apply();
  groups.beforeDecision();
  if (healer.giveUpLostPods(now)) commitPods(now);
  healer.releaseGangs(now);
  const model::Decisions decisions = engine->decide(now);
  brakes.count(decisions);
  groups.afterDecision(decisions, now);
  for (const model::Binding& binding : decisions.bindings) pods.bind(binding);
  evictions.start(decisions.evictions);
  for (const model::Nomination& nomination : decisions.nominations) pods.nominate(nomination);
  for (const auto& reconciler : reconcilers) reconciler->conclude(decisions, now);
}

Step Controller::Parts::takeStep() {
  Step step = outbox.take();
  if (options.namespaceSelector.empty()) return step;
  for (Write& write : std::exchange(step.writes, {})) {
    if (confinement.permits(write)) {
      step.writes.push_back(std::move(write));
    } else {
      outbox.settle(write.id, WriteOutcome::Refused, "its namespace is outside --namespace-selector");
    }
  }
  std::erase_if(step.problems, [&](const Problem& problem) {
    return !problem.object.namespaceName.empty() && !confinement.covers(problem.object.namespaceName);
  });
  return step;
}

Controller::Controller(const Options& options) : parts_(std::make_unique<Parts>(options)) {}

Controller& Controller::operator=(Controller&& other) noexcept = default;

Controller::~Controller() = default;

void Controller::ownerUnreadable(const OwnerRequest& request) { parts_->owners.markUnreadable(request); }

bool Controller::awaitsOwner(const OwnerRequest& request) const { return parts_->owners.awaits(request); }

void Controller::answerTrial(uint64_t id, int status, const manifest::Value& pod, std::string_view message) {
  parts_->forecasts.answer(id, status, pod, message);
}

void Controller::answerEvents(const ObjectRef& pod, std::span<const manifest::Value> events) {
  parts_->healer.answerEvents(pod, events);
}

void Controller::setPeers(const Peers& peers) {
  if (parts_->peers == peers) return;
  parts_->peers = peers;
  for (const auto& reconciler : parts_->reconcilers) reconciler->peersChanged();
}

void Controller::setServed(const Kind& kind, bool served) {
  if (parts_->context.serves(kind) == served) return;
  if (served) {
    parts_->context.served.insert(&kind);
  } else {
    parts_->context.served.erase(&kind);
  }
  for (const auto& reconciler : parts_->reconcilers) reconciler->peersChanged();
}

Brakes& Controller::brakes() { return parts_->brakes; }

Overview Controller::overview() { return {*this, parts_->context, *parts_->admission}; }

GangTimers& Controller::gangTimers() { return parts_->groups.timers(); }

Step Controller::reconcile(Time now) {
  // A job that is resumed now makes its pods before the engine gives their room to others.
  parts_->evictions.advance(parts_->commitChanges(now, /*leading=*/true));
  return parts_->takeStep();
}

Step Controller::catchUp(Time now) {
  parts_->engine->catchUp(parts_->commitChanges(now, /*leading=*/false));
  return parts_->takeStep();
}

Step Controller::step(Time now) {
  Parts& parts = *parts_;
  now = parts.commitChanges(now, /*leading=*/true);
  parts.evictions.advance(now);
  parts.decide(now);
  // Answers and reports must describe the decisions just made.
  if (!parts.agenda.empty()) {
    parts.reporter.noteChange(now);
    parts.commitPods(now);
  }
  return parts.takeStep();
}

void Controller::settle(WriteId id, WriteOutcome outcome, std::string_view detail) {
  parts_->outbox.settle(id, outcome, detail);
}

Step Controller::moreWrites() { return parts_->takeStep(); }

size_t Controller::unsentBinds() const { return parts_->pods.unsentBinds(); }

Time Controller::nextStep() const {
  Parts& parts = *parts_;
  Time next = std::min(parts.nextDecision(), parts.brakes.nextTimer());
  for (const Reconciler* reconciler : parts.reconcilers) {
    // These two act only around a decision.
    if (parts.deciding || (reconciler != parts.growth.get() && reconciler != &parts.healer))
      next = std::min(next, reconciler->nextStep());
  }
  return std::clamp(next, parts.lastStep, kNever);
}

bool Controller::idle() const {
  Parts& parts = *parts_;
  const bool brakeMayOpen = parts.brakes.nextTimer() != kNever && evictionLimitOf(parts.options) != kNoEvictionLimit;
  return parts.nextDecision() >= kNever && !brakeMayOpen && std::ranges::all_of(parts.reconcilers, &Reconciler::idle);
}

void Controller::keepReports() { parts_->outbox.keepReports(); }

std::vector<Report> Controller::takeReports(Time now, size_t limit) {
  Parts& parts = *parts_;
  if (!parts.deciding) return {};
  // The two take turns, so that neither backlog holds up the other.
  parts.admissionReportsFirst = !parts.admissionReportsFirst;
  std::vector<Report> reports;
  parts.nativeGroups.addReports(now, limit / 2 + 1, reports);
  if (parts.admissionReportsFirst) parts.admission->addReports(now, limit, reports);
  std::ranges::move(parts.reporter.take(now, limit - std::min(limit, reports.size())), std::back_inserter(reports));
  if (!parts.admissionReportsFirst) parts.admission->addReports(now, limit, reports);
  std::erase_if(reports, [&](const Report& report) { return !parts.confinement.permits(report); });
  return reports;
}

Time Controller::nextReport() const {
  if (!parts_->deciding) return kNever;
  return std::min({parts_->reporter.next(), parts_->admission->nextReport(), parts_->nativeGroups.nextReport()});
}

void Controller::reportFailed(const Report& report) { parts_->reporter.retry(report); }

Membership Controller::membership(const Symbol& namespaceName, std::string_view pod) const {
  const TrackedPod* record = parts_->pods.find(namespaceName, pod);
  if (record == nullptr || !record->ours || record->group == nullptr) return {};
  const Group& group = *record->group;
  return {group.key.name, std::string(queueNameOf(group.queue)), group.queue};
}

model::Explanation Controller::explain(const Symbol& namespaceName, std::string_view pod) {
  const TrackedPod* record = parts_->pods.find(namespaceName, pod);
  if (record == nullptr || record->currentWhereabouts() != Whereabouts::Waiting) return {};
  if (!parts_->confinement.covers(namespaceName)) {
    return {.blocker = model::Blocker::Constraint, .message = "its namespace is outside --namespace-selector"};
  }
  if (!record->ours) {
    return {.blocker = model::Blocker::Constraint,
            .message = fmt::format("it is left to the scheduler \"{}\"", record->pod.spec->schedulerName.view())};
  }
  if (record->pod.spec->gated) {
    model::Explanation queued = explainWaiting(kindFor(Role::Pod), namespaceName, pod);
    if (!queued.message.empty()) return queued;
  }
  model::Explanation own = Pods::ownObstacle(*record);
  return !own.message.empty() || record->group == nullptr ? own : parts_->pods.explainGroup(*record->group);
}

model::Advice Controller::advise(const Symbol& namespaceName, std::string_view pod) {
  const TrackedPod* record = parts_->pods.find(namespaceName, pod);
  const bool engineKnows = record != nullptr && record->ours && record->id != model::kNone &&
                           record->currentWhereabouts() == Whereabouts::Waiting && record->group->obstacle.empty() &&
                           Pods::ownObstacle(*record).message.empty() &&
                           parts_->brakes.explainGang(record->group->id).message.empty();
  return engineKnows ? parts_->engine.untimed().advise(record->group->id) : model::Advice{explain(namespaceName, pod)};
}

std::optional<Silence> Controller::silenceOf(const Symbol& namespaceName, std::string_view pod) const {
  const TrackedPod* record = parts_->pods.find(namespaceName, pod);
  return record != nullptr ? parts_->healer.silenceOf(*record, parts_->lastStep) : std::nullopt;
}

std::vector<Symbol> Controller::sparesOf(const Symbol& namespaceName, std::string_view pod) const {
  const TrackedPod* record = parts_->pods.find(namespaceName, pod);
  if (record == nullptr || record->group == nullptr) return {};
  for (auto& [id, history] : parts_->engine.untimed().healing()) {
    if (id == record->group->id) return std::move(history.spares);
  }
  return {};
}

std::vector<Symbol> Controller::feasibleNodes(const Symbol& namespaceName, std::string_view pod) {
  const TrackedPod* record = parts_->pods.find(namespaceName, pod);
  if (record == nullptr || record->id == model::kNone || record->currentWhereabouts() != Whereabouts::Waiting)
    return {};
  if (!Pods::ownObstacle(*record).message.empty()) return {};
  return parts_->engine.untimed().feasibleNodes(record->id);
}

std::optional<UnacceptedGroup> Controller::unacceptedGroup(const Kind& kind, const Symbol& namespaceName,
                                                           std::string_view name) const {
  if (kind.role != Role::PodGroup || !kind.translator().podsWaitForPhase) return std::nullopt;
  const Group* group = parts_->groups.find({kind.dialect, namespaceName, std::string(name)});
  if (group == nullptr || !group->members.empty()) return std::nullopt;
  const dialect::QueueDirectory& queues = parts_->queues.directory();
  if (queues.admits(group->queue, group->spec->minResources)) return std::nullopt;
  const std::string queue(queueNameOf(group->queue));
  std::string reason = queues.obstacleOf(group->queue);
  if (reason.empty())
    reason = fmt::format("queue {} is closed, or spec.minResources is more than its capability", queue);
  return UnacceptedGroup{{group->key.name, queue, group->queue}, std::max(1, group->minimumPods), std::move(reason)};
}

std::vector<std::string> Controller::podsOf(const Kind& kind, const Symbol& namespaceName,
                                            std::string_view name) const {
  std::vector<std::string> names;
  const auto add = [&](const TrackedPod& record) {
    if (!record.removed()) names.push_back(record.pod.name);
  };
  if (kind.role == Role::Pod) {
    if (const TrackedPod* record = parts_->pods.find(namespaceName, name)) add(*record);
  } else if (kind.role == Role::Owner) {
    if (const OwnerEntry* entry = parts_->owners.find({namespaceName, kind.group, kind.name, name})) {
      for (const TrackedPod* record : entry->pods) add(*record);
    }
  } else if (kind.role == Role::NativeGroup) {
    for (const TrackedPod* record : parts_->nativeGroups.podsOf({&kind, namespaceName, std::string(name)}))
      add(*record);
  } else if (const Group* group = parts_->groups.find({kind.dialect, namespaceName, std::string(name)})) {
    for (const PodHandle& member : group->members) add(*member);
  }
  std::ranges::sort(names);
  return names;
}

const dialect::Pod* Controller::findPod(const Symbol& namespaceName, std::string_view name) const {
  const TrackedPod* record = parts_->pods.find(namespaceName, name);
  return record == nullptr ? nullptr : &record->pod;
}

const model::Node* Controller::findNode(const Symbol& name) const { return parts_->topologies.findNode(name); }

std::vector<model::QueueState> Controller::queues() { return parts_->engine.untimed().queues(); }

std::optional<Queueing> Controller::queueing(const Kind& kind, const Symbol& namespaceName, std::string_view name,
                                             bool withAdvice) {
  return parts_->admission->queueing({&kind, namespaceName, std::string(name)}, withAdvice);
}

model::Explanation Controller::explainWaiting(const Kind& kind, const Symbol& namespaceName, std::string_view name) {
  const std::optional<Queueing> place = queueing(kind, namespaceName, name);
  return place && place->stage < Queueing::Stage::Admitted ? place->advice.explanation : model::Explanation();
}

std::map<std::string, int64_t> Controller::workloadEvictions() const { return parts_->admission->evictions(); }

model::GpuCounts Controller::gpuCounts() { return parts_->engine.untimed().gpuCounts(); }

std::vector<Attempt> Controller::runningAttempts() {
  return parts_->attempts != nullptr ? parts_->attempts->running() : std::vector<Attempt>();
}

std::vector<dialect::AttemptProgress> Controller::takeProgress(Time now) { return parts_->attempts->takeProgress(now); }

int64_t Controller::claimedGpus(const Symbol& namespaceName, std::string_view pod) const {
  const TrackedPod* record = parts_->pods.find(namespaceName, pod);
  if (record == nullptr || record->id == model::kNone) return 0;
  return model::amountOf(parts_->engine.untimed().pod(record->id).needs->requests, model::kClaimedGpu);
}

double Controller::engineSeconds() const { return parts_->engine.seconds(); }

void Controller::checkInvariants() { parts_->engine.untimed().checkInvariants(); }

manifest::Value Controller::usageHistory() const {
  using manifest::Value;
  const model::UsageHistory history = parts_->engine.untimed().usageHistory();
  Value queues = Value::object();
  for (const model::PastUse& use : history.uses) queues.at(use.queue.view()).at(use.resource.view()) = use.fraction;
  return Value::object(
      {{"asOf", formatMicroTimestamp(history.asOf)}, {"seconds", history.seconds}, {"queues", std::move(queues)}});
}

void Controller::restoreUsageHistory(const manifest::Value& stored) {
  model::UsageHistory history{.asOf = dialect::decodeTime(stored["asOf"], 0), .seconds = stored["seconds"].number()};
  if (history.seconds < 0) refuse("seconds is negative");
  for (const auto& [queue, uses] : stored["queues"].members()) {
    for (const auto& [resource, fraction] : uses.members()) {
      if (fraction.number() < 0) refuse("the past use of {} is negative", queue);
      history.uses.push_back({queue, resource, fraction.number()});
    }
  }
  parts_->engine.untimed().restoreUsageHistory(history);
}

}  // namespace muster::control
