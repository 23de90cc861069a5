#include "sim/workload.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/strings.h"
#include "sim/loader.h"

namespace muster::sim {
namespace {

using dialect::PodPhase;
using Style = PodSetPlan::Style;

constexpr std::string_view kCompletionIndexLabel = "batch.kubernetes.io/job-completion-index";

// The Job controller's pause before it replaces a failed pod.
Duration backoffAfter(int failures) { return std::min(10 * kSecond << std::min(failures - 1, 10), 10 * kMinute); }

int indexOfPod(const SlimPod& pod, const PodSetPlan& set) {
  std::string_view digits = std::string_view(pod.name).substr(std::min(set.name.size() + 1, pod.name.size()));
  if (const Symbol* label = pod.labels ? model::findLabel(*pod.labels, kCompletionIndexLabel) : nullptr)
    digits = label->view();
  int index = -1;
  std::from_chars(digits.begin(), digits.end(), index);
  return index < set.firstIndex ? -1 : index - set.firstIndex;
}

std::string podName(const PodSetPlan& set, int index, size_t serial) {
  if (set.style == Style::Ordinals) return fmt::format("{}-{}", set.name, set.firstIndex + index);
  const std::string suffix = nameSuffix(set.name, serial);
  return set.hasIndexes() ? fmt::format("{}-{}-{}", set.name, index, suffix) : fmt::format("{}-{}", set.name, suffix);
}

void addIndexLabels(dialect::Pod& pod, const PodSetPlan& set, int index) {
  if (set.indexLabel && set.indexLabel->empty()) return;
  const bool ordinal = set.style == Style::Ordinals && !set.indexLabel;
  model::Labels labels;
  labels.reserve((pod.labels ? pod.labels->size() : 0) + (ordinal ? 2 : 1));
  if (pod.labels) labels = *pod.labels;
  const auto put = [&](const Symbol& key, const Symbol& value) {
    std::erase_if(labels, [&](const model::Label& label) { return label.key == key; });
    labels.push_back({key, value});
  };
  put(set.indexLabel.value_or(ordinal ? "apps.kubernetes.io/pod-index" : kCompletionIndexLabel),
      std::to_string(set.firstIndex + index));
  if (ordinal) put("statefulset.kubernetes.io/pod-name", pod.name);
  pod.labels = std::make_shared<const model::Labels>(std::move(labels));
}

}  // namespace

Workload::Workload(WorkloadPlan plan, Cluster& cluster, const Workload* namesake)
    : plan_(std::move(plan)),
      cluster_(cluster),
      quiet_(plan_.settled),
      namesUsed_(namesake != nullptr ? namesake->namesUsed_ : 0) {
  if (plan_.finished) outcome_ = "it has finished";
}

JobStatus Workload::status() {
  std::erase_if(leaving_, [](const SimPod* pod) { return !pod->live(); });
  JobStatus status{held_, running_, static_cast<int>(leaving_.size()), succeeded_, failed_, started_, plan_.suspended};
  for (const SimPod* pod : leaving_) {
    status.active -= pod->seat.held ? 1 : 0;
    status.ready -= pod->seat.running ? 1 : 0;
  }
  status.failedIndexes = joined(failedIndexes_, ",", [](int index) { return std::to_string(index); });
  if (!leaving_.empty()) return status;
  status.complete = complete_;
  status.failure = failure_;
  return status;
}

bool Workload::lacksPods() const {
  const auto isCounted = [](const SimPod* pod) { return pod->seat.running; };
  return outcome_.empty() && (running_ < wanted() || std::ranges::any_of(leaving_, isCounted));
}

void Workload::adopt(SimPod& pod) {
  const PodSetPlan& spec = plan_.set;
  pod.seat = {.workload = this, .index = spec.hasIndexes() ? indexOfPod(pod.pod, spec) : -1};
  pods_.push_back(&pod);
  if (pod.pod.terminating()) leaving_.push_back(&pod);
  const bool succeeded = pod.pod.phase == PodPhase::Succeeded && spec.isJob();
  pod.seat.held = pod.live() && (!pod.pod.terminating() || spec.waitsUntilGone);
  pod.seat.running = pod.seat.held && pod.holdsNode();
  held_ += pod.seat.held ? 1 : 0;
  running_ += pod.seat.running ? 1 : 0;
  succeeded_ += succeeded ? 1 : 0;
  if (pod.seat.index >= 0 && (pod.seat.held || succeeded)) adoptedIndexes_.insert(pod.seat.index);
}

void Workload::arrive(std::optional<WorkloadPlan> revised, const Cause& why) {
  arrived_ = true;
  suspendedAt_ = cluster_.now();
  if (revised) {
    plan_.set.pod = std::move(revised->set.pod);
    plan_.suspended = revised->suspended;
  }
  const JobProgress& progress = plan_.set.progress;
  succeeded_ = std::max(succeeded_, progress.succeeded);
  failed_ += progress.failed;
  if (!plan_.suspended && progress.started) started_ = std::min(*progress.started, cluster_.now());
  if (!plan_.changed) return;
  shrink();
  if (plan_.suspended) suspend(why);
}

void Workload::update(WorkloadPlan plan, const Cause& why) {
  quiet_ = false;
  plan.set.progress = std::move(plan_.set.progress);
  plan.set.ownerKeys = std::move(plan_.set.ownerKeys);
  plan_.set = std::move(plan.set);
  if (plan.suspended && !plan_.suspended) suspend(why);
  plan_.suspended = plan.suspended;
  shrink();
}

void Workload::suspend(const Cause& why) {
  started_.reset();
  suspendedAt_ = cluster_.now();
  for (SimPod* pod : pods_) {
    if (!pod->live() || pod->pod.terminating()) continue;
    cluster_.evict(*pod, why);
    podEvicted(*pod, false);
  }
}

void Workload::discard(const Cause& why, bool asFailed, bool forgetPods) {
  if (outcome_.empty()) outcome_ = "it was deleted";
  removeLivePods(why, asFailed);
  if (!forgetPods) return;
  for (SimPod* pod : pods_) {
    pod->failedWithJob = false;
    cluster_.remove(*pod, 0);
  }
}

void Workload::podEvicted(SimPod& pod, bool counted) {
  pod.seat.failureOwed = counted;
  if (pod.live()) leaving_.push_back(&pod);
  if (!plan_.set.waitsUntilGone) release(pod, counted);
}

void Workload::podChanged(SimPod& pod) {
  if (!pod.live()) return release(pod, pod.seat.failureOwed || pod.pod.phase == PodPhase::Failed);
  if (!pod.seat.held || pod.seat.running) return;
  pod.seat.running = true;
  ++running_;
  if (plan_.set.oneAtATime) quiet_ = false;
}

void Workload::release(SimPod& pod, bool failed) {
  Seat& seat = pod.seat;
  if (!std::exchange(seat.held, false)) return;
  quiet_ = false;
  --held_;
  running_ -= std::exchange(seat.running, false) ? 1 : 0;
  if (pod.pod.phase == PodPhase::Succeeded || pod.runsOnce) {
    ++succeeded_;
    failuresInARow_ = 0;
    backoffEnds_ = 0;
    return;
  }
  if (seat.index >= 0) {
    adoptedIndexes_.erase(seat.index);
    if (seat.index < nextIndex_) freedIndexes_.insert(seat.index);
  }
  if (!failed || !plan_.set.isJob()) return;
  countFailure(seat.index, seat.failureOwed);
  if (seat.failureOwed && !failure_.empty()) pod.failedWithJob = true;
}

void Workload::countFailure(int index, bool disrupted) {
  const PodSetPlan& spec = plan_.set;
  backoffEnds_ = cluster_.now() + backoffAfter(++failuresInARow_);
  if (disrupted && spec.onDisruption == PodSetPlan::OnDisruption::Ignore) return;
  if (spec.backoffLimitPerIndex && ++indexFailures_[index] > *spec.backoffLimitPerIndex) {
    freedIndexes_.erase(index);
    adoptedIndexes_.insert(index);
    failedIndexes_.insert(index);
    if (std::ssize(failedIndexes_) > spec.maxFailedIndexes.value_or(*spec.completions))
      failure_ = "MaxFailedIndexesExceeded";
  }
  if (++failed_ > spec.backoffLimit) failure_ = "BackoffLimitExceeded";
  if (disrupted && spec.onDisruption == PodSetPlan::OnDisruption::FailJob) failure_ = "PodFailurePolicy";
}

void Workload::judge() {
  const PodSetPlan& spec = plan_.set;
  if (!spec.isJob() || !failure_.empty()) return;
  if (spec.completions ? succeeded_ >= *spec.completions : succeeded_ > 0 && held_ == 0) {
    complete_ = true;
  } else if (!failedIndexes_.empty() && succeeded_ + std::ssize(failedIndexes_) >= *spec.completions) {
    failure_ = "FailedIndexes";
  } else if (started_ && *started_ + spec.deadline <= cluster_.now()) {
    failure_ = "DeadlineExceeded";
  }
}

void Workload::removeLivePods(const Cause& why, bool asFailed) {
  held_ = running_ = 0;
  for (SimPod* pod : pods_) {
    pod->seat.held = pod->seat.running = false;
    if (pod->failedWithJob && pod->pod.terminating() && pod->live()) {
      pod->failedWithJob = asFailed;
      if (asFailed) pod->message = fmt::format("{}; then {}", pod->message.view(), why.message);
    }
    if (!pod->live() || pod->pod.terminating()) continue;
    pod->message = why.message;
    pod->failedWithJob = asFailed;
    if (pod->holdsNode()) cluster_.recordFinish(*pod, why.reason);
    // A declared limit is when the room is free, which is what the engine plans with.
    cluster_.remove(*pod, why.reason == "DeadlineExceeded" ? 0 : pod->pod.spec->gracePeriod);
    leaving_.push_back(pod);
  }
}

int Workload::wanted() const {
  const PodSetPlan& spec = plan_.set;
  // A replica that has run for its run-for stays ended, or no run would.
  if (!spec.isJob()) return spec.parallelism - succeeded_;
  if (!spec.completions) return succeeded_ > 0 ? held_ : spec.parallelism;
  return std::min(spec.parallelism, *spec.completions - succeeded_ - static_cast<int>(failedIndexes_.size()));
}

void Workload::shrink() {
  std::vector<SimPod*> active = pods_;
  std::erase_if(active, [](const SimPod* pod) { return !pod->live() || pod->pod.terminating(); });
  const bool byOrdinal = plan_.set.style == Style::Ordinals;
  std::ranges::sort(active, {}, [&](const SimPod* pod) {
    return std::tuple(byOrdinal ? pod->seat.index : 0, !pod->holdsNode(), pod->pod.created, pod->serial);
  });
  for (size_t kept = std::max(wanted(), 0); active.size() > kept; active.pop_back()) {
    cluster_.evict(*active.back(), {"ScaledDown", plan_.title + " was scaled down"});
    podEvicted(*active.back(), false);
  }
}

int Workload::takeIndex() {
  if (!freedIndexes_.empty()) return freedIndexes_.extract(freedIndexes_.begin()).value();
  for (;; ++nextIndex_) {
    for (const auto& [first, last] : plan_.set.progress.completedIndexes) {
      if (nextIndex_ >= first && nextIndex_ <= last) nextIndex_ = last + 1;
    }
    if (!adoptedIndexes_.contains(nextIndex_)) return nextIndex_++;
  }
}

// An ordered StatefulSet waits only for the pods before the one that it lacks.
bool Workload::mayAddPod() const {
  if (!plan_.set.oneAtATime || running_ == held_) return true;
  return !freedIndexes_.empty() && std::ranges::none_of(pods_, [&](const SimPod* pod) {
    return pod->seat.held && !pod->seat.running && pod->seat.index < *freedIndexes_.begin();
  });
}

void Workload::grow() {
  const PodSetPlan& spec = plan_.set;
  while (held_ < wanted() && mayAddPod()) {
    const int index = spec.hasIndexes() ? takeIndex() : -1;
    PodPlan plan = spec.pod;
    SimPod* namesake = nullptr;
    do {
      plan.pod.name = podName(spec, index, namesUsed_++);
      namesake = cluster_.find(plan.pod.namespaceName, plan.pod.name);
    } while (namesake != nullptr && spec.style != Style::Ordinals);
    if (namesake != nullptr && namesake->live()) {
      // Another pod has this ordinal's name, which blocks the real controller too.
      freedIndexes_.insert(index);
      awaitsName_ = true;
      return;
    }
    if (namesake != nullptr) cluster_.remove(*namesake, 0);
    refusal_ = cluster_.admit(plan);
    if (!refusal_.empty()) {
      if (index >= 0) freedIndexes_.insert(index);
      --namesUsed_;
      return;
    }
    if (spec.hasIndexes()) addIndexLabels(plan.pod, spec, index);
    SimPod& pod = cluster_.create(std::move(plan));
    pod.seat = {.workload = this, .index = index, .held = true, .running = pod.holdsNode()};
    if (admittedAt_ == cluster_.now()) pod.queuedFor = admittedAt_ - suspendedAt_;
    pods_.push_back(&pod);
    ++held_;
    running_ += pod.seat.running ? 1 : 0;
  }
}

Time Workload::reconcile() {
  refusal_.clear();
  awaitsName_ = false;
  if (!arrived_ || !outcome_.empty()) return kNever;
  judge();
  if (!failure_.empty()) {
    outcome_ = "it failed: " + failure_;
    removeLivePods({failure_, fmt::format("{} failed: {}", plan_.title, failure_)}, true);
  } else if (complete_) {
    outcome_ = "it has completed";
    removeLivePods({"WorkloadCompleted", plan_.title + " completed"}, false);
  }
  if (!outcome_.empty() || plan_.suspended) return kNever;
  if (!started_) started_ = cluster_.now();
  const Time deadline = plan_.set.deadline == kNever ? kNever : *started_ + plan_.set.deadline;
  if (backoffEnds_ > cluster_.now()) return std::min(deadline, backoffEnds_);
  if (!quiet_) grow();
  return deadline;
}

std::vector<std::string> Workload::withheldNames() const {
  std::vector<std::string> names;
  if (!outcome_.empty()) return names;
  for (int index = refusal_.empty() ? 0 : held_; index < wanted(); ++index)
    names.push_back(podName(plan_.set, index, namesUsed_ + index));
  return names;
}

}  // namespace muster::sim
