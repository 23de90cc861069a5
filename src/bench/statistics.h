#pragma once

#include <optional>
#include <vector>

#include "base/time.h"

namespace muster::bench {

// Nearest rank, as in ClusterLoader2: of n sorted values, number ceil(n * percent / 100), counting from 1.
size_t percentileIndex(size_t count, int percent);

// Intervals that never ended rank above all that did.
struct Distribution {
  int64_t finished = 0;
  int64_t unfinished = 0;
  // Percentiles 0, 1, 2 and so on, ending at 100 or before the first that falls on an unfinished interval.
  std::vector<Duration> percentiles;

  std::optional<Duration> at(int percent) const;
  bool operator==(const Distribution&) const = default;
};

Distribution distributionOf(std::vector<Duration> finished, int64_t unfinished);

// Events a second between the first and the last. Empty without two distinct times.
std::optional<double> rateOf(const std::vector<Time>& times);

struct Spread {
  double median = 0;
  double least = 0;
  double most = 0;
};

// There must be a value.
Spread spreadOf(std::vector<double> values);

}  // namespace muster::bench
