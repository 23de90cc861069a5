#pragma once

#include <deque>

#include "bench/clusterloader.h"
#include "cli/command.h"

namespace muster::cli {

// -f, and a flag for each setting of a scenario.
class BenchScenarioFlags {
 public:
  void addTo(Command& command);
  // The file's settings, or without -f those of `fallback`, under the flags.
  bench::Scenario load(const bench::Scenario& fallback = {}) const;

 private:
  struct Override {
    std::string_view key;
    std::string text;
    std::optional<Flag> flag;
  };

  std::string source_;
  std::deque<Override> overrides_;
};

void addRecordFlags(Command& command, bench::RecordOptions& options);

}  // namespace muster::cli
