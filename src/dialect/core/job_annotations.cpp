#include "dialect/core/job_annotations.h"

#include <fmt/core.h>

#include "base/strings.h"

namespace muster::dialect {

std::vector<Predecessor> decodePredecessors(std::string_view after) {
  std::vector<Predecessor> predecessors;
  for (const std::string_view entry : split(after, ',')) {
    if (trimmed(entry).empty()) continue;
    std::vector<std::string_view> parts = split(trimmed(entry), '/');
    parts.resize(3);
    predecessors.push_back(
        {std::string(trimmed(entry)), std::string(parts[0]), std::string(parts[1]), std::string(parts[2])});
  }
  return predecessors;
}

std::string waitForPredecessors(std::string_view after, std::string_view problem) {
  if (after.empty()) return {};
  if (!problem.empty())
    return fmt::format("{}. To start it anyway, empty its annotation {}", problem, kAfterAnnotation);
  std::vector<std::string> titles;
  for (const Predecessor& predecessor : decodePredecessors(after)) titles.push_back(predecessor.title());
  return fmt::format("it waits for {} to succeed (annotation {})", someOf(titles), kAfterAnnotation);
}

}  // namespace muster::dialect
