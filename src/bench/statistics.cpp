#include "bench/statistics.h"

#include <algorithm>

namespace muster::bench {

size_t percentileIndex(size_t count, int percent) { return std::max<size_t>((count * percent + 99) / 100, 1) - 1; }

std::optional<Duration> Distribution::at(int percent) const {
  return static_cast<size_t>(percent) < percentiles.size() ? std::optional(percentiles[percent]) : std::nullopt;
}

Distribution distributionOf(std::vector<Duration> finished, int64_t unfinished) {
  std::ranges::sort(finished);
  Distribution made{.finished = std::ssize(finished), .unfinished = unfinished};
  for (int percent = 0; percent <= 100; ++percent) {
    const size_t index = percentileIndex(finished.size() + unfinished, percent);
    if (index >= finished.size()) break;
    made.percentiles.push_back(finished[index]);
  }
  return made;
}

std::optional<double> rateOf(const std::vector<Time>& times) {
  if (times.empty()) return std::nullopt;
  const auto [first, last] = std::ranges::minmax(times);
  if (first == last) return std::nullopt;
  return static_cast<double>(times.size() - 1) / toSeconds(last - first);
}

Spread spreadOf(std::vector<double> values) {
  std::ranges::sort(values);
  return {(values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2, values.front(), values.back()};
}

}  // namespace muster::bench
