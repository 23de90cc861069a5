#pragma once

#include <deque>
#include <functional>
#include <span>

#include "dialect/history/use.h"

// The history is a set of ConfigMaps in kube-system. docs/usage.md gives the format.
//
//   The head is rewritten, in one write, so that its totals always go up to the time that it states.
//   A page takes what the head has grown too large for. It is written before the head that names it, and never changed.
namespace muster::serve {

inline constexpr std::string_view kHistoryHead = "muster-history";
inline constexpr std::string_view kHistoryLabel = "muster.dev/history";
inline constexpr Duration kHistoryDay = 24 * kHour;
inline constexpr size_t kAttemptsInPage = 1000;
// A new page of attempts takes the name of the one that is so many older.
inline constexpr int64_t kAttemptPages = 100;

// These are the parts of the head. A page has one of the last two.
enum class HistoryPart { Running, Attempts, Totals };

struct HistoryIndex {
  struct Page {
    int64_t serial = 0;
    // What it holds falls between these.
    Time from = kNever;
    Time to = 0;
  };

  Time began = 0;
  // The totals hold all use before this time, and none after it.
  Time countedUntil = 0;
  // The head had room for every running attempt.
  bool listsAllRunning = true;
  // Attempts that ended until then have been dropped.
  Time attemptsAfter = 0;
  // Nobody kept the history in these periods.
  std::vector<dialect::Period> gaps;
  std::deque<Page> attemptPages;
  std::deque<Page> totalPages;

  // The name has the time at which the history began, so that a new history overwrites no page of an old one.
  std::string nameOf(HistoryPart part, const Page& page) const;
};

inline Time startOfDay(Time time) { return time - time % kHistoryDay; }

std::string historyPath(std::string_view name);

// This is a part: lines of JSON, compressed.
struct PackedLines {
  std::string bytes;
  size_t count = 0;
};
// This packs the first lines: all of them if they are a few MiB and pack into so many bytes, and at least one.
PackedLines packLines(std::span<const std::string> lines, size_t mostBytes);
// Only the lines that hold all these texts are parsed. This throws InputError.
void forEachLine(const manifest::Value& configMap, HistoryPart part,
                 const std::function<void(const manifest::Value&)>& visit, std::span<const std::string> texts = {});

manifest::Value makeHead(const HistoryIndex& index, const PackedLines& running, const PackedLines& attempts,
                         const PackedLines& totals);
manifest::Value makePage(const HistoryIndex& index, HistoryPart part, const HistoryIndex::Page& page,
                         const PackedLines& lines);
// These throw InputError, also for a later version.
HistoryIndex indexIn(const manifest::Value& head);
int64_t serialOf(const manifest::Value& page);

// This is a line of the totals.
std::string encodeTotal(Time day, const dialect::UseRow& row);
Time dayOfTotal(const manifest::Value& line);

}  // namespace muster::serve
