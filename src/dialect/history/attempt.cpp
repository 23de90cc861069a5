#include "dialect/history/attempt.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/limits.h"
#include "dialect/core/fields.h"
#include "dialect/history/stored_list.h"
#include "dialect/translate/queue_directory.h"
#include "manifest/json.h"

namespace muster::dialect {
namespace {

using manifest::Value;

constexpr int kRecordVersion = 1;
constexpr std::array<std::string_view, 6> kOutcomeNames{"Running", "Succeeded", "Failed",
                                                        "Evicted", "Suspended", "Deleted"};

Value toThousandths(double number) {
  const double rounded = std::round(number * 1000) / 1000;
  return rounded == std::floor(rounded) && rounded < 1e15 ? Value(static_cast<int64_t>(rounded)) : Value(rounded);
}

void addText(Value& object, std::string key, std::string_view text) {
  if (!text.empty()) object.add(std::move(key), text);
}

void addEnding(Value& record, const Attempt& attempt) {
  record.add("started", formatMicroTimestamp(attempt.started));
  if (attempt.outcome != Attempt::Ending::Running) record.add("ended", formatMicroTimestamp(attempt.ended));
  record.add("outcome", nameOf(attempt.outcome));
  addText(record, "message", attempt.message.view());
  if (!attempt.firstFailure) return;
  const Attempt::FailedPod& failure = *attempt.firstFailure;
  Value& first = record.add("firstFailure", Value::object({{"pod", failure.pod}, {"node", failure.node.view()}}));
  if (failure.rank) first.add("rank", *failure.rank);
  if (failure.exitCode) first.add("exitCode", *failure.exitCode);
  addText(first, "reason", failure.reason.view());
}

void addUse(Value& record, std::string key, const Attempt::DeviceTime& use) {
  if (use.most == 0) return;
  record.add(std::move(key), Value::object({{"count", toThousandths(use.most)},
                                            {"seconds", toThousandths(use.seconds)},
                                            {"borrowedSeconds", toThousandths(use.borrowedSeconds)}}));
}

Time requiredTime(const Value& record, std::string_view field) {
  const auto time = parseTimestamp(record[field].text());
  if (!time) refuse("{} is \"{:.40}\", and must be a time such as 2026-01-31T12:00:00Z", field, record[field].text());
  return *time;
}

double boundedNumber(const Value& object, std::string_view field, double most) {
  const double number = object[field].number();
  if (number < 0 || number > most) refuse("{} is {}, and must be between 0 and {}", field, number, most);
  return number;
}

Attempt decodeEnding(const Value& record) {
  Attempt attempt{.started = requiredTime(record, "started"),
                  .ended = requiredTime(record, "ended"),
                  .message = record["message"].text()};
  if (attempt.ended < attempt.started) refuse("it ended before it started");
  const auto* outcome = std::ranges::find(kOutcomeNames, record["outcome"].text());
  if (outcome == kOutcomeNames.end()) refuse("the outcome \"{:.40}\" is unknown", record["outcome"].text());
  attempt.outcome = static_cast<Attempt::Ending>(outcome - kOutcomeNames.begin());
  if (const Value& first = record["firstFailure"]; !first.isNull()) {
    const auto number = [&](std::string_view field) {
      return first[field].isNull() ? std::nullopt : std::optional(static_cast<int>(first[field].integer()));
    };
    attempt.firstFailure = {std::string(first["pod"].text()), first["node"].text(), number("rank"), number("exitCode"),
                            first["reason"].text()};
  }
  return attempt;
}

Attempt::DeviceTime decodeUse(const Value& use) {
  constexpr double kMost = 1e18;
  return {boundedNumber(use, "count", kMost), boundedNumber(use, "seconds", kMost),
          boundedNumber(use, "borrowedSeconds", kMost)};
}

}  // namespace

std::string_view nameOf(Attempt::Ending outcome) { return kOutcomeNames[static_cast<size_t>(outcome)]; }

Value encodeEnding(const Attempt& attempt) {
  Value ending;
  addEnding(ending, attempt);
  return ending;
}

Value encodeRecord(const Attempt& attempt) {
  Value record = Value::object({{"version", kRecordVersion},
                                {"namespace", attempt.namespaceName.view()},
                                {"kind", attempt.kind.view()},
                                {"name", attempt.name.view()},
                                {"queue", queueNameOf(attempt.queueId)}});
  addText(record, "dialect", attempt.queueId.view().substr(0, attempt.queueId.view().find('/')));
  addText(record, "flavor", attempt.flavor.view());
  addText(record, "user", attempt.user.view());
  if (attempt.job.kind != attempt.kind || attempt.job.name != attempt.name) {
    addText(record, "jobKind", attempt.job.kind.view());
    addText(record, "jobName", attempt.job.name.view());
  }
  addText(record, "jobUid", attempt.job.uid.view());
  addUse(record, "gpus", attempt.gpus);
  addUse(record, "tpus", attempt.tpus);
  for (const auto& [model, seconds] : attempt.models) {
    if (!model.empty() || attempt.models.size() > 1) record.at("models").add(model.str(), toThousandths(seconds));
  }
  record.add("submitted", formatMicroTimestamp(attempt.submitted));
  addEnding(record, attempt);
  if (attempt.outcome == Attempt::Ending::Running) record.add("ended", formatMicroTimestamp(attempt.ended));
  record.add("priority", attempt.priority);
  record.add("minimum", attempt.minimum);
  if (!attempt.preemptible) record.add("preemptible", false);
  if (attempt.hadTopology) record.add("topology", true);
  if (attempt.recovered) record.add("recovered", true);
  for (const Attempt::PodBatch& pods : attempt.pods) {
    Value& entry = record.at("pods").push(Value::object({{"count", pods.count}}));
    entry.add("arrivedAfter", toThousandths(toSeconds(pods.arrived - attempt.submitted)));
    entry.add("waited", toThousandths(toSeconds(pods.started - pods.arrived)));
    entry.add("ran", toThousandths(toSeconds(pods.ended - pods.started)));
    entry.add("shape", pods.shape);
  }
  return record;
}

std::string logMessage(const Attempt& attempt) {
  return std::string(kAttemptLogPrefix) + manifest::toJson(encodeRecord(attempt));
}

Attempt decodeRecord(const Value& record) {
  if (const int64_t version = record["version"].integer(); version != kRecordVersion)
    refuse("it has version {}, and this muster reads only version {}", version, kRecordVersion);
  for (const std::string_view field : {"namespace", "name", "queue", "pods"}) {
    if (record[field].isNull() || record[field] == "") refuse("it has no {}", field);
  }
  Attempt attempt = decodeEnding(record);
  attempt.namespaceName = record["namespace"].text();
  attempt.kind = record["kind"].text();
  attempt.name = record["name"].text();
  if (const std::string_view dialect = record["dialect"].text(); !dialect.empty())
    attempt.queueId = fmt::format("{}/{}", dialect, record["queue"].text());
  attempt.flavor = record["flavor"].text();
  attempt.user = record["user"].text();
  attempt.job = {record["jobKind"].text(attempt.kind.view()), record["jobName"].text(attempt.name.view()),
                 record["jobUid"].text()};
  for (const auto& [model, seconds] : record["models"].members())
    attempt.models.push_back({model, std::max(seconds.number(), 0.0)});
  attempt.gpus = decodeUse(record["gpus"]);
  attempt.tpus = decodeUse(record["tpus"]);
  attempt.submitted = requiredTime(record, "submitted");
  attempt.priority = static_cast<int>(record["priority"].integer());
  attempt.minimum = decodeCount(record["minimum"], "minimum", 1);
  attempt.preemptible = record["preemptible"].boolean(true);
  attempt.hadTopology = record["topology"].boolean();
  attempt.recovered = record["recovered"].boolean();
  for (const Value& entry : record["pods"].items()) {
    const auto span = [&](std::string_view field) { return std::llround(boundedNumber(entry, field, 1e10) * kSecond); };
    const Time arrived = attempt.submitted + span("arrivedAfter");
    const Time started = arrived + span("waited");
    attempt.pods.push_back({static_cast<int>(boundedNumber(entry, "count", kMaxPods)), arrived, started,
                            started + span("ran"), entry["shape"]});
  }
  return attempt;
}

std::vector<Attempt> storedAttempts(const Value& metadata) {
  std::vector<Attempt> attempts;
  forEachStored(metadata, kAttemptsAnnotation, [&](const Value& entry, Time earliest) {
    if (Attempt attempt = decodeEnding(entry); attempt.ended >= earliest) attempts.push_back(std::move(attempt));
  });
  return attempts;
}

}  // namespace muster::dialect
