#include "serve/history/archive.h"

#include <algorithm>
#include <cmath>

#include "manifest/json.h"

namespace muster::serve {
namespace {

using dialect::Attempt;
using manifest::Value;

// The three parts of a head, and its index, stay well below the 1 MiB of a ConfigMap.
constexpr size_t kMostPartBytes = 280'000;
constexpr size_t kMostRecordBytes = size_t{16} << 10;
constexpr size_t kTotalsInPage = 2000;
constexpr size_t kMostGaps = 200;

int64_t nextSerial(const std::deque<HistoryIndex::Page>& pages) { return pages.empty() ? 0 : pages.back().serial + 1; }

}  // namespace

std::string boundedLine(Value record) {
  if (std::string line = manifest::toJson(record); line.size() <= kMostRecordBytes) return line;
  for (Value& pods : record.at("pods").editItems()) pods.at("shape") = Value::object({{"otherConstraints", true}});
  return manifest::toJson(record);
}

HistoryArchive::HistoryArchive(const Value& head, Time now) : index(head.isNull() ? HistoryIndex{now} : indexIn(head)) {
  forEachLine(head, HistoryPart::Attempts, [&](const Value& line) {
    const Attempt attempt = dialect::decodeRecord(line);
    attempts_.push_back(manifest::toJson(line));
    attemptTimes_.push_back({attempt.started, attempt.ended});
  });
  forEachLine(head, HistoryPart::Totals,
              [&](const Value& line) { addTotal(dayOfTotal(line), dialect::decodeRow(line)); });
}

void HistoryArchive::addAttempt(const Attempt& attempt) {
  attempts_.push_back(boundedLine(dialect::encodeRecord(attempt)));
  attemptTimes_.push_back({attempt.started, attempt.ended});
}

void HistoryArchive::addTotal(Time day, const dialect::UseRow& row) {
  const TotalKey key{day, row.namespaceName, row.queue, row.user, row.model};
  totals_.try_emplace(key, row.namespaceName, row.queue, row.user, row.model).first->second.add(row);
}

void HistoryArchive::addGap(const dialect::Period& gap) {
  std::vector<dialect::Period>& gaps = index.gaps;
  if (!gaps.empty() && gap.since <= gaps.back().until) {
    gaps.back().until = std::max(gaps.back().until, gap.until);
    return;
  }
  gaps.push_back(gap);
  if (gaps.size() > kMostGaps)
    gaps.erase(std::ranges::min_element(gaps, {}, [](const auto& it) { return it.until - it.since; }));
}

PackedLines HistoryArchive::sealAttempts(std::vector<Value>& pages) {
  while (true) {
    const size_t offered = std::min(attempts_.size(), kAttemptsInPage);
    PackedLines packed = packLines(std::span(attempts_).first(offered), kMostPartBytes);
    if (packed.count == attempts_.size() && packed.count < kAttemptsInPage) return packed;
    HistoryIndex::Page page{nextSerial(index.attemptPages)};
    for (const dialect::Period& ran : std::span(attemptTimes_).first(packed.count)) {
      page.from = std::min(page.from, ran.since);
      page.to = std::max(page.to, ran.until);
    }
    attempts_.erase(attempts_.begin(), attempts_.begin() + static_cast<ptrdiff_t>(packed.count));
    attemptTimes_.erase(attemptTimes_.begin(), attemptTimes_.begin() + static_cast<ptrdiff_t>(packed.count));
    pages.push_back(makePage(index, HistoryPart::Attempts, page, packed));
    index.attemptPages.push_back(page);
    if (std::ssize(index.attemptPages) <= kAttemptPages) continue;
    index.attemptsAfter = std::max(index.attemptsAfter, index.attemptPages.front().to);
    index.attemptPages.pop_front();
  }
}

// Today's rows still grow, so they stay in the head while it has room.
PackedLines HistoryArchive::sealTotals(std::vector<Value>& pages) {
  std::erase_if(totals_, [](const auto& total) {
    const auto isNothing = [](double seconds) { return std::abs(seconds) < 5e-7; };
    return total.second.attempts == 0 && std::ranges::all_of(total.second.seconds, isNothing);
  });
  std::vector<std::string> lines;
  size_t past = 0;
  for (const auto& [key, row] : totals_) {
    lines.push_back(encodeTotal(std::get<Time>(key), row));
    if (std::get<Time>(key) < startOfDay(index.countedUntil)) ++past;
  }
  for (std::span<const std::string> left = lines;;) {
    if (past < kTotalsInPage) {
      PackedLines rest = packLines(left, kMostPartBytes);
      if (rest.count == left.size()) return rest;
    }
    const PackedLines packed = packLines(left.first(std::min(left.size(), kTotalsInPage)), kMostPartBytes);
    const auto last = std::next(totals_.begin(), static_cast<ptrdiff_t>(packed.count) - 1);
    const HistoryIndex::Page page{nextSerial(index.totalPages), std::get<Time>(totals_.begin()->first),
                                  std::get<Time>(last->first) + kHistoryDay};
    pages.push_back(makePage(index, HistoryPart::Totals, page, packed));
    index.totalPages.push_back(page);
    totals_.erase(totals_.begin(), std::next(last));
    left = left.subspan(packed.count);
    past -= std::min(past, packed.count);
  }
}

std::vector<Value> HistoryArchive::layOut(std::span<const std::string> running) {
  std::vector<Value> objects;
  const PackedLines attempts = sealAttempts(objects);
  const PackedLines totals = sealTotals(objects);
  const PackedLines listed = packLines(running, kMostPartBytes);
  index.listsAllRunning &= listed.count == running.size();
  objects.push_back(makeHead(index, listed, attempts, totals));
  return objects;
}

}  // namespace muster::serve
