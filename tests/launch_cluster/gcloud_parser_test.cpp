#include "support/gcloud_parser.h"

#include <gtest/gtest.h>

#include <set>

#include "support/command_lines.h"
#include "support/failures.h"

namespace muster::test {
namespace {

TEST(GcloudParser, AcceptsEveryCommandOfTheDryRuns) {
  if (const std::string problem = gcloudParserProblem(); !problem.empty()) GTEST_SKIP() << problem;
  const ScratchFolder scratch;
  std::vector<Words> commands;
  for (const DryRun& run : dryRunsOfCommandLines("")) {
    for (Words command : run.commands) {
      // The parser reads a file that a flag names.
      for (const auto& [path, content] : run.files) {
        for (std::string& word : command) {
          if (!word.ends_with("=" + path)) continue;
          word.replace(word.find('=') + 1, path.size(), scratch.write(std::to_string(commands.size()), content));
        }
      }
      if (command.front() == "gcloud") commands.push_back(command);
    }
  }
  ASSERT_GT(commands.size(), 100);
  fmt::print("{} different commands\n", std::set(commands.begin(), commands.end()).size());
  // These two show that the parser can say no.
  commands.push_back({"gcloud", "beta", "container", "node-pools", "create", "p", "--cluster=c", "--wrong-flag"});
  commands.push_back({"gcloud", "container", "node-pools", "create", "p", "--cluster=c", "--location-policy=wrong"});
  const std::vector<std::string> refused = refusedByGcloud(commands);
  EXPECT_EQ(refused.size(), 2);
  for (const std::string& refusal : refused) EXPECT_TRUE(mentions(refusal, "wrong"));
}

}  // namespace
}  // namespace muster::test
