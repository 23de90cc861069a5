#pragma once

#include <array>

#include "dialect/history/attempt.h"

// These are the sums that `muster usage` prints, whether they come from a log or from the cluster.
namespace muster::dialect {

// These are seconds of GPUs, those of them that were borrowed, and the same two for TPU chips.
using DeviceSeconds = std::array<double, 4>;

DeviceSeconds secondsOf(const Attempt& attempt);

// Rows add up, so several may have the same names.
struct UseRow {
  Symbol namespaceName;
  Symbol queue;
  Symbol user;
  Symbol model;
  // This is empty in the cluster's daily totals.
  Symbol job;
  // An attempt counts in the period in which it started.
  int64_t attempts = 0;
  DeviceSeconds seconds{};

  void add(const UseRow& other);
};

struct Period {
  Time since = 0;
  Time until = kNever;

  bool holds(Time time) const { return since <= time && time < until; }
  bool meets(Time first, Time last) const { return first < until && (last > since || first >= since); }
};

struct UseReport {
  std::vector<UseRow> rows;
  // The rows cover this much of what was asked for.
  Time from = kNever;
  Time to = 0;
  // So many of the attempts still run.
  int64_t running = 0;
  // Each says what is missing or rounded.
  std::vector<std::string> warnings;

  // This adds the part of the attempt that falls in the period.
  void add(const Attempt& attempt, const Period& period);
  // This leaves one row for each set of names.
  void merge();
};

// The row has no figures yet.
UseRow rowFor(const Attempt& attempt, const Symbol& model);
// This gives a row for each model, with its share of these seconds. The first counts so many attempts.
std::vector<UseRow> rowsByModel(const Attempt& attempt, const DeviceSeconds& seconds, int attempts);

manifest::Value encodeRow(const UseRow& row);
manifest::Value encodeReport(const UseReport& report);
// Both throw InputError.
UseRow decodeRow(const manifest::Value& stored);
UseReport decodeReport(const manifest::Value& stored);

}  // namespace muster::dialect
