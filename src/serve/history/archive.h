#pragma once

#include <map>

#include "serve/history/pages.h"

namespace muster::serve {

// This holds what the history has settled, and lays it out in ConfigMaps of a bounded size.
class HistoryArchive {
 public:
  // With a null head, the history begins now. This throws InputError.
  HistoryArchive(const manifest::Value& head, Time now);

  HistoryIndex index;

  void addAttempt(const dialect::Attempt& attempt);
  void addTotal(Time day, const dialect::UseRow& row);
  void addGap(const dialect::Period& gap);

  // This returns the pages that have filled, and then the head. The lines are those of the running attempts.
  std::vector<manifest::Value> layOut(std::span<const std::string> running);

 private:
  // These are the day, the namespace, the queue, the user and the model.
  using TotalKey = std::tuple<Time, Symbol, Symbol, Symbol, Symbol>;

  PackedLines sealAttempts(std::vector<manifest::Value>& pages);
  PackedLines sealTotals(std::vector<manifest::Value>& pages);

  // These are in no page yet. With each line goes when its attempt ran.
  std::vector<std::string> attempts_;
  std::vector<dialect::Period> attemptTimes_;
  std::map<TotalKey, dialect::UseRow> totals_;
};

// This gives an attempt's record as a line, less its pods' shapes if those are huge.
std::string boundedLine(manifest::Value record);

}  // namespace muster::serve
