#pragma once

#include <gtest/gtest.h>

#include "base/shell.h"
#include "support/failures.h"
#include "support/stand_in_cloud.h"

namespace muster::test {

// A dry run for a GKE cluster, with no gcloud or docker on PATH.
inline RunResult tryDry(std::string_view line, const Words& more = {}, const Words& variables = {}) {
  const StandInCloud cloud;
  cloud.removeProgram("gcloud");
  cloud.removeProgram("docker");
  Words words = shellWords(line);
  words.insert(words.end(), {"--dry-run", "--cluster=c", "--project=p", "--zone=us-central1-a"});
  words.insert(words.end(), more.begin(), more.end());
  return cloud.muster(words, "", variables);
}

inline DryRun dry(std::string_view line, const Words& more = {}, const Words& variables = {}) {
  const RunResult result = tryDry(line, more, variables);
  EXPECT_EQ(result.exitCode, 0) << line << "\n" << result.errors;
  return DryRun(result.output);
}

inline testing::AssertionResult refusedWith(const RunResult& result, std::string_view message) {
  if (result.exitCode != 2) return testing::AssertionFailure() << "exit " << result.exitCode << ": " << result.errors;
  return mentions(result.errors, message);
}

inline manifest::Value jobOf(const manifest::Value& jobSet, size_t index = 0) {
  const auto jobs = jobSet["spec"]["replicatedJobs"].items();
  return index < jobs.size() ? jobs[index]["template"]["spec"] : manifest::Value();
}

// The entry of a list whose `key` is that text, or null.
inline manifest::Value entry(const manifest::Value& list, std::string_view text, std::string_view key = "name") {
  for (const manifest::Value& item : list.items()) {
    if (item[key].text() == text) return item;
  }
  return {};
}

}  // namespace muster::test
