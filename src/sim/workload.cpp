#include "sim/workload.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "sim/loader.h"

namespace muster::sim {
namespace {

using dialect::PodPhase;
using Style = PodSetPlan::Style;

constexpr std::string_view kCompletionIndexLabel = "batch.kubernetes.io/job-completion-index";

// The Job controller's pause before it replaces a failed pod.
Duration backoffAfter(int failures) { return std::min(10 * kSecond << std::min(failures - 1, 10), 10 * kMinute); }

bool emptyOrHas(const std::vector<std::string>& list, const std::string& wanted) {
  return list.empty() || std::ranges::count(list, wanted) > 0;
}

int indexOfPod(const dialect::Pod& pod, const PodSetPlan& set) {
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
  model::Labels labels = pod.labels ? *pod.labels : model::Labels();
  const auto put = [&](const Symbol& key, const Symbol& value) {
    std::erase_if(labels, [&](const model::Label& label) { return label.key == key; });
    labels.push_back({key, value});
  };
  const bool ordinal = set.style == Style::Ordinals;
  put(ordinal ? "apps.kubernetes.io/pod-index" : kCompletionIndexLabel, std::to_string(set.firstIndex + index));
  if (ordinal) put("statefulset.kubernetes.io/pod-name", pod.name);
  pod.labels = std::make_shared<const model::Labels>(std::move(labels));
}

}  // namespace

Workload::Workload(WorkloadPlan plan, Cluster& cluster)
    : plan_(std::move(plan)), cluster_(cluster), tallies_(plan_.sets.size()), quiet_(plan_.settled) {
  if (plan_.finished) outcome_ = "it has finished";
}

void Workload::adopt(SimPod& pod, int set) {
  Tally& tally = tallies_[set];
  const PodSetPlan& spec = plan_.sets[set];
  pod.seat = {.workload = this, .set = set, .index = spec.hasIndexes() ? indexOfPod(pod.pod, spec) : -1};
  tally.pods.push_back(&pod);
  const bool succeeded = pod.pod.phase == PodPhase::Succeeded && spec.isJob();
  pod.seat.held = pod.live() && (!pod.pod.terminating() || spec.waitsUntilGone);
  pod.seat.running = pod.seat.held && pod.holdsNode();
  tally.held += pod.seat.held ? 1 : 0;
  tally.running += pod.seat.running ? 1 : 0;
  tally.succeeded += succeeded ? 1 : 0;
  if (pod.seat.index >= 0 && (pod.seat.held || succeeded)) tally.adoptedIndexes.insert(pod.seat.index);
}

void Workload::arrive() {
  arrived_ = true;
  for (int set = 0; set < std::ssize(tallies_); ++set) {
    const JobProgress& progress = plan_.sets[set].progress;
    Tally& tally = tallies_[set];
    tally.succeeded = std::max(tally.succeeded, progress.succeeded);
    tally.failed += progress.failed;
    tally.complete = progress.complete;
    if (!plan_.suspended && progress.started) tally.started = std::min(*progress.started, cluster_.now());
    if (plan_.changed) shrink(set);
  }
  if (plan_.changed && plan_.suspended) suspend("Suspended", plan_.title + " is suspended");
}

void Workload::update(WorkloadPlan plan) {
  quiet_ = false;
  for (PodSetPlan& changed : plan.sets) {
    const auto known = std::ranges::find(plan_.sets, changed.name, &PodSetPlan::name);
    if (known == plan_.sets.end()) continue;
    changed.progress = known->progress;
    *known = std::move(changed);
    shrink(static_cast<int>(known - plan_.sets.begin()));
  }
  if (plan.suspended && !plan_.suspended) suspend("Suspended", plan_.title + " is suspended");
  plan_.suspended = plan.suspended;
  plan_.waitsFor = plan.waitsFor;
}

void Workload::suspend(std::string_view reason, std::string_view message) {
  plan_.suspended = true;
  if (reason != "Suspended") plan_.waitsFor = message;
  for (Tally& tally : tallies_) {
    tally.started.reset();
    for (SimPod* pod : tally.pods) {
      if (!pod->live() || pod->pod.terminating()) continue;
      cluster_.evict(*pod, reason, message);
      podEvicted(*pod, false);
    }
  }
}

void Workload::resume() {
  plan_.suspended = quiet_ = false;
  plan_.waitsFor.clear();
}

void Workload::podEvicted(SimPod& pod, bool counted) {
  pod.seat.failureOwed = counted;
  if (!plan_.sets[pod.seat.set].waitsUntilGone) release(pod, counted);
}

void Workload::podChanged(SimPod& pod) {
  if (!pod.live()) return release(pod, pod.seat.failureOwed || pod.pod.phase == PodPhase::Failed);
  if (!pod.seat.held || pod.seat.running) return;
  pod.seat.running = true;
  ++tallies_[pod.seat.set].running;
  if (plan_.sets[pod.seat.set].oneAtATime) quiet_ = false;
}

void Workload::release(SimPod& pod, bool failed) {
  Seat& seat = pod.seat;
  if (!std::exchange(seat.held, false)) return;
  quiet_ = false;
  Tally& tally = tallies_[seat.set];
  const PodSetPlan& set = plan_.sets[seat.set];
  --tally.held;
  tally.running -= std::exchange(seat.running, false) ? 1 : 0;
  if (pod.pod.phase == PodPhase::Succeeded) {
    ++tally.succeeded;
    tally.failuresInARow = 0;
    tally.backoffEnds = 0;
    return;
  }
  if (seat.index >= 0) {
    tally.adoptedIndexes.erase(seat.index);
    if (seat.index < tally.nextIndex) tally.freedIndexes.insert(seat.index);
  }
  if (!failed || !set.isJob()) return;
  countFailure(seat.set, seat.index, seat.failureOwed);
  if (seat.failureOwed && !tally.failure.empty()) pod.failedWithJob = true;
}

void Workload::countFailure(int set, int index, bool disrupted) {
  const PodSetPlan& spec = plan_.sets[set];
  Tally& tally = tallies_[set];
  tally.backoffEnds = cluster_.now() + backoffAfter(++tally.failuresInARow);
  if (disrupted && spec.onDisruption == PodSetPlan::OnDisruption::Ignore) return;
  if (spec.backoffLimitPerIndex && ++tally.indexFailures[index] > *spec.backoffLimitPerIndex) {
    tally.freedIndexes.erase(index);
    tally.adoptedIndexes.insert(index);
    if (++tally.failedIndexes > spec.maxFailedIndexes.value_or(*spec.completions))
      tally.failure = "MaxFailedIndexesExceeded";
  }
  if (++tally.failed > spec.backoffLimit) tally.failure = "BackoffLimitExceeded";
  if (disrupted && spec.onDisruption == PodSetPlan::OnDisruption::FailJob) tally.failure = "PodFailurePolicy";
}

void Workload::judge(int set) {
  const PodSetPlan& spec = plan_.sets[set];
  Tally& tally = tallies_[set];
  if (!spec.isJob() || tally.complete || !tally.failure.empty()) return;
  if (spec.completions ? tally.succeeded >= *spec.completions : tally.succeeded > 0 && tally.held == 0) {
    tally.complete = true;
  } else if (tally.failedIndexes > 0 && tally.succeeded + tally.failedIndexes >= *spec.completions) {
    tally.failure = "FailedIndexes";
  } else if (tally.started && *tally.started + spec.deadline <= cluster_.now()) {
    tally.failure = "DeadlineExceeded";
  }
}

void Workload::removeLivePods(std::string_view reason, const std::string& message, bool asFailed) {
  for (Tally& tally : tallies_) {
    for (SimPod* pod : tally.pods) {
      pod->seat.held = false;
      if (pod->failedWithJob && pod->pod.terminating()) {
        pod->failedWithJob = asFailed;
        if (asFailed) pod->message = fmt::format("{}; then {}", pod->message.view(), message);
      }
      if (!pod->live() || pod->pod.terminating()) continue;
      pod->message = message;
      pod->failedWithJob = asFailed;
      if (pod->holdsNode()) cluster_.recordFinish(*pod, reason);
      // A declared limit is when the room is free, which is what the engine plans with.
      cluster_.remove(*pod, reason == "DeadlineExceeded" ? 0 : pod->pod.spec->gracePeriod);
    }
  }
}

bool Workload::handleFailure() {
  const auto failed = std::ranges::find_if(tallies_, [](const Tally& tally) { return !tally.failure.empty(); });
  if (failed == tallies_.end()) return false;
  const std::string reason = failed->failure;
  const std::string& role = plan_.sets[failed - tallies_.begin()].role;
  const auto rule = std::ranges::find_if(plan_.failureRules, [&](const FailureRule& candidate) {
    return emptyOrHas(candidate.reasons, reason) && emptyOrHas(candidate.roles, role);
  });
  using enum FailureRule::Action;
  const FailureRule::Action action = rule == plan_.failureRules.end() ? Restart : rule->action;
  if (action == Fail || (action == Restart && plan_.restartsLeft-- <= 0)) {
    outcome_ = "it failed: " + reason;
    removeLivePods(reason, fmt::format("{} failed: {}", plan_.title, reason), true);
    return true;
  }
  removeLivePods(reason, fmt::format("{} restarted: {}", plan_.title, reason), false);
  for (Tally& tally : tallies_) {
    for (SimPod* pod : tally.pods) cluster_.remove(*pod, 0);
    tally = {.namesUsed = tally.namesUsed};
  }
  for (PodSetPlan& set : plan_.sets) set.progress = {};
  quiet_ = false;
  return false;
}

bool Workload::handleSuccess() {
  size_t targets = 0;
  size_t complete = 0;
  for (size_t set = 0; set < tallies_.size(); ++set) {
    if (!emptyOrHas(plan_.successRoles, plan_.sets[set].role)) continue;
    ++targets;
    complete += tallies_[set].complete ? 1 : 0;
  }
  if (complete == 0 || (complete < targets && !plan_.anySuccessSuffices)) return false;
  outcome_ = "it has completed";
  removeLivePods("WorkloadCompleted", plan_.title + " completed", false);
  return true;
}

bool Workload::reached(const Dependency& dependency) const {
  for (int set = 0; set < std::ssize(tallies_); ++set) {
    const Tally& tally = tallies_[set];
    const PodSetPlan& spec = plan_.sets[set];
    if (spec.role != dependency.role || tally.complete) continue;
    const int ready = std::min(spec.parallelism, spec.completions.value_or(spec.parallelism));
    if (dependency.complete || tally.running + tally.succeeded < ready) return false;
  }
  return true;
}

int Workload::wanted(int set) const {
  const PodSetPlan& spec = plan_.sets[set];
  const Tally& tally = tallies_[set];
  // A replica that has run for its run-for stays ended, or no run would.
  if (!spec.isJob()) return spec.parallelism - tally.succeeded;
  if (!spec.completions) return tally.succeeded > 0 ? tally.held : spec.parallelism;
  return std::min(spec.parallelism, *spec.completions - tally.succeeded - tally.failedIndexes);
}

void Workload::shrink(int set) {
  std::vector<SimPod*> active = tallies_[set].pods;
  std::erase_if(active, [](const SimPod* pod) { return !pod->live() || pod->pod.terminating(); });
  const bool byOrdinal = plan_.sets[set].style == Style::Ordinals;
  std::ranges::sort(active, {}, [&](const SimPod* pod) {
    return std::tuple(byOrdinal ? pod->seat.index : 0, !pod->holdsNode(), pod->pod.created, pod->serial);
  });
  for (size_t kept = std::max(wanted(set), 0); active.size() > kept; active.pop_back()) {
    cluster_.evict(*active.back(), "ScaledDown", plan_.title + " was scaled down");
    podEvicted(*active.back(), false);
  }
}

int Workload::takeIndex(int set) {
  Tally& tally = tallies_[set];
  if (!tally.freedIndexes.empty()) return tally.freedIndexes.extract(tally.freedIndexes.begin()).value();
  for (;; ++tally.nextIndex) {
    for (const auto& [first, last] : plan_.sets[set].progress.completedIndexes) {
      if (tally.nextIndex >= first && tally.nextIndex <= last) tally.nextIndex = last + 1;
    }
    if (!tally.adoptedIndexes.contains(tally.nextIndex)) return tally.nextIndex++;
  }
}

void Workload::grow(int set) {
  const PodSetPlan& spec = plan_.sets[set];
  Tally& tally = tallies_[set];
  while (tally.held < wanted(set) && (!spec.oneAtATime || tally.running == tally.held)) {
    const int index = spec.hasIndexes() ? takeIndex(set) : -1;
    PodPlan plan = spec.pod;
    SimPod* namesake = nullptr;
    do {
      plan.pod.name = podName(spec, index, tally.namesUsed++);
      namesake = cluster_.find(plan.pod.namespaceName, plan.pod.name);
    } while (namesake != nullptr && spec.style != Style::Ordinals);
    if (namesake != nullptr && namesake->live()) {
      // Another pod has this ordinal's name, which blocks the real controller too.
      tally.freedIndexes.insert(index);
      return;
    }
    if (namesake != nullptr) cluster_.remove(*namesake, 0);
    if (spec.hasIndexes()) addIndexLabels(plan.pod, spec, index);
    SimPod& pod = cluster_.create(std::move(plan));
    pod.seat = {.workload = this, .set = set, .index = index, .held = true, .running = pod.holdsNode()};
    tally.pods.push_back(&pod);
    ++tally.held;
    tally.running += pod.seat.running ? 1 : 0;
  }
}

Time Workload::reconcile() {
  if (!arrived_ || !outcome_.empty()) return kNever;
  for (int set = 0; set < std::ssize(tallies_); ++set) judge(set);
  if (handleFailure() || handleSuccess() || plan_.suspended) return kNever;
  Time next = kNever;
  bool mayStart = false;
  for (int set = 0; set < std::ssize(tallies_); ++set) {
    const PodSetPlan& spec = plan_.sets[set];
    Tally& tally = tallies_[set];
    if (set == 0 || spec.role != plan_.sets[set - 1].role) {
      mayStart = std::ranges::all_of(spec.dependencies, [&](const Dependency& other) { return reached(other); });
    }
    if (tally.complete || (!tally.started && !mayStart)) continue;
    if (!tally.started) tally.started = cluster_.now();
    if (spec.deadline != kNever) next = std::min(next, *tally.started + spec.deadline);
    if (tally.backoffEnds > cluster_.now()) {
      next = std::min(next, tally.backoffEnds);
    } else if (!quiet_ || (tally.pods.empty() && !spec.dependencies.empty())) {
      grow(set);
    }
  }
  return next;
}

std::vector<dialect::Pod> Workload::withheldPods() const {
  std::vector<dialect::Pod> pods;
  if (!arrived_ || !outcome_.empty() || !plan_.suspended || plan_.waitsFor.empty()) return pods;
  for (int set = 0; set < std::ssize(tallies_); ++set) {
    for (int index = 0; index < wanted(set); ++index) {
      pods.push_back(plan_.sets[set].pod.pod);
      pods.back().name = podName(plan_.sets[set], index, tallies_[set].namesUsed + index);
    }
  }
  return pods;
}

}  // namespace muster::sim
