#include "base/nearest.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace muster {
namespace {

size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t best = std::min({diagonal + (letter == to[j - 1] ? 0 : 1), row[j] + 1, row[j - 1] + 1});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> nearestNames(std::string_view typed, const std::vector<std::string>& names, size_t count) {
  constexpr size_t kLongestCompared = 256;
  std::vector<std::pair<size_t, size_t>> ranked;
  ranked.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    ranked.emplace_back(editDistance(typed.substr(0, kLongestCompared), names[i]), i);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> nearest;
  for (size_t i = 0; i < std::min(count, ranked.size()); ++i) nearest.push_back(names[ranked[i].second]);
  return nearest;
}

}  // namespace muster
