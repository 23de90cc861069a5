#include <algorithm>
#include <map>
#include <set>

#include "base/files.h"
#include "launch_workload/support.h"
#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

using manifest::Value;
using Paths = std::set<std::string>;

// Lists of named things go by name, but for rules, whose order matters. An empty list or mapping is as good as none.
void flatten(const Value& value, const std::string& path, std::map<std::string, std::string>& leaves) {
  if (value.isObject()) {
    for (const manifest::Member& member : value.members()) flatten(member.value, path + "." + member.key, leaves);
  } else if (value.isArray() && !path.ends_with(".command")) {
    int index = 0;
    for (const Value& item : value.items()) {
      const std::string key(item.isObject() && !path.ends_with(".rules") ? item["name"].text() : "");
      flatten(item, fmt::format("{}[{}]", path, key.empty() ? std::to_string(index) : key), leaves);
      ++index;
    }
  } else if (!value.isNull()) {
    // A quantity is the same as a number and as a string.
    leaves[path] = value.isText() && path.contains(".limits.") ? std::string(value.text()) : manifest::toJson(value);
  }
}

// "-" for what only xpk has, "+" for what only muster has, and "~" for a different value.
Paths differences(const Value& theirs, const Value& ours) {
  std::map<std::string, std::string> before;
  std::map<std::string, std::string> after;
  flatten(theirs, "", before);
  flatten(ours, "", after);
  Paths paths;
  const auto note = [&](char sign, std::string path) {
    for (const auto& [wordy, brief] : {std::pair{".spec.replicatedJobs", "job"}, {".template.spec.template", ".pod"}}) {
      if (const size_t at = path.find(wordy); at != std::string::npos)
        path.replace(at, std::string_view(wordy).size(), brief);
    }
    paths.insert(sign + path);
  };
  for (const auto& [path, text] : before) {
    if (!after.contains(path) || after[path] != text) note(after.contains(path) ? '~' : '-', path);
  }
  for (const auto& [path, text] : after) {
    if (!before.contains(path)) note('+', path);
  }
  return paths;
}

std::string between(const std::string& text, std::string_view opening, std::string_view closing) {
  const size_t start = text.find(opening);
  return text.substr(start, text.find(closing, start) - start);
}

Paths differencesFromRecording(const std::string& path) {
  const std::string recording = readFile(path);
  Words words = shellWords(between(recording, "xpk workload", "\n"));
  words.front() = "--dry-run";
  std::ranges::rotate(words, words.begin() + 1);
  // The recording's script folder is /tmp, where other programs' files come and go.
  const ScratchFolder scripts;
  for (std::string& word : words) {
    if (word.ends_with("/tmp")) word.replace(word.size() - 4, 4, scripts.path());
  }
  const RunResult result = StandInCloud().muster(words, "", {"USER=Dry.Run"});
  EXPECT_EQ(result.exitCode, 0) << result.errors;
  const DryRun run(result.output);

  // The script folder goes over the same base image, for the same platform, to the same registry.
  const Value ours = run.object("JobSet");
  const std::string image(jobOf(ours)["template"]["spec"]["containers"].items()[0]["image"].text());
  EXPECT_TRUE(image.starts_with("gcr.io/golden-project/dryrun-runner:")) << image;
  EXPECT_EQ(run.commandsWith("docker buildx build --platform=linux/amd64").size(), 1);
  EXPECT_EQ(run.commandsWith("--build-arg=BASE=python:3.10 --tag=" + image + " --push " + scripts.path()).size(), 1);
  EXPECT_TRUE(mentions(run.files.at(0).second, "WORKDIR /app\nCOPY . .\n"));
  EXPECT_EQ(run.commandsWith("gcloud"), std::vector<Words>{shellWords(between(recording, "gcloud monitoring", "\n"))});
  EXPECT_EQ(jobOf(ours)["template"]["spec"]["containers"].items()[0]["command"].items().back().text(), "bash hello");

  // muster's policy has one more rule at its head, and exit code 1 restarts too.
  Value theirs = manifest::parseYaml(between(recording, "apiVersion: jobset", "[XPK]"));
  if (!jobOf(theirs)["podFailurePolicy"].isNull()) {
    Value& rules = theirs.at("spec")
                       .at("replicatedJobs")
                       .editItems()[0]
                       .at("template")
                       .at("spec")
                       .at("podFailurePolicy")
                       .at("rules");
    Value fatal = rules.items()[0];
    Value codes = Value::array({1});
    for (const Value& code : fatal["onExitCodes"]["values"].items()) codes.push(code);
    fatal.at("onExitCodes").at("values") = codes;
    rules = Value::array(
        {manifest::parseYaml("{action: Count, onPodConditions: [{type: DisruptionTarget, status: 'True'}]}"), fatal});
  }
  return differences(theirs, ours);
}

// docs/workloads.md gives the reason for each difference.
TEST(RecordedRuns, CreateDiffersOnlyOnPurpose) {
  const std::string path = sharedPath("upstream/xpk/Workload_create.md");
  if (path.empty()) GTEST_SKIP() << "needs xpk's recorded runs";
  EXPECT_EQ(
      differencesFromRecording(path),
      (Paths{"+.metadata.namespace", "+.spec.suspend", "+.spec.failurePolicy.rules[0].name",
             "+job[slice-job].template.spec.completionMode", "-job[slice-job].pod.spec.imagePullSecrets[None].name",
             "~job[slice-job].pod.spec.containers[jax-tpu].command",
             "~job[slice-job].pod.spec.containers[jax-tpu].image"}));
}

TEST(RecordedRuns, CreatePathwaysDiffersOnlyOnPurpose) {
  const std::string path = sharedPath("upstream/xpk/Workload_create_pathways.md");
  if (path.empty()) GTEST_SKIP() << "needs xpk's recorded runs";
  EXPECT_EQ(
      differencesFromRecording(path),
      (Paths{"+.metadata.namespace", "~.spec.suspend", "+.spec.ttlSecondsAfterFinished",
             "+.spec.failurePolicy.maxRestarts", "+job[pathways-head].pod.metadata.labels.xpk.google.com/workload",
             "+job[pathways-head].pod.spec.priorityClassName", "+job[pathways-head].pod.spec.schedulerName",
             "+job[pathways-head].pod.spec.terminationGracePeriodSeconds", "+job[worker].pod.spec.schedulerName",
             "~job[pathways-head].pod.spec.containers[jax-tpu].command",
             "~job[pathways-head].pod.spec.containers[jax-tpu].image"}));
}

}  // namespace
}  // namespace muster::test
