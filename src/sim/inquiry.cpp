#include "sim/inquiry.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/core/job_annotations.h"
#include "dialect/kueue/workload_status.h"
#include "sim/past_attempts.h"

namespace muster::sim {
namespace {

using dialect::PodPhase;

bool awaitsNode(const SimPod* pod) { return pod->live() && pod->pod.node.empty(); }

std::string wordsForEnd(const Ending& end) {
  if (end.result == Ending::Result::Succeeded) return "it has completed";
  if (end.result == Ending::Result::Other) return end.reason;
  return end.reason.empty() ? "it failed" : "it failed: " + end.reason;
}

Ending endOfPod(const SimPod& pod) {
  using enum Ending::Result;
  if (pod.pod.phase == PodPhase::Succeeded) return {Succeeded};
  if (pod.pod.phase != PodPhase::Failed) return {Other, pod.message.str()};
  const dialect::PodEnd* end = pod.pod.rest().end.get();
  if (!pod.message.empty() || end == nullptr) return {Failed, pod.message.str()};
  if (!end->exitCode) return {Failed, end->reason.str()};
  return {Failed, fmt::format("exit code {} ({})", *end->exitCode, end->reason.view())};
}

// For a PodGroup, or a kind whose status muster cannot read. A failed pod may have been replaced by one that succeeded.
Ending endOfPods(const std::vector<const SimPod*>& pods) {
  if (pods.size() == 1) return endOfPod(*pods[0]);
  const auto succeeded =
      std::ranges::count(pods, PodPhase::Succeeded, [](const SimPod* pod) { return pod->pod.phase; });
  if (succeeded == std::ssize(pods)) return {Ending::Result::Succeeded};
  return {Ending::Result::Other, fmt::format("{} of its {} succeeded", succeeded, counted(std::ssize(pods), "pod"))};
}

// Gathers the facts of one answer.
class Inquiry {
 public:
  Inquiry(Simulation& simulation, control::ObjectRef object)
      : simulation_(simulation), answer_{.object = std::move(object), .now = simulation.cluster().now()} {}

  Answer run(const std::vector<dialect::Attempt>& ended) && {
    findPods();
    countPods();
    findQueueing();
    describeState();
    answer_.attempts = attemptsOf(simulation_, answer_, ended);
    addFaults(simulation_, answer_);
    if (speaker_ != nullptr)
      answer_.spares = simulation_.controller().sparesOf(speaker_->pod.namespaceName, speaker_->pod.name);
    measureWait();
    return std::move(answer_);
  }

 private:
  using State = Answer::State;

  const StoredObject* stored(const control::ObjectRef& ref) const {
    return ref.kind == nullptr ? nullptr : simulation_.store().find(*ref.kind, ref.namespaceName.view(), ref.name);
  }

  const StoredObject* ownerOf(const SimPod& pod) const {
    const dialect::OwnerReference& owner = pod.pod.rest().owner;
    return stored(
        {control::findKind(owner.apiVersion.view(), owner.kind.view()), pod.pod.namespaceName, owner.name.str()});
  }

  const StalledPod* stallOf(const SimPod& pod) const {
    return simulation_.observations().stalled(pod.pod.namespaceName, pod.pod.name);
  }

  void findPods() {
    job_ = answer_.object;
    if (const StoredObject* workload = job_.kind == &workloadKind() ? stored(job_) : nullptr)
      job_ = jobOfWorkload(*workload);
    if (job_.kind == nullptr) return;
    pods_ = podsBeneath(simulation_, *job_.kind, job_.namespaceName, job_.name);
    if (!pods_.empty() || job_.kind->role != control::Role::Pod) return;
    // The controller forgets a pod that is gone.
    for (const SimPod& pod : simulation_.cluster().pods()) {
      if (pod.pod.name == job_.name && pod.pod.namespaceName == job_.namespaceName) pods_ = {&pod};
    }
  }

  // One pod speaks for the rest. During a rollout, the newest is in the queue that the workload names now.
  const SimPod* chooseSpeaker() const {
    const auto hasOwnObstacle = [](const SimPod* pod) { return awaitsNode(pod) && !pod->pod.spec->obstacle.empty(); };
    if (const auto pod = std::ranges::find_if(pods_, hasOwnObstacle); pod != pods_.end()) return *pod;
    if (const auto pod = std::ranges::find_if(pods_, awaitsNode); pod != pods_.end()) return *pod;
    const auto newest = std::find_if(pods_.rbegin(), pods_.rend(), [](const SimPod* pod) { return pod->live(); });
    if (newest != pods_.rend()) return *newest;
    return pods_.empty() ? nullptr : pods_.back();
  }

  void countPods() {
    answer_.pods = std::ssize(pods_);
    for (const SimPod* pod : pods_) {
      if (!pod->live()) continue;
      const bool runs = pod->holdsNode() && stallOf(*pod) == nullptr && !simulation_.cluster().isSilent(pod->pod.node);
      ++(runs ? answer_.runningPods : answer_.waitingPods);
    }
    speaker_ = chooseSpeaker();
    if (speaker_ == nullptr) return;
    answer_.membership = simulation_.controller().membership(speaker_->pod.namespaceName, speaker_->pod.name);
    if (!awaitsNode(speaker_)) return;
    answer_.waitingPod = speaker_->pod.name;
    answer_.schedulerMessage = speaker_->pod.rest().unschedulableMessage.view();
  }

  // A JobSet stands in line for its Jobs and their pods, and each pod of a Deployment stands there by itself.
  std::vector<control::ObjectRef> whoMayBeQueued() const {
    std::vector<control::ObjectRef> candidates{answer_.object};
    const auto addWithOwners = [&](const StoredObject* object) {
      if (object == nullptr) return;
      for (const StoredObject* each : withOwners(simulation_.store(), *object))
        candidates.push_back({each->kind, each->namespaceName, each->name});
    };
    addWithOwners(stored(job_));
    if (speaker_ == nullptr) return candidates;
    candidates.push_back({&control::kindFor(control::Role::Pod), speaker_->pod.namespaceName, speaker_->pod.name});
    addWithOwners(ownerOf(*speaker_));
    return candidates;
  }

  void findQueueing() {
    for (control::ObjectRef& candidate : whoMayBeQueued()) {
      answer_.queueing = simulation_.controller().queueing(*candidate.kind, candidate.namespaceName, candidate.name);
      if (!answer_.queueing) continue;
      const control::Queueing& place = *answer_.queueing;
      answer_.queued = std::move(candidate);
      answer_.membership = {answer_.queued.name, place.clusterQueue.empty() ? place.localQueue : place.clusterQueue,
                            place.queueId};
      workload_ = stored({&workloadKind(), answer_.object.namespaceName, place.workload});
      return;
    }
  }

  bool isItselfQueued() const {
    return answer_.queued.kind == answer_.object.kind && answer_.queued.name == answer_.object.name;
  }

  void describeState() {
    const StoredObject* job = stored(job_);
    if (job_.kind != nullptr) answer_.end = endOfJob(simulation_, job_);
    if (!answer_.end && workload_ != nullptr && isItselfQueued() && answer_.runningPods + answer_.waitingPods == 0)
      answer_.end = endOfJob(simulation_, {workload_->kind, workload_->namespaceName, workload_->name});
    if (answer_.end) return describeEnd(*answer_.end);
    if (describeSilence() || describePredecessors(job)) return;
    if (answer_.awaitsAdmission()) return describeAdmissionWait(job);
    if (job != nullptr && isSuspended(*job)) return describeSuspension(*job);
    if (describeRefusal(job) || (job != nullptr && describeUnacceptedGroup(*job))) return;
    if (!answer_.waitingPod.empty()) {
      answer_.state = State::Waiting;
    } else if (answer_.waitingPods > 0) {
      describeStall();
    } else if (answer_.runningPods > 0) {
      answer_.state = State::Running;
    } else {
      describeAbsence(job);
    }
  }

  void describeEnd(Ending end) {
    answer_.state = State::Finished;
    answer_.detail = wordsForEnd(end);
    answer_.end = std::move(end);
  }

  // Returns whether it has any that have yet to succeed.
  bool describePredecessors(const StoredObject* job) {
    if (job == nullptr || answer_.runningPods > 0) return false;
    for (const StoredObject* object : withOwners(simulation_.store(), *job)) {
      const manifest::Value& annotations = object->value()["metadata"]["annotations"];
      std::string wait = dialect::waitForPredecessors(annotations[dialect::kAfterAnnotation].text(),
                                                      annotations[dialect::kAfterProblemAnnotation].text());
      if (wait.empty()) continue;
      answer_.state = State::Waiting;
      answer_.obstacle = Answer::Obstacle::Predecessor;
      answer_.advice = {.explanation = {.message = std::move(wait)}};
      answer_.schedulerMessage.clear();
      answer_.forecast = "it joins the line only then";
      if (pods_.empty()) answer_.pods = answer_.waitingPods = missingPods(simulation_, *job).value_or(0);
      refused_ = job;
      return true;
    }
    return false;
  }

  void describeAdmissionWait(const StoredObject* job) {
    answer_.state = State::Waiting;
    answer_.advice = answer_.queueing->advice;
    answer_.schedulerMessage.clear();
    if (workload_ != nullptr && workload_->applied() != nullptr) {
      const manifest::Value& reserved = dialect::conditionOf(*workload_->applied(), dialect::kueue::kQuotaReserved);
      if (reserved["status"].text() == "False") answer_.schedulerMessage = reserved["message"].text();
    }
    if (isItselfQueued()) {
      answer_.pods = answer_.waitingPods = std::max<int64_t>(answer_.queueing->pods, answer_.waitingPods);
      answer_.runningPods = 0;
    } else if (job != nullptr && pods_.empty()) {
      answer_.pods = answer_.waitingPods = missingPods(simulation_, *job).value_or(0);
    }
  }

  void describeSuspension(const StoredObject& job) {
    answer_.state = State::Suspended;
    for (const StoredObject* object : withOwners(simulation_.store(), job)) {
      answer_.detail = object->value()["metadata"]["annotations"][control::kSuspendedAnnotation].text();
      if (!answer_.detail.empty()) return;
    }
    // An evicted Workload keeps its quota until its pods have left.
    if (answer_.queueing) answer_.detail = answer_.queueing->advice.explanation.message;
    if (answer_.detail.empty()) answer_.detail = "spec.suspend is true";
  }

  // Returns whether there is one: of the job, of an object beneath it, or of the rest of a waiting pod's gang.
  bool describeRefusal(const StoredObject* job) {
    const StoredObject* podOwner = answer_.waitingPod.empty() ? nullptr : ownerOf(*speaker_);
    const bool aboutOnePod = answer_.object.kind->role == control::Role::Pod;
    if (aboutOnePod && (podOwner == nullptr || !lacksMembers())) return false;
    for (const RefusedJob& refused : refusedJobs(simulation_)) {
      const bool beneath = std::ranges::count(withOwners(simulation_.store(), *refused.object), job) > 0;
      if (!beneath && refused.object != podOwner) continue;
      answer_.pods += aboutOnePod ? 0 : refused.missing;
      answer_.waitingPods += aboutOnePod ? 0 : refused.missing;
      if (answer_.obstacle == Answer::Obstacle::PodCreation) continue;
      describeFault(Answer::Obstacle::PodCreation, refused.message, *refused.object->kind, refused.object->name);
      refused_ = refused.object;
    }
    return refused_ != nullptr;
  }

  // Returns whether it is one.
  bool describeUnacceptedGroup(const StoredObject& object) {
    std::optional<control::UnacceptedGroup> group = unacceptedGroup(simulation_, object);
    if (!group) return false;
    answer_.state = State::Waiting;
    answer_.membership = std::move(group->membership);
    answer_.pods = answer_.waitingPods = group->pods;
    answer_.advice.explanation = {.blocker = model::Blocker::Queue, .message = std::move(group->reason)};
    answer_.forecast = "its pods are made only once its queue takes it";
    refused_ = &object;
    return true;
  }

  // A pod in a group of its own does not wait for its owner's other pods.
  bool lacksMembers() const { return answer_.membership.group != speaker_->pod.name; }

  void describeFault(Answer::Obstacle obstacle, std::string message, const control::Kind& kind, std::string_view name) {
    answer_.state = State::Waiting;
    answer_.obstacle = obstacle;
    answer_.advice.explanation.message = std::move(message);
    answer_.schedulerMessage.clear();
    answer_.forecast = fmt::format("not before that is mended; `kubectl describe -n {} {}/{}` has the whole message",
                                   answer_.object.namespaceName.view(), lowerCase(kind.name), name);
  }

  // Returns whether a pod is on a silent node: one of its own, or one of the gang of a pod that waits.
  bool describeSilence() {
    std::vector<const SimPod*> pods = pods_;
    if (const StoredObject* owner = pods_.size() == 1 && awaitsNode(speaker_) ? ownerOf(*speaker_) : nullptr;
        owner != nullptr && lacksMembers()) {
      const StoredObject& top = *withOwners(simulation_.store(), *owner).back();
      pods = podsBeneath(simulation_, *top.kind, top.namespaceName, top.name);
    }
    for (const SimPod* pod : pods) {
      auto silence =
          pod->live() ? simulation_.controller().silenceOf(pod->pod.namespaceName, pod->pod.name) : std::nullopt;
      if (!silence) continue;
      answer_.state = State::Waiting;
      answer_.obstacle = Answer::Obstacle::SilentNode;
      answer_.advice.explanation.message = std::move(silence->problem);
      answer_.advice.suggestions = {std::move(silence->outlook)};
      answer_.schedulerMessage.clear();
      return true;
    }
    return false;
  }

  void describeStall() {
    for (const SimPod* pod : pods_) {
      const StalledPod* stall = pod->live() ? stallOf(*pod) : nullptr;
      if (stall == nullptr) continue;
      if (stall->faulty) {
        answer_.detail.clear();
        speaker_ = pod;
        return describeFault(Answer::Obstacle::Container, stall->message, control::kindFor(control::Role::Pod),
                             pod->pod.name);
      }
      answer_.state = State::Starting;
      if (answer_.detail.empty()) answer_.detail = stall->message;
    }
  }

  // No pod of it waits or runs.
  void describeAbsence(const StoredObject* job) {
    const bool isOwner = job != nullptr && job->kind->role == control::Role::Owner;
    // A simulation makes pods for some kinds only, so for the others their absence says nothing.
    const bool makesPods = isOwner && (simulation_.isOfCluster() || simulation_.findWorkload(job->key) != nullptr);
    if (makesPods && missingPods(simulation_, *job).value_or(0) > 0) {
      if (!pods_.empty()) {
        answer_.detail = "those that it had have ended, and its controller has yet to replace them";
      } else if (answer_.queueing) {
        answer_.detail = "it is admitted, and its controller has yet to make them";
      }
    } else if (!pods_.empty()) {
      describeEnd(endOfPods(pods_));
    } else if (answer_.queueing && answer_.queueing->stage == control::Queueing::Stage::Admitted) {
      answer_.state = State::Running;
      answer_.detail = "it is admitted";
    }
  }

  // A Workload's conditions can forget all but its first eviction, which its attempts do not.
  Time inLine() const {
    Time since =
        workload_ != nullptr ? inLineSince(simulation_.store(), workload_->value()) : answer_.queueing->created;
    if (answer_.queued.kind->role == control::Role::Pod) return since;
    for (const dialect::Attempt& attempt : answer_.attempts) {
      if (attempt.outcome != dialect::Attempt::Ending::Running) since = std::max(since, attempt.ended);
    }
    return since;
  }

  Time admittedAt() const {
    if (workload_ == nullptr) return 0;
    const manifest::Value& admitted = dialect::conditionOf(workload_->value(), dialect::kueue::kAdmitted);
    return parseTimestamp(admitted["lastTransitionTime"].text()).value_or(0);
  }

  // For admission and then, from the making of a pod until `until`, for a node.
  Duration waitUntil(Time podMade, Time until) const {
    if (!answer_.queueing) return until - podMade;
    const Time admitted = admittedAt();
    return std::max<Duration>(0, admitted - inLine()) + std::max<Duration>(0, until - std::max(podMade, admitted));
  }

  // The first of the pods that have run since it was admitted. Null if none runs.
  const SimPod* firstStarted() const {
    const Time since = answer_.queueing && answer_.queued.kind->role != control::Role::Pod ? admittedAt() : kNever;
    const SimPod* first = nullptr;
    for (const SimPod* pod : pods_) {
      const bool isDone = pod->pod.phase == PodPhase::Succeeded && (since == kNever || pod->pod.started >= since);
      if ((pod->holdsNode() || isDone) && (first == nullptr || pod->pod.started < first->pod.started)) first = pod;
    }
    return first;
  }

  void measureWait() {
    if (answer_.state == State::Running && answer_.runningPods > 0) {
      const SlimPod& first = firstStarted()->pod;
      answer_.waited = waitUntil(first.created, first.started);
      answer_.detail =
          fmt::format("it started {} ago, after waiting {}",
                      formatDuration(std::max<Duration>(0, answer_.now - first.started) / kSecond * kSecond),
                      formatDuration(std::max<Duration>(0, answer_.waited) / kSecond * kSecond));
    } else if (answer_.state != State::Waiting || answer_.obstacle == Answer::Obstacle::SilentNode) {
      return;
    } else if (answer_.awaitsAdmission()) {
      answer_.waited = answer_.now - inLine();
    } else if (refused_ == nullptr || !answer_.waitingPod.empty()) {
      answer_.waited = waitUntil(speaker_->pod.created, answer_.now);
    } else {
      const manifest::Value& made = refused_->value()["metadata"]["creationTimestamp"];
      answer_.waited = waitUntil(pods_.empty() ? dialect::decodeTime(made, 0) : pods_.back()->pod.created, answer_.now);
    }
    answer_.waited = std::max<Duration>(0, answer_.waited);
  }

  Simulation& simulation_;
  Answer answer_;
  // This is the object itself, or the job that a Workload stands for. Its kind may be null.
  control::ObjectRef job_;
  std::vector<const SimPod*> pods_;
  const SimPod* speaker_ = nullptr;
  const StoredObject* workload_ = nullptr;
  // This object lacks pods, since the API server or its queue refuses them, or it waits for another job.
  const StoredObject* refused_ = nullptr;
};

}  // namespace

Answer lookUp(Simulation& simulation, const Target& target, const std::vector<dialect::Attempt>& ended) {
  return Inquiry(simulation, locate(simulation, target)).run(ended);
}

}  // namespace muster::sim
