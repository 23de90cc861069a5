#pragma once

#include <gtest/gtest.h>

#include "base/files.h"
#include "base/shell.h"
#include "base/strings.h"
#include "support/stand_in_cloud.h"

namespace muster::test {

// What the launcher's command lines that start with `prefix` print in a dry run.
inline std::vector<DryRun> dryRunsOfCommandLines(std::string_view prefix) {
  const StandInCloud cloud;
  const std::string lines = readFile(sourcePath("tests/launch_cluster/command_lines.txt"));
  std::vector<DryRun> runs;
  for (const std::string_view line : split(lines, '\n')) {
    if (line.empty() || line.starts_with('#') || !line.starts_with(prefix)) continue;
    Words words = shellWords(line);
    words.insert(words.end(), {"--dry-run", "--project=ml-project", "--zone=us-central1-a", "--cluster=ml"});
    const RunResult result = cloud.muster(words);
    EXPECT_EQ(result.exitCode, 0) << line << "\n" << result.errors;
    runs.emplace_back(result.output);
  }
  EXPECT_TRUE(cloud.calls().empty()) << "a dry run started " << shellLine(cloud.calls().front());
  return runs;
}

}  // namespace muster::test
