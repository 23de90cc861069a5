#pragma once

#include <span>

#include "bench/result.h"
#include "cli/command.h"

namespace muster::cli {

void addBenchReport(Command bench);
// The format is "table" or "json".
void printBenchResults(std::span<const bench::Result> results, const std::string& format);

}  // namespace muster::cli
