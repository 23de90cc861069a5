#include "serve/history/ledger.h"

#include <algorithm>

#include "dialect/core/fields.h"

namespace muster::serve {
namespace {

using dialect::Accelerators;
using dialect::Attempt;
using dialect::AttemptProgress;
using dialect::HoldChange;
using manifest::Value;

// A leader writes at least once a minute.
constexpr Duration kLongestSilence = 3 * kMinute;
// Two replicas' times for one pod's end differ by less than this, since kubelets give whole seconds.
constexpr Duration kEndsDifferBy = 2 * kSecond;
// A new leader may have to fetch an attempt's owners before it knows of the attempt.
constexpr Duration kSearchTime = 5 * kSecond;
// A pod that went while nobody watched is charged for half of that time, and at most for this.
constexpr Duration kLongestGuess = 30 * kSecond;
// More running attempts are in the totals all the same.
constexpr size_t kMostListed = 5000;

void addHeld(Accelerators& sum, const Accelerators& more) {
  sum.gpus += more.gpus;
  sum.tpus += more.tpus;
}

// This is what the attempt held around that time, by the pods that can still be seen.
Accelerators heldAround(const std::vector<HoldChange>& changes, Time time) {
  Accelerators held;
  for (const HoldChange& change : changes) {
    const bool gains = change.more.gpus + change.more.tpus > 0;
    if (change.at <= (gains ? time : time - kEndsDifferBy)) addHeld(held, change.more);
  }
  return held;
}

Value runningLine(const Attempt& record, const Accelerators& held) {
  Value line = dialect::encodeRecord(record);
  line.add("heldThousandths", Value::object({{"gpus", held.gpus}, {"tpus", held.tpus}}));
  return line;
}

}  // namespace

HistoryLedger::HistoryLedger(const Value& head, Time watchingSince, Time now)
    : archive_(head, now),
      takeover_(archive_.index.countedUntil),
      inheritedAll_(archive_.index.listsAllRunning),
      recordedUntil_(takeover_ - kEndsDifferBy) {
  forEachLine(head, HistoryPart::Running, [&](const Value& line) {
    const Attempt record = dialect::decodeRecord(line);
    const Value& held = line["heldThousandths"];
    const Time soughtSince = std::max(dialect::decodeTime(line["soughtSince"], watchingSince), record.ended);
    inherited_.emplace(keyOf(record), Inherited{record, {held["gpus"].integer(), held["tpus"].integer()}, soughtSince});
  });
  forEachLine(head, HistoryPart::Attempts, [&](const Value& line) {
    const Attempt record = dialect::decodeRecord(line);
    recorded_.emplace(keyOf(record), dialect::Period{record.started, record.ended});
  });
  // The attempts in a page are not looked up, so one that may be there is taken to be.
  if (const auto& pages = archive_.index.attemptPages; !pages.empty())
    recordedUntil_ = std::max(recordedUntil_, pages.back().to + kEndsDifferBy);
}

bool HistoryLedger::advance(std::vector<AttemptProgress> progress, Time now) {
  const Time before = countedUntil();
  // The last leader's clock may have been ahead.
  now = std::max({now, before, archive_.index.began});
  if (before > 0 && now - before > kLongestSilence) archive_.addGap({before, now});
  giveUpAt_ = std::min(giveUpAt_, now + kSearchTime);
  const bool changed = !progress.empty() || !inherited_.empty();
  for (AttemptProgress& each : progress) take(each, now);
  std::erase_if(inherited_, [&](const auto& entry) {
    const Inherited& gone = entry.second;
    // The last leader did not find it either, if its record is older than the head.
    if (now < giveUpAt_ && gone.record.ended >= takeover_) return false;
    Running running{.record = gone.record, .before = dialect::secondsOf(gone.record)};
    const Time end = guessEnd(running, gone.held, gone);
    Attempt record = recordOf(running, end);
    record.outcome = Attempt::Ending::Deleted;
    record.message = "its pods were deleted while muster was not running";
    record.recovered = true;
    close(record);
    return true;
  });
  archive_.index.countedUntil = now;
  return changed;
}

void HistoryLedger::take(AttemptProgress& progress, Time now) {
  const bool isNew = !running_.contains(progress.serial);
  if (isNew && !progress.record) return;
  std::optional<Inherited> inherited = isNew ? claim(*progress.record) : std::nullopt;
  if (isNew && !inherited && progress.ended && isRecorded(*progress.record)) return;
  Running& running = running_[progress.serial];
  if (inherited) running.earlier = std::make_unique<Attempt>(inherited->record);
  if (progress.record) running.record = *progress.record;
  Attempt& record = running.record;
  // Its job may be gone by now, and with it these.
  if (running.earlier) {
    const Attempt& earlier = *running.earlier;
    std::tie(record.job, record.user, record.queueId) = std::tie(earlier.job, earlier.user, earlier.queueId);
  }

  for (const auto& [model, held] : running.held) count(running, {countedUntil(), model, held}, now);
  for (const HoldChange& change : progress.changes) {
    count(running, {std::max(change.at, takeover_), change.model, change.more}, now);
    addHeld(running.held[change.model], change.more);
  }
  const std::array borrowed{progress.borrowedGpuSeconds, progress.borrowedTpuSeconds};
  std::array more{borrowed[0] - running.borrowed[0], borrowed[1] - running.borrowed[1]};
  running.borrowed = borrowed;
  if (isNew) {
    // Of what it has borrowed so far, the last leader has counted its share.
    more[0] *= record.gpus.seconds > 0 ? running.counted[0] / record.gpus.seconds : 0;
    more[1] *= record.tpus.seconds > 0 ? running.counted[2] / record.tpus.seconds : 0;
  }
  countBorrowed(running, more, progress.ended ? record.ended : now);

  if (inherited) {
    running.before = dialect::secondsOf(inherited->record);
    const Accelerators found = heldAround(progress.changes, inherited->record.ended);
    const Accelerators lost{std::max<int64_t>(inherited->held.gpus - found.gpus, 0),
                            std::max<int64_t>(inherited->held.tpus - found.tpus, 0)};
    if (lost != Accelerators() && inherited->soughtSince > inherited->record.ended) guessEnd(running, lost, *inherited);
  } else if (isNew && !inheritedAll_) {
    const dialect::DeviceSeconds all = dialect::secondsOf(record);
    for (size_t column = 0; column < all.size(); ++column)
      running.before[column] = std::max(all[column] - running.counted[column], 0.0);
  }
  if (!progress.ended) return;
  if (progress.record) close(recordOf(running, record.ended));
  running_.erase(progress.serial);
}

std::optional<HistoryLedger::Inherited> HistoryLedger::claim(const Attempt& attempt) {
  for (auto [entry, end] = inherited_.equal_range(keyOf(attempt)); entry != end; ++entry) {
    const Attempt& earlier = entry->second.record;
    if (attempt.overlaps(earlier)) return std::move(inherited_.extract(entry).mapped());
  }
  return std::nullopt;
}

bool HistoryLedger::isRecorded(const Attempt& attempt) const {
  if (attempt.started > takeover_) return false;
  if (attempt.ended <= recordedUntil_) return true;
  const auto [first, last] = recorded_.equal_range(keyOf(attempt));
  return std::any_of(first, last, [&](const auto& entry) {
    return attempt.overlaps({.started = entry.second.since, .ended = entry.second.until});
  });
}

void HistoryLedger::count(Running& running, const HoldChange& holding, Time until) {
  dialect::UseRow row = dialect::rowFor(running.record, holding.model);
  for (Time from = holding.at; from < until; from = startOfDay(from) + kHistoryDay) {
    const double seconds = toSeconds(std::min(until, startOfDay(from) + kHistoryDay) - from) / model::kWholeDevice;
    row.seconds[0] = static_cast<double>(holding.more.gpus) * seconds;
    row.seconds[2] = static_cast<double>(holding.more.tpus) * seconds;
    archive_.addTotal(startOfDay(from), row);
    running.counted[0] += row.seconds[0];
    running.counted[2] += row.seconds[2];
  }
}

void HistoryLedger::countBorrowed(Running& running, const std::array<double, 2>& more, Time at) {
  dialect::DeviceSeconds seconds{};
  for (size_t device = 0; device < more.size(); ++device) {
    double& borrowed = running.counted[2 * device + 1];
    const double bounded = std::max(std::min(borrowed + more[device], running.counted[2 * device]), 0.0);
    seconds[2 * device + 1] = bounded - std::exchange(borrowed, bounded);
  }
  if (seconds == dialect::DeviceSeconds{}) return;
  for (const dialect::UseRow& row : dialect::rowsByModel(running.record, seconds, 0))
    archive_.addTotal(startOfDay(at), row);
}

// These devices were given up at some time while no replica ran. This charges them, and returns until when.
Time HistoryLedger::guessEnd(Running& running, const Accelerators& lost, const Inherited& last) {
  const Time lastSeen = last.record.ended;
  const Time end = lastSeen + std::min((last.soughtSince - lastSeen) / 2, kLongestGuess);
  const std::vector<Attempt::ModelTime>& models = running.record.models;
  count(running, {lastSeen, models.empty() ? Symbol() : models.front().model, lost}, end);
  if (last.soughtSince > lastSeen) archive_.addGap({lastSeen, last.soughtSince});
  return end;
}

Attempt HistoryLedger::recordOf(const Running& running, Time until) {
  Attempt record = running.record;
  for (Attempt::PodBatch& pods : record.pods) {
    // These were running when the record was made.
    if (until > record.ended && pods.ended > record.ended - kEndsDifferBy) pods.ended = until;
  }
  record.ended = std::max(until, record.started);
  const auto sum = [&](size_t column) { return std::max(running.before[column] + running.counted[column], 0.0); };
  record.gpus = {record.gpus.most, sum(0), sum(1)};
  record.tpus = {record.tpus.most, sum(2), sum(3)};
  if (const Attempt* earlier = running.earlier.get()) {
    record.started = std::min(record.started, earlier->started);
    record.submitted = std::min(record.submitted, earlier->submitted);
    record.gpus.most = std::max(record.gpus.most, earlier->gpus.most);
    record.tpus.most = std::max(record.tpus.most, earlier->tpus.most);
    if (record.models.empty()) record.models = earlier->models;
  }
  const std::vector<dialect::UseRow> shares = dialect::rowsByModel(record, dialect::secondsOf(record), 0);
  for (size_t index = 0; index < std::min(shares.size(), record.models.size()); ++index)
    record.models[index].seconds = shares[index].seconds[0] + shares[index].seconds[2];
  return record;
}

void HistoryLedger::close(const Attempt& record) {
  archive_.addAttempt(record);
  archive_.addTotal(startOfDay(record.started), dialect::rowsByModel(record, {}, 1).front());
}

std::vector<Value> HistoryLedger::layOut() {
  std::vector<std::string> lines;
  for (const auto& [key, gone] : inherited_) {
    Value line = runningLine(gone.record, gone.held);
    line.add("soughtSince", formatMicroTimestamp(gone.soughtSince));
    lines.push_back(boundedLine(std::move(line)));
  }
  for (const auto& [serial, running] : running_) {
    if (lines.size() >= kMostListed) break;
    Accelerators held;
    for (const auto& [model, ofModel] : running.held) addHeld(held, ofModel);
    lines.push_back(boundedLine(runningLine(recordOf(running, countedUntil()), held)));
  }
  archive_.index.listsAllRunning = lines.size() == inherited_.size() + running_.size();
  return archive_.layOut(lines);
}

}  // namespace muster::serve
