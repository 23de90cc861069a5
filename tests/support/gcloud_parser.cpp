#include "support/gcloud_parser.h"

#include <cstdlib>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/process.h"
#include "base/shell.h"
#include "base/strings.h"
#include "manifest/json.h"
#include "support/paths.h"

namespace muster::test {
namespace {

// As in scripts/install-gcloud.
std::string gcloudPrefix() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  return (cache != nullptr ? cache : fmt::format("{}/.cache", home != nullptr ? home : "")) + "/muster/gcloud";
}

// conda-forge's SDK has no beta component, so a beta command is parsed as its stable twin, which lacks only these.
bool needsBetaComponent(std::string_view word) {
  return word == "beta" || word.starts_with("--host-maintenance-interval=");
}

}  // namespace

std::string gcloudParserProblem() {
  if (findProgram(gcloudPrefix() + "/bin/gcloud").empty()) return "gcloud is not installed: run scripts/install-gcloud";
  const bool isolated = !findProgram("unshare").empty() && runProgram({"unshare", "-rn", "true"}).exitCode == 0;
  return isolated ? "" : "gcloud runs only in a network namespace, and none can be made here";
}

std::vector<std::string> refusedByGcloud(const std::vector<std::vector<std::string>>& commands) {
  std::set distinct(commands.begin(), commands.end());
  // This group has no stable twin.
  std::erase_if(distinct,
                [](const auto& command) { return shellLine(command).contains("ai tensorboard-experiments"); });
  std::string input;
  for (const std::vector<std::string>& command : distinct) {
    manifest::Value words;
    for (const std::string& word : command) {
      if (!needsBetaComponent(word)) words.push(word);
    }
    input += manifest::toJson(words) + "\n";
  }
  const ScratchFolder scratch;
  const std::string sdk = std::filesystem::canonical(gcloudPrefix() + "/bin/gcloud").parent_path().parent_path();
  const RunResult result = runProgram(
      {"unshare", "-rn", gcloudPrefix() + "/bin/python", "-S", sourcePath("tests/support/parse_with_gcloud.py"), sdk},
      {.input = input,
       .environment = {"CLOUDSDK_CONFIG=" + scratch.path() + "/config", "HOME=" + scratch.path(),
                       "CLOUDSDK_CORE_CHECK_GCE_METADATA=false", "CLOUDSDK_CORE_DISABLE_PROMPTS=true"},
       .timeout = 4 * kMinute});
  const std::vector<std::string_view> verdicts = split(trimmed(result.output), '\n');
  if (result.exitCode != 0 || verdicts.size() != distinct.size()) fail("gcloud's parser failed: {}", result.errors);
  std::vector<std::string> refused;
  auto verdict = verdicts.begin();
  for (const std::vector<std::string>& command : distinct) {
    if (*verdict != "accepted") refused.push_back(fmt::format("{}\n  {}", shellLine(command), *verdict));
    ++verdict;
  }
  return refused;
}

}  // namespace muster::test
