#pragma once

#include <span>

#include "bench/result.h"

namespace muster::bench {

// One self-contained HTML page. Results must be oldest first. `regressions` is absent where no baseline was given.
std::string renderDashboard(std::span<const Result> results,
                            const std::optional<std::vector<std::string>>& regressions = std::nullopt);

// The same side-by-side tables for a terminal, each followed by what went wrong in its runs.
std::string renderSummary(std::span<const Result> results);

}  // namespace muster::bench
