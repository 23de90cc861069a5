#include "dialect/history/use.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "dialect/core/fields.h"
#include "dialect/translate/queue_directory.h"

namespace muster::dialect {
namespace {

using manifest::Value;

constexpr std::array<std::string_view, 4> kSecondsFields{"gpuSeconds", "borrowedGpuSeconds", "tpuSeconds",
                                                         "borrowedTpuSeconds"};
constexpr std::array<std::pair<std::string_view, Symbol UseRow::*>, 5> kNameFields{
    {{"namespace", &UseRow::namespaceName},
     {"queue", &UseRow::queue},
     {"user", &UseRow::user},
     {"model", &UseRow::model},
     {"job", &UseRow::job}}};

// Only the proportions between an attempt's pods matter, so a share of a GPU counts as one.
double devicesIn(const Value& shape) {
  double devices = shape["claimedGpus"].number() + (shape["gpuShare"].isNull() ? 0 : 1);
  for (const std::string_view resource : {model::kGpu, model::kAmdGpu, model::kTpu})
    devices += parseInteger(shape["requests"][resource].text()).value_or(0);
  return devices;
}

double shareIn(const Attempt& attempt, const Period& period) {
  if (period.since <= attempt.started && attempt.ended <= period.until) return 1;
  const auto within = [&](Time first, Time last) {
    return toSeconds(std::max<Duration>(std::min(last, period.until) - std::max(first, period.since), 0));
  };
  double inside = 0;
  double all = 0;
  Time first = kNever;
  for (const Attempt::PodBatch& pods : attempt.pods) {
    const double devices = pods.count * devicesIn(pods.shape);
    inside += devices * within(pods.started, pods.ended);
    all += devices * toSeconds(pods.ended - pods.started);
    first = std::min(first, pods.started);
  }
  // Its first pods may have gone before the replica that wrote the record began.
  if (all > 0 && first < attempt.started + kMinute) return inside / all;
  return within(attempt.started, attempt.ended) / toSeconds(std::max<Duration>(attempt.ended - attempt.started, 1));
}

}  // namespace

DeviceSeconds secondsOf(const Attempt& attempt) {
  return {attempt.gpus.seconds, attempt.gpus.borrowedSeconds, attempt.tpus.seconds, attempt.tpus.borrowedSeconds};
}

void UseRow::add(const UseRow& other) {
  attempts += other.attempts;
  for (size_t column = 0; column < seconds.size(); ++column) seconds[column] += other.seconds[column];
}

UseRow rowFor(const Attempt& attempt, const Symbol& model) {
  return {attempt.namespaceName, queueNameOf(attempt.queueId), attempt.user, model,
          attempt.job.name.empty() ? attempt.name : attempt.job.name};
}

std::vector<UseRow> rowsByModel(const Attempt& attempt, const DeviceSeconds& seconds, int attempts) {
  double all = 0;
  for (const Attempt::ModelTime& time : attempt.models) all += time.seconds;
  std::vector<Attempt::ModelTime> shares = attempt.models;
  if (all <= 0) {
    shares.resize(1);
    all = shares[0].seconds = 1;
  }
  std::vector<UseRow> rows;
  for (const auto& [model, share] : shares) {
    UseRow& row = rows.emplace_back(rowFor(attempt, model));
    for (size_t column = 0; column < seconds.size(); ++column) row.seconds[column] = seconds[column] * (share / all);
  }
  rows[0].attempts = attempts;
  return rows;
}

void UseReport::add(const Attempt& attempt, const Period& period) {
  if (!period.meets(attempt.started, attempt.ended)) return;
  DeviceSeconds seconds = secondsOf(attempt);
  const double share = shareIn(attempt, period);
  for (double& figure : seconds) figure *= share;
  std::ranges::move(rowsByModel(attempt, seconds, period.holds(attempt.started) ? 1 : 0), std::back_inserter(rows));
  from = std::min(from, std::max(attempt.started, period.since));
  to = std::max(to, std::min(attempt.ended, period.until));
}

void UseReport::merge() {
  std::map<std::array<Symbol, 5>, UseRow> byNames;
  for (const UseRow& row : std::exchange(rows, {})) {
    const auto [found, isNew] = byNames.try_emplace({row.namespaceName, row.queue, row.user, row.model, row.job}, row);
    if (!isNew) found->second.add(row);
  }
  for (auto& [names, row] : byNames) rows.push_back(std::move(row));
}

Value encodeRow(const UseRow& row) {
  Value stored = Value::object();
  for (const auto& [field, member] : kNameFields) {
    if (!(row.*member).empty()) stored.at(field) = (row.*member).view();
  }
  if (row.attempts != 0) stored.add("attempts", row.attempts);
  for (size_t column = 0; column < row.seconds.size(); ++column) {
    // A thousandth of a device for a millisecond is the least that can be counted.
    const double rounded = std::round(row.seconds[column] * 1e6) / 1e6;
    if (rounded != 0) stored.at(kSecondsFields[column]) = rounded;
  }
  return stored;
}

UseRow decodeRow(const Value& stored) {
  UseRow row{.attempts = stored["attempts"].integer()};
  for (const auto& [field, member] : kNameFields) row.*member = stored[field].text();
  for (size_t column = 0; column < row.seconds.size(); ++column)
    row.seconds[column] = stored[kSecondsFields[column]].number();
  return row;
}

Value encodeReport(const UseReport& report) {
  Value stored = Value::object({{"from", report.from}, {"to", report.to}, {"running", report.running}});
  for (const UseRow& row : report.rows) stored.at("rows").push(encodeRow(row));
  for (const std::string& warning : report.warnings) stored.at("warnings").push(warning);
  return stored;
}

UseReport decodeReport(const Value& stored) {
  UseReport report{
      .from = stored["from"].integer(), .to = stored["to"].integer(), .running = stored["running"].integer()};
  for (const Value& row : stored["rows"].items()) report.rows.push_back(decodeRow(row));
  for (const Value& warning : stored["warnings"].items()) report.warnings.emplace_back(warning.text());
  return report;
}

}  // namespace muster::dialect
