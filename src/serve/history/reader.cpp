#include "serve/history/reader.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "manifest/json.h"

namespace muster::serve {
namespace {

using dialect::Attempt;
using dialect::Period;
using manifest::Value;

constexpr std::string_view kNoHistory =
    "this cluster has no history: muster serve has not led here since it began to keep one";

// A line that lacks one of these need not be parsed.
std::vector<std::string> textsOf(const HistoryQuery& query) {
  std::vector<std::string> texts;
  if (!query.namespaceName.empty()) texts.push_back("\"namespace\":" + manifest::toJson(query.namespaceName));
  if (!query.job.empty()) texts.push_back(manifest::toJson(query.job));
  return texts;
}

bool isAskedFor(const HistoryQuery& query, const Symbol& namespaceName) {
  return query.namespaceName.empty() || query.namespaceName == namespaceName.view();
}

void visitAttempts(const Value& map, HistoryPart part, const HistoryQuery& query,
                   const std::function<void(Attempt)>& visit) {
  const auto visitLine = [&](const Value& line) {
    Attempt attempt = dialect::decodeRecord(line);
    const bool named = query.job.empty() || query.job == attempt.job.name.view() || query.job == attempt.name.view();
    if (named && isAskedFor(query, attempt.namespaceName) && query.period.meets(attempt.started, attempt.ended))
      visit(std::move(attempt));
  };
  forEachLine(map, part, visitLine, textsOf(query));
}

std::string describePeriod(const Period& period) {
  return fmt::format("from {} to {}", formatTimestamp(period.since), formatTimestamp(period.until));
}

Time endOfDayAround(Time time) { return startOfDay(time + kHistoryDay - 1); }

}  // namespace

HistoryReader::HistoryReader(Fetch fetch, Time now)
    : fetch_(std::move(fetch)), now_(now), head_(fetch_(std::string(kHistoryHead)).value_or(Value())) {
  try {
    if (exists()) index_ = indexIn(head_);
  } catch (const InputError& error) {
    fail("cannot read the history in ConfigMap kube-system/{}: {}", kHistoryHead, error.what());
  }
}

HistoryReader::HistoryReader(kube::Client& client)
    : HistoryReader([&client](const std::string& name) { return client.find(historyPath(name)); }, wallClock()) {}

void HistoryReader::readPage(HistoryPart part, const HistoryIndex::Page& page, Warnings& warnings,
                             const std::function<void(const Value&)>& read) const {
  const std::string name = index_.nameOf(part, page);
  const std::optional<Value> map = fetch_(name);
  try {
    if (!map) refuse("it is gone");
    if (serialOf(*map) != page.serial) refuse("it has been overwritten");
    read(*map);
  } catch (const InputError& error) {
    warnings.push_back(fmt::format("some of the history {} is missing. It was in ConfigMap kube-system/{}, and {}",
                                   describePeriod({page.from, page.to}), name, error.what()));
  }
}

void HistoryReader::forEachAttempt(const HistoryQuery& query, Warnings& warnings, const Visit& visit,
                                   const std::function<bool()>& enough) const {
  visitAttempts(head_, HistoryPart::Running, query, visit);
  visitAttempts(head_, HistoryPart::Attempts, query, visit);
  for (const HistoryIndex::Page& page : index_.attemptPages | std::views::reverse) {
    if (!query.period.meets(page.from, page.to + 1)) continue;
    if (enough && enough()) {
      warnings.push_back(fmt::format("attempts that ended before {} are left out", formatTimestamp(page.to)));
      return;
    }
    readPage(HistoryPart::Attempts, page, warnings,
             [&](const Value& map) { visitAttempts(map, HistoryPart::Attempts, query, visit); });
  }
  if (index_.attemptsAfter > query.period.since) {
    warnings.push_back(fmt::format("attempts that ended before {} are no longer kept, and are only in the totals",
                                   formatTimestamp(index_.attemptsAfter)));
  }
  if (!index_.listsAllRunning && query.period.until > index_.countedUntil)
    warnings.emplace_back("more attempts run than the history lists; the others are only in the totals");
}

void HistoryReader::warnOfGaps(const Period& period, Warnings& warnings) const {
  if (period.since > 0 && period.since < index_.began) {
    warnings.push_back(fmt::format("the history began at {}. Before that it has only the pods that still existed then",
                                   formatTimestamp(index_.began)));
  }
  std::vector<Period> gaps = index_.gaps;
  std::erase_if(gaps, [&](const Period& gap) { return !period.meets(gap.since, gap.until); });
  const auto lengthOf = [](const Period& gap) { return gap.until - gap.since; };
  if (!gaps.empty()) {
    Duration all = 0;
    for (const Period& gap : gaps) all += lengthOf(gap);
    std::string when = describePeriod(std::ranges::max(gaps, {}, lengthOf));
    if (gaps.size() > 1)
      when = fmt::format("{} times, for {} in all and longest {}", gaps.size(), formatDuration(all), when);
    warnings.push_back(
        fmt::format("a stretch is missing: muster did not keep the history {}. Pods that were deleted meanwhile may "
                    "have run longer",
                    when));
  }
  if (std::min(now_, period.until) > index_.countedUntil + 3 * kMinute) {
    warnings.push_back(fmt::format("the time since {} is missing: muster serve has not written the history since then",
                                   formatTimestamp(index_.countedUntil)));
  }
}

PastAttempts HistoryReader::attempts(const HistoryQuery& query, size_t most) const {
  PastAttempts past;
  if (!exists()) return {.warnings = {std::string(kNoHistory)}};
  forEachAttempt(
      query, past.warnings, [&](Attempt attempt) { past.attempts.push_back(std::move(attempt)); },
      [&] { return past.attempts.size() >= most; });
  warnOfGaps(query.period, past.warnings);
  std::ranges::stable_sort(past.attempts, {}, &Attempt::started);
  return past;
}

// The period begins and ends at midnight.
void HistoryReader::addWholeDays(const HistoryQuery& query, dialect::UseReport& report) const {
  const auto addLine = [&](const Value& line) {
    const Time day = dayOfTotal(line);
    dialect::UseRow row = dialect::decodeRow(line);
    if (!query.period.holds(day) || !isAskedFor(query, row.namespaceName)) return;
    report.rows.push_back(std::move(row));
    report.from = std::min(report.from, day < startOfDay(index_.began) ? day : std::max(day, index_.began));
  };
  const auto addTotals = [&](const Value& map) {
    forEachLine(map, HistoryPart::Totals, addLine, textsOf(query));
    report.merge();
  };
  addTotals(head_);
  for (const HistoryIndex::Page& page : index_.totalPages) {
    if (query.period.meets(page.from, page.to)) readPage(HistoryPart::Totals, page, report.warnings, addTotals);
  }
  // The totals have a running attempt's time, and count the attempt itself only once it has ended.
  visitAttempts(head_, HistoryPart::Running, query, [&](const Attempt& attempt) {
    if (query.period.holds(attempt.started)) report.rows.push_back(dialect::rowsByModel(attempt, {}, 1).front());
  });
}

dialect::UseReport HistoryReader::use(const HistoryQuery& query, bool byJob) const {
  dialect::UseReport report;
  if (!exists()) return {.warnings = {std::string(kNoHistory)}};
  Period asked = query.period;
  if (asked.until > index_.countedUntil) asked.until = kNever;
  std::vector<Period> fromAttempts{asked};
  if (!byJob) {
    // Only the attempts tell one part of a day from another.
    if (asked.since < index_.attemptsAfter) asked.since = startOfDay(asked.since);
    if (startOfDay(asked.until) < index_.attemptsAfter) asked.until = endOfDayAround(asked.until);
    if (asked.since != query.period.since || (asked.until != query.period.until && asked.until != kNever))
      report.warnings.emplace_back(
          "the period is widened to whole days of UTC, since only totals are kept of that time");
    const Period days{endOfDayAround(asked.since), asked.until == kNever ? kNever : startOfDay(asked.until)};
    fromAttempts = {asked};
    if (days.since < days.until) {
      addWholeDays({query.namespaceName, {}, days}, report);
      fromAttempts = {{asked.since, days.since}, {days.until, asked.until}};
    }
  }
  for (const Period& part : fromAttempts) {
    if (part.since >= part.until) continue;
    forEachAttempt({query.namespaceName, query.job, part}, report.warnings,
                   [&](const Attempt& attempt) { report.add(attempt, part); });
  }
  if (!byJob) {
    for (dialect::UseRow& row : report.rows) row.job = {};
  }
  report.merge();
  visitAttempts(head_, HistoryPart::Running, {query.namespaceName, query.job, asked},
                [&](const Attempt& /*attempt*/) { ++report.running; });
  if (asked.since > 0) report.from = asked.since;
  report.to = std::min(asked.until, index_.countedUntil);
  warnOfGaps(query.period, report.warnings);
  return report;
}

}  // namespace muster::serve
