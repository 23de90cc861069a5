#include "dialect/history/open_attempt.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace muster::dialect {
namespace {

constexpr size_t kMostHolders = 4;
constexpr size_t kMostPodEntries = 32;

double wholeDevices(int64_t thousandths) { return static_cast<double>(thousandths) / model::kWholeDevice; }

}  // namespace

OpenAttempt::OpenAttempt(GroupKey key, Attempt described, uint64_t serial)
    : key_(std::move(key)),
      record_(std::move(described)),
      gpuLoan_{.order = {record_.started, serial}},
      tpuLoan_(gpuLoan_) {}

void OpenAttempt::addHolder(ObjectRef holder) {
  const auto isIt = [&](const ObjectRef& other) { return other.kind == holder.kind && other.name == holder.name; };
  std::vector<ObjectRef>& holders = record_.holders;
  if (holders.size() < kMostHolders && std::ranges::none_of(holders, isIt)) holders.push_back(std::move(holder));
}

void OpenAttempt::join(const Stay& stay) {
  ++pods_;
  ++placed_;
  lastStart_ = std::max(lastStart_, stay.started);
  if (stay.index) failedIndexes_.erase(*stay.index);
  if (troubleAt_ >= lastStart_) return;
  troubleAt_ = kNever;
  nodeFailure_.reset();
}

void OpenAttempt::unplace(Time at) {
  --placed_;
  placedUntil_ = std::max(placedUntil_, at);
}

void OpenAttempt::hold(const Accelerators& more, int sign, Borrowing& borrowing) {
  borrowing.change({record_.queueId, record_.flavor, false}, gpuLoan_, sign * more.gpus);
  borrowing.change({record_.queueId, record_.flavor, true}, tpuLoan_, sign * more.tpus);
  record_.gpus.most = std::max(record_.gpus.most, wholeDevices(gpuLoan_.held));
  record_.tpus.most = std::max(record_.tpus.most, wholeDevices(tpuLoan_.held));
}

void OpenAttempt::leave(const Stay& stay, const FailureDescriber& failed) {
  --pods_;
  firstStart_ = std::min(firstStart_, stay.started);
  record_.ended = std::max(record_.ended, stay.ended);
  const double seconds = toSeconds(stay.ended - stay.started);
  record_.gpus.seconds += wholeDevices(stay.held.gpus) * seconds;
  record_.tpus.seconds += wholeDevices(stay.held.tpus) * seconds;
  addModelTime(stay.model, stay.held, stay.ended - stay.started);
  addPods(stay);

  const bool isFailure = failed != nullptr;
  // A success policy has ended the job, whatever had failed.
  if (stay.stop.outcome == Attempt::Ending::Succeeded) failedIndexes_.clear();
  const bool first = stay.stopped < troubleAt_ || (stay.stopped == troubleAt_ && isFailure && !troubleIsFailure_);
  const bool decides =
      stay.stop && stay.stop.outcome != Attempt::Ending::Succeeded && stay.stopped >= lastStart_ && first;
  if (isFailure && (decides || !record_.firstFailure)) record_.firstFailure = failed();
  if (isFailure && stay.index) failedIndexes_[*stay.index] = decides ? record_.firstFailure : std::nullopt;
  if (!decides) return;
  trouble_ = stay.stop;
  troubleAt_ = stay.stopped;
  troubleIsFailure_ = isFailure;
}

void OpenAttempt::addModelTime(const Symbol& model, const Accelerators& held, Duration time) {
  if (held == Accelerators()) return;
  std::vector<Attempt::ModelTime>& models = record_.models;
  auto found = std::ranges::lower_bound(models, model, {}, &Attempt::ModelTime::model);
  if (found == models.end() || found->model != model) found = models.insert(found, {model});
  found->seconds += wholeDevices(held.gpus + held.tpus) * toSeconds(time);
}

void OpenAttempt::keepSpares(int count, const Stay& pod, Time at) {
  const HoldChange kept{at, pod.model, {count * pod.held.gpus, count * pod.held.tpus}};
  if (kept.more != spares_.more) changeSpares(kept);
}

void OpenAttempt::changeSpares(const HoldChange& kept) {
  const HoldChange before = std::exchange(spares_, kept);
  spares_.at = std::max(spares_.at, before.at);
  const Duration time = spares_.at - before.at;
  spareGpuSeconds_ += wholeDevices(before.more.gpus) * toSeconds(time);
  spareTpuSeconds_ += wholeDevices(before.more.tpus) * toSeconds(time);
  addModelTime(before.model, before.more, time);
  meter(before.undoneAt(spares_.at));
  meter(spares_);
}

void OpenAttempt::meter(const HoldChange& change) {
  if (change.more == Accelerators()) return;
  changed_ = true;
  changes_.push_back(change);
}

void OpenAttempt::foldChangesBefore(Time old) {
  if (changes_.size() < foldChangesAt_) return;
  std::map<std::pair<Time, Symbol>, Accelerators> folded;
  for (const HoldChange& earlier : std::exchange(changes_, {})) {
    Accelerators& sum = folded[{std::max(earlier.at, old), earlier.model}];
    sum = {sum.gpus + earlier.more.gpus, sum.tpus + earlier.more.tpus};
  }
  for (const auto& [key, more] : folded) changes_.push_back({key.first, key.second, more});
  foldChangesAt_ = std::max(foldChangesAt_, 2 * changes_.size());
}

AttemptProgress OpenAttempt::takeProgress() {
  changed_ = false;
  return {serial(), std::exchange(changes_, {}), gpuLoan_.borrowedSeconds, tpuLoan_.borrowedSeconds};
}

Attempt OpenAttempt::soFar(std::span<const Stay* const> running, Time now) const {
  OpenAttempt copy = *this;
  for (const Stay* stay : running) {
    Stay untilNow = *stay;
    untilNow.ended = std::max(now, stay->started);
    copy.leave(untilNow, nullptr);
  }
  Attempt record = copy.finish().value_or(record_);
  record.outcome = Attempt::Ending::Running;
  record.message = {};
  return record;
}

void OpenAttempt::noteNodeFailure(const FailureDescriber& lost) {
  if (nodeFailure_) return;
  nodeFailure_ = lost();
  if (nodeFailure_->reason.empty()) nodeFailure_->reason = "NodeLost";
}

// An entry has the mean times of its pods. When there are too many entries, the nearest takes the pod.
void OpenAttempt::addPods(const Stay& stay) {
  constexpr Duration kAlike = 2 * kSecond;
  std::vector<Attempt::PodBatch>& entries = record_.pods;
  size_t nearest = 0;
  std::pair<bool, Duration> distance{true, kNever};
  for (size_t index = 0; index < entries.size(); ++index) {
    const Stay& example = examples_[index];
    const std::pair own(
        example.spec->needs != stay.spec->needs || example.held != stay.held,
        std::max(std::abs(entries[index].started - stay.started), std::abs(entries[index].ended - stay.ended)));
    if (own < distance) std::tie(distance, nearest) = std::tie(own, index);
  }
  const bool alike = !distance.first && distance.second <= kAlike;
  if (!alike && entries.size() < kMostPodEntries) {
    entries.push_back({1, stay.arrived, stay.started, stay.ended});
    examples_.push_back(stay);
    return;
  }
  Attempt::PodBatch& entry = entries[nearest];
  ++entry.count;
  entry.started += (stay.started - entry.started) / entry.count;
  entry.ended += (stay.ended - entry.ended) / entry.count;
  // A gang has arrived when its last pod has.
  entry.arrived =
      alike ? std::max(entry.arrived, stay.arrived) : entry.arrived + (stay.arrived - entry.arrived) / entry.count;
}

std::optional<Attempt> OpenAttempt::finish() {
  if (keepsSpares()) changeSpares({record_.ended});
  if (record_.pods.empty()) return std::nullopt;
  Attempt done = std::exchange(record_, {});
  done.started = firstStart_;
  done.outcome = troubleAt_ == kNever ? Attempt::Ending::Succeeded : trouble_.outcome;
  if (troubleAt_ != kNever) done.message = fmt::format("{:.300}", trouble_.message.view());
  if (done.outcome == Attempt::Ending::Succeeded && !failedIndexes_.empty()) {
    done.outcome = Attempt::Ending::Failed;
    const auto described = std::ranges::find_if(failedIndexes_, [](const auto& it) { return it.second.has_value(); });
    if (described != failedIndexes_.end()) done.firstFailure = described->second;
  }
  if (nodeFailure_ && done.outcome == Attempt::Ending::Failed) done.firstFailure = nodeFailure_;
  for (const auto& [use, loan] : {std::pair(&done.gpus, &gpuLoan_), std::pair(&done.tpus, &tpuLoan_)}) {
    use->borrowedSeconds = std::min(loan->borrowedSeconds, use->seconds);
    // Pods that are found finished were never seen together.
    if (done.ended > done.started)
      use->most = std::max(use->most, std::floor(use->seconds / toSeconds(done.ended - done.started) + 0.25));
  }
  done.gpus.seconds += spareGpuSeconds_;
  done.tpus.seconds += spareTpuSeconds_;
  for (size_t index = 0; index < done.pods.size(); ++index) {
    Attempt::PodBatch& entry = done.pods[index];
    const Stay& example = examples_[index];
    entry.shape = describeShape(*example.spec, example.claimedGpus, example.timeLimit);
    entry.arrived = std::min(entry.arrived, entry.started);
    entry.ended = std::max(entry.ended, entry.started);
    done.submitted = std::min(done.submitted, entry.arrived);
  }
  std::ranges::stable_sort(done.pods, {}, &Attempt::PodBatch::started);
  return done;
}

}  // namespace muster::dialect
